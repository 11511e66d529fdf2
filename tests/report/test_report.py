from xml.etree import ElementTree

import polars as pl
import pytest
from conftest import make_blobs
from live import stop_command
from samples import STRANGER, saved
from selenium.webdriver.common.by import By

import coilwarden

HOSTILE = "<script>document.title='x'</script> $\\frac$"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame = make_blobs(spread=3).with_columns(pl.col("label").replace("scan", HOSTILE))
    options = {"folds": 2, "epochs": 3, "report": folder / "report.html", "figures": folder / "figures"}
    return folder, coilwarden.evaluate(frame, detector=["trees", "paper"], **options)


def test_the_report_in_a_browser(report, browser):
    folder, evaluation = report
    browser.get((folder / "report.html").as_uri())
    best = max(result["accuracy"] for result in evaluation.results)
    assert f"right on {best:.2%}" in browser.find_element(By.CSS_SELECTOR, "h1 + #verdict").text
    text = browser.find_element(By.TAG_NAME, "body").text
    assert all(
        part in text for part in (HOSTILE, evaluation.summary["data_sha256"], "coilwarden.evaluate(", "Differences")
    )
    assert not browser.find_elements(By.TAG_NAME, "script")
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 8
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
    for width in (1366, 700):
        browser.set_window_size(width, 768)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.slow
def test_figures_are_saved_as_svg(report):
    figures = sorted((report[0] / "figures").iterdir())
    assert [path.name for path in figures[-2:]] == ["2-paper-training.svg", "comparison.svg"]
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in figures)


def test_the_incident_report_in_a_browser(simulated, browser, tmp_path):
    tags = tmp_path / "tags.csv"
    tags.write_text((simulated / "tags.csv").read_text().replace("control room", HOSTILE))
    detection = coilwarden.detect(
        simulated / "attacks.pcap", simulated / "plant.model", tags=tags, report=tmp_path / "r.html"
    )
    browser.get((tmp_path / "r.html").as_uri())
    assert browser.find_element(By.ID, "verdict").text == detection.headline()
    cards = browser.find_elements(By.CLASS_NAME, "incident")
    assert [card.get_attribute("id") for card in cards] == [incident.id for incident in detection.alerts]
    assert HOSTILE in browser.find_element(By.TAG_NAME, "body").text
    assert len(browser.find_elements(By.CSS_SELECTOR, "#timeline .bar")) == len(detection.incidents)
    assert "10.20.0.66" in browser.find_element(By.ID, "map").text
    assert any("pipeline pressure" in plot.text for plot in browser.find_elements(By.CLASS_NAME, "plot"))
    assert browser.execute_script(
        "return [...document.querySelectorAll('.value')].every(line => line.getBBox().width > 500)"
    )
    assert not browser.find_elements(By.TAG_NAME, "script")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.get_log("browser") == []
    for width in (1366, 700):
        browser.set_window_size(width, 768)
        assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")


def test_a_page_spells_out_escapes_and_overrides(tmp_path):
    (tmp_path / "tags.csv").write_text(f"device,name\n{STRANGER},HMI\x1b[2J\u202egnp\n", encoding="utf-8")
    capture = saved(tmp_path, stop_command(STRANGER), "to\u202eday.pcap")
    coilwarden.detect(capture, tags=tmp_path / "tags.csv", report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "HMI\\x1b[2J\\u202egnp" in page
    assert not {"\x1b", "\u202e"} & set(page)
