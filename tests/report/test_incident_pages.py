import re
from dataclasses import replace

import pytest
from samples import polling, saved
from stored import incident

import coilwarden
from coilwarden.assets.inventory import Device, Inventory, Link
from coilwarden.incidents.kinds import KINDS
from coilwarden.report.incident_pages import incident_report
from coilwarden.report.network_map import GROUPINGS, MAX_MAPPED_DEVICES, alarms_of, network_map
from coilwarden.report.next_steps import BY_KINDS, next_steps


def plant(size):
    plcs = [f"10.1.{at // 200}.{at % 200}" for at in range(size)]
    links = [Link("10.0.0.1", plc, "Modbus", 1, True) for plc in plcs]
    return plcs, Inventory([Device(address) for address in ["10.0.0.1", *plcs]], links)


@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("size", [40, 900])
def test_every_attacked_link_is_marked(size, grouping):
    plcs, inventory = plant(size)
    attacks = [incident(at, f"10.9.0.{at}", [plc]) for at, plc in enumerate(plcs[-40:])]
    drawn = network_map(inventory, alarms_of(attacks), grouping)
    assert [style for style, _, _ in drawn.edges].count("alarm") == 40
    assert drawn.left_out == max(0, size + 41 - MAX_MAPPED_DEVICES)
    assert len({box for box, _, _ in drawn.nodes}) == len(drawn.nodes)


def test_a_long_report_sums_up_and_then_has_every_incident():
    page = incident_report([incident(number, step_s=300) for number in range(620)], None, "", [], {})
    summary, _, rest = page.partition("Incidents, the most severe first")
    assert "By kind" in summary
    assert "By device" in summary
    assert sum(map(int, re.findall(r"<title>(\d+) high from", summary))) == 620
    assert len(re.findall(r'id="i\d+"', rest)) == 620


def test_a_clean_report_says_when_and_what_was_checked(tmp_path):
    detection = coilwarden.detect(saved(tmp_path, polling(10, lambda _: [1])), report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert detection.incidents == []
    assert re.search(r"Period</dt><dd>\d{4}-\d\d-\d\d", page)
    assert "the built-in checks" in page


def test_an_incident_with_no_times_has_no_when():
    page = incident_report([replace(incident(0), first_us=0, last_us=0, count=300)], None, "", [], {})
    assert "<dt>Happened</dt><dd>300 times" in page


def test_every_kind_has_next_steps():
    assert [name for name in [*KINDS, "a kind that is gone"] if not next_steps(name)] == []


def test_next_steps_name_only_real_kinds():
    assert {name for names in BY_KINDS for name in names} - KINDS.keys() == set()
