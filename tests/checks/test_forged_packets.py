"""Packets with the right addresses: a foreign network stack, and injection into a live session."""

import pytest
import samples
from forging import changed
from samples import DEVICE, MASTER, Connection, read_registers, registers, saved, write_register

import coilwarden


class Session:
    """Polls from a master whose stack counts its packets up."""

    def __init__(self, port=502):
        self.connection = Connection(MASTER, DEVICE, port)
        self.frames = self.connection.open()

    def send(self, by_master, data, **fields):
        frame = self.connection.segment(by_master, data)
        self.frames.append(changed(frame, **{"identification": 20_000 + len(self.frames)} | fields))

    def poll(self, times):
        for number in range(times):
            self.send(True, read_registers(0, 1, number))
            self.send(False, registers([5], number))
        return self

    def kinds(self, folder, model=None):
        alerts = coilwarden.detect(saved(folder, self.frames), model).alerts
        return {event.kind for alert in alerts for event in alert.events if event.severity != "low"}


FORGERIES = {
    "hop limit": {"ttl": 128},
    "identification and window": {"identification": 1, "window": 512},
    "identification and flag": {"identification": 1, "flags": 0},
    "hops and window": {"ttl": 61, "window": 65_535},
}
HARMLESS = {
    "another route": {"ttl": 61},
    "a full buffer": {"window": 100},
    "a busy host": {"identification": 50_000},
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_packet_that_departs_from_its_connections_habits(name, tmp_path):
    session = Session().poll(20)
    session.send(True, write_register(7, 1), **FORGERIES[name])
    assert session.kinds(tmp_path) == {"forged-packet"}


@pytest.mark.parametrize("name", HARMLESS)
def test_one_departure_that_has_ordinary_causes_is_no_forgery(name, tmp_path):
    session = Session().poll(20)
    session.send(True, write_register(7, 1), **HARMLESS[name])
    assert session.kinds(tmp_path) == set()


def test_a_lone_packet_is_held_against_the_learned_stack(tmp_path):
    model = coilwarden.learn(saved(tmp_path, Session().poll(20).frames, "normal.pcap"))
    session = Session()
    session.frames = []
    session.send(False, registers([5]), flags=0, window=512)
    assert session.kinds(tmp_path) == set()
    (alert,) = coilwarden.detect(saved(tmp_path, session.frames), model).alerts
    assert alert.sentence.startswith(f"A machine posing as {DEVICE} sent")
    assert alert.seen == "another don't-fragment flag and window"


@pytest.mark.parametrize(("value", "expected"), [(5, set()), (900, {"injection"})])
@pytest.mark.parametrize("count", [1, 60])
def test_a_segment_that_is_sent_again_must_be_the_same(count, value, expected, tmp_path):
    session = Session().poll(3)
    session.send(True, read_registers(0, count, 9))
    session.send(False, registers([5] * count, 9))
    session.connection.sequences[1] -= len(registers([5] * count))
    session.send(False, registers([5] * (count - 1) + [value], 9))
    assert session.kinds(tmp_path) == expected


@pytest.mark.parametrize("transaction", [9, 77])
def test_a_second_answer_and_one_that_nobody_asked_for(transaction, tmp_path):
    session = Session().poll(10)
    session.send(False, registers([900], transaction))
    assert session.kinds(tmp_path) == {"out-of-turn"}


def test_an_answer_whose_request_the_tap_lost_is_in_turn(tmp_path):
    session = Session().poll(10)
    del session.frames[-2]
    assert session.kinds(tmp_path) == set()


def iec104_report(number):
    frame = samples.iec104(1, 3, "0a000001")
    return frame[:2] + (2 * number).to_bytes(2, "little") + frame[4:]


@pytest.mark.parametrize(("last", "expected"), [(8, set()), (3, {"out-of-turn"})])
@pytest.mark.parametrize("protocol", ["dnp3", "iec104"])
def test_a_sequence_number_that_goes_back(protocol, last, expected, tmp_path):
    session = Session(20000 if protocol == "dnp3" else 2404)
    for number in (*range(8), last):
        if protocol == "dnp3":
            session.send(True, samples.dnp3(f"c{number}013c0106"))
        else:
            session.send(False, iec104_report(number))
    assert session.kinds(tmp_path) == expected


@pytest.mark.parametrize(("functions", "expected"), [((1, 3, 4), set()), ((1, 4), {"out-of-turn"})])
def test_an_operate_needs_its_select(functions, expected, tmp_path):
    session = Session(20000)
    for number, function in enumerate(functions):
        objects = "3c0106" if function == 1 else "0c0128" + "01000700" + "0301640000006400000000"
        session.send(True, samples.dnp3(f"c{number}0{function}{objects}"))
    assert session.kinds(tmp_path) == expected
