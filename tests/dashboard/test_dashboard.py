"""The dashboard, in a real browser, and who may use it."""

import os
import tomllib

import pytest
import samples
from live import eventually, fetch, free_port, running, stop_command, watching
from prometheus_client.parser import text_string_to_metric_families
from samples import MASTER, STRANGER
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from stored import incident, visiting

from coilwarden.sensor.store import Store, Update

TOKEN = "a-token-of-enough-letters"


def text_of(browser, identity):
    return browser.execute_script("return document.getElementById(arguments[0])?.innerText ?? ''", identity)


def press(browser, identity):
    """By keyboard alone."""
    for _ in range(30):
        if browser.execute_script("return document.activeElement.id").startswith(identity):
            ActionChains(browser).send_keys(Keys.ENTER).perform()
            return
        ActionChains(browser).send_keys(Keys.TAB).perform()
    pytest.fail(f"{identity} cannot be reached by keyboard")


def test_an_operators_round(browser, tmp_path):
    (tmp_path / "tags.csv").write_text(f"device,name\n{STRANGER},<img src=x onerror=alert(1)>\n")
    with watching(tmp_path, "--listen", "0", "--tags", "tags.csv") as sensor:
        browser.get(sensor.link)
        eventually(lambda: "Watching standard input" in text_of(browser, "health"))
        sensor.send(stop_command(STRANGER) + stop_command(MASTER))
        eventually(lambda: "2 incidents" in text_of(browser, "list"))
        browser.find_element(By.ID, "text").send_keys(".66")
        eventually(lambda: "1 incident\n" in text_of(browser, "list") and "<img src=x" in text_of(browser, "list"))
        press(browser, "open-")
        eventually(lambda: "is open" in text_of(browser, "incident-state"))
        assert sensor.fetch(browser.execute_script("return document.getElementById('evidence').href"))[0] == 200
        press(browser, "acknowledge")
        eventually(lambda: "is acknowledged" in text_of(browser, "incident-state"))
        press(browser, "expect")
        eventually(lambda: f"Stop command from {STRANGER} to {samples.DEVICE}" in text_of(browser, "preview"))
        press(browser, "save")
        eventually(lambda: "is expected" in text_of(browser, "incident-state"))
        (entry,) = tomllib.loads(sensor.fetch("allow.toml")[1])["allow"]
        assert (entry["source"], entry["target"], entry["finding"], "until" in entry) == (
            [STRANGER],
            [samples.DEVICE],
            ["stop"],
            True,
        )

        ports = iter(range(50_000, 60_000))

        def stop_again():
            sensor.send(stop_command(STRANGER, next(ports)))

        eventually(lambda: stop_again() or "suppressed_total 0" not in fetch(sensor.url + "metrics")[1])
        assert len({alert["alert"]["metadata"]["incident_id"][0] for alert in sensor.alerts}) == 2
        sent = len(sensor.alerts)
        press(browser, "undo")
        eventually(lambda: stop_again() or len(sensor.alerts) > sent)
        browser.get(sensor.url + "inventory")
        eventually(
            lambda: (
                "S7comm master" in text_of(browser, "inventory")
                and browser.find_elements(By.CSS_SELECTOR, "#map path.alarm")
            )
        )
        press(browser, "test-alert")
        eventually(lambda: "test" in sensor.kinds)
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
        assert all(name.startswith(sensor.url) for name in loaded)
        assert (browser.get_log("browser"), browser.find_elements(By.TAG_NAME, "img")) == ([], [])
        metrics = {
            each.name: each.value
            for family in text_string_to_metric_families(fetch(sensor.url + "metrics")[1])
            for each in family.samples
        }
        assert (metrics["coilwarden_up"], metrics["coilwarden_packets_total"] >= 12) == (1, True)
    eventually(lambda: browser.find_element(By.ID, "offline").is_displayed())
    browser.get("about:blank")
    browser.get_log("browser")


@pytest.fixture
def stored(tmp_path):
    rows = (Update(incident(number)) for number in range(120))
    Store(tmp_path / "store.db", create=True).put(rows)
    return tmp_path


def test_a_store_alone_and_other_sites(stored):
    with running(stored, "dashboard", "store.db", "--listen", "0", ready="http://") as served:
        url = served.url
        assert (url.startswith("http://127.0.0.1:"), fetch(url + "healthz")[0]) == (True, 503)
        assert [served.fetch(f"?page={page}")[1].count('id="open-') for page in (0, 2, "x")] == [50, 20, 50]
        assert "0 incidents" in served.fetch("?text=%27%20OR%201=1--")[1]
        assert (fetch(url, {"Host": "rebound.example"})[0], served.fetch("incident/none")[0]) == (401, 404)
        for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            assert served.fetch("incident/i1/acknowledge", headers, b"")[0] == 403
        assert served.fetch("incident/i1/acknowledge")[0] == 405
        assert Store(stored / "store.db").incident("i1")[1] == "open"


def test_a_token(stored, browser):
    with running(
        stored, "dashboard", "store.db", "--listen", "0", ready="http://", env=os.environ | {"COILWARDEN_TOKEN": TOKEN}
    ) as served:
        tokens = ({}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {TOKEN}"})
        assert [fetch(served.url, headers)[0] for headers in tokens] == [401, 401, 200]
        browser.get(served.url)
        browser.find_element(By.ID, "token").send_keys(TOKEN + Keys.ENTER)
        eventually(lambda: "120 incidents" in text_of(browser, "list"))
        assert (TOKEN in served.said, browser.execute_script("return document.cookie")) == (False, "")
        browser.get("about:blank")


@pytest.mark.slow
def test_choosing_by_keyboard_outlasts_a_refresh_and_a_restart_asks_to_sign_in(browser, tmp_path):
    store = Store(tmp_path / "store.db", create=True)
    store.put(Update(incident(number)) for number in range(3))
    listen = f"127.0.0.1:{free_port()}"
    with visiting(store, listen) as first:
        browser.get(f"{first.url}/?state=any&token={first.token}")
        ActionChains(browser).send_keys("jxjjx").perform()
        store.put([Update(incident(3))])
        eventually(lambda: "4 incidents" in text_of(browser, "list"))
        press(browser, "bulk-acknowledge")
        eventually(lambda: "acknowledged" in text_of(browser, "list"))
        assert {row.id for row in store.search(state="acknowledged")[0]} == {"i0", "i2"}
    eventually(lambda: browser.find_element(By.ID, "offline").is_displayed())
    assert not browser.find_element(By.ID, "health").is_displayed()
    with visiting(store, listen):
        eventually(lambda: browser.find_elements(By.ID, "token"))[0].send_keys(first.token + Keys.ENTER)
        eventually(lambda: "4 incidents" in text_of(browser, "list"))
        browser.get("about:blank")
    browser.get_log("browser")


def test_the_live_demo(browser, tmp_path):
    with running(tmp_path, "demo", "--live", "--listen", "0") as demo:
        browser.get(demo.link)
        eventually(lambda: "pipeline controller" in text_of(browser, "list"))
        browser.get("about:blank")
    assert demo.process.returncode == 0
