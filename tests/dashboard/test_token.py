"""The token that a dashboard makes for itself."""

from contextlib import contextmanager

import pytest
from live import fetch

from coilwarden.dashboard.app import dashboard_app
from coilwarden.dashboard.serving import open_listener, serving
from coilwarden.sensor.store import Store


@contextmanager
def served(folder):
    store = Store(folder / "store.db", create=True)
    listener = open_listener("127.0.0.1:0", None)
    guard, query = listener.guard(store.path)
    with listener.socket, serving(dashboard_app(store, guard), listener.socket) as url:
        yield url, query


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    with served(tmp_path_factory.mktemp("token")) as opened:
        yield opened


@pytest.mark.parametrize("path", ["", "inventory", "allow.toml", "incident/1/evidence.pcap", "?token=", "?token=wrong"])
def test_pages_need_it(path, dashboard):
    assert fetch(dashboard[0] + path)[0] == 401


def test_actions_need_it(dashboard):
    assert fetch(dashboard[0] + "test-alert", body=b"")[0] == 401


def test_the_link_signs_in(dashboard):
    assert fetch("".join(dashboard))[0] == 200


@pytest.mark.parametrize(
    ("headers", "status"), [({}, 200), ({"X-Forwarded-For": "10.0.0.9"}, 401), ({"Host": "other.example"}, 401)]
)
def test_metrics_are_open_only_to_this_machine(headers, status, dashboard):
    assert fetch(dashboard[0] + "metrics", headers)[0] == status


@pytest.mark.parametrize(("mode", "is_kept"), [(0o600, True), (0o644, False)])
def test_it_is_kept_only_while_nobody_else_can_read_it(mode, is_kept, tmp_path):
    file = tmp_path / "store.db.token"
    listener = open_listener("127.0.0.1:0", None)
    with listener.socket:
        _, first = listener.guard(tmp_path / "store.db")
        assert first == f"?token={file.read_text().strip()}"
        file.chmod(mode)
        _, second = listener.guard(tmp_path / "store.db")
    assert (first == second) == is_kept
    assert file.stat().st_mode & 0o077 == 0
