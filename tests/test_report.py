import os
import shutil
from xml.etree import ElementTree

import polars as pl
import pytest
from conftest import make_blobs, need
from selenium import webdriver
from selenium.webdriver.common.by import By

import coilwarden

HOSTILE = "<script>document.title='x'</script> $\\frac$"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame = make_blobs(spread=3).with_columns(pl.col("label").replace("scan", HOSTILE))
    options = {"folds": 2, "epochs": 3, "report": folder / "report.html", "figures": folder / "figures"}
    return folder, coilwarden.evaluate(frame, detector=["trees", "paper"], **options)


@pytest.fixture(scope="module")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(program and driver, "Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in (
        "headless",
        "disable-gpu",
        "disable-quic",
        "disable-background-networking",
        "disable-component-update",
    ):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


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


def test_figures_are_saved_as_svg(report):
    figures = sorted((report[0] / "figures").iterdir())
    assert [path.name for path in figures[-2:]] == ["2-paper-training.svg", "comparison.svg"]
    assert all(ElementTree.parse(path).getroot().tag.endswith("svg") for path in figures)
