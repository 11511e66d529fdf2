import numpy as np
import pytest

from coilwarden.evaluation.time_aware import Timeline, affiliation, batadal_s, etapr

ATTACKS = "....######........###......#.........############..."


def timeline(attacks, alarms):
    attack, flagged = (np.array([mark == "#" for mark in text]) for text in (attacks, alarms))
    return Timeline(attack, flagged, np.arange(len(attack)) > 0)


def test_s_on_a_worked_example():
    # The first attack is found after 1 of its 4 steps, and the second never. 2 of 7 and 1 of 5 rows are flagged.
    s = batadal_s(timeline(".#####..##..", "..##.......#"))
    assert s == pytest.approx(((1 - (1 / 4 + 1) / 2) + (2 / 7 + 4 / 5) / 2) / 2)


def test_an_attack_of_one_row_is_found_at_once():
    assert batadal_s(timeline(".#.", ".#.")) == 1


def test_one_flagged_row_does_not_stand_for_a_long_attack():
    assert etapr(timeline("." + "#" * 20, ".#" + "." * 19))["recall"] == 0


def test_no_alarm_scores_nothing():
    silent = timeline(ATTACKS, "." * len(ATTACKS))
    assert etapr(silent)["f1"] == 0
    assert affiliation([silent])["f1"] == 0


# eTaPR is from faster-etapr 0.1.2, and affiliation from its authors' code in vus 0.0.6.
@pytest.mark.parametrize(
    ("alarms", "eta", "affiliated"),
    [
        (".....###.#..#.....########.........####......##.....", [0.566059, 0.375], [0.6788264, 0.8837961]),
        ("#............##...................#..............###", [0.0, 0.0], [0.1088523, 0.2826084]),
        ("...#########################..........#.............", [0.0, 0.0], [0.721716, 0.9051816]),
    ],
)
def test_outside_implementations_agree(alarms, eta, affiliated):
    rows = timeline(ATTACKS, alarms)
    assert list(etapr(rows).values())[:2] == pytest.approx(eta, abs=1e-6)
    assert list(affiliation([rows]).values())[:2] == pytest.approx(affiliated, abs=1e-6)
