"""Streams to messages."""

import pytest
import samples
from protocol_examples import example
from samples import DEVICE, MASTER, Connection, conversation, messages_of, modbus, read_registers, registers


@pytest.mark.parametrize("jump", [-3000, 500, 5000, 10**6])
def test_one_forged_segment_does_not_blind_it(jump, tmp_path):
    connection = Connection(MASTER, DEVICE, 502)
    frames = [*connection.open(), connection.segment(True, read_registers(0, 1))]
    connection.sequences[0] += jump
    frames.append(connection.segment(True, b"x"))
    connection.sequences[0] -= jump + 1
    assert messages_of(tmp_path, [*frames, connection.segment(True, samples.write_register(5, 1))])[
        "function"
    ].to_list() == [3, 6]


def test_a_function_sweep_a_bad_coil_value_and_a_write(tmp_path):
    requests = [modbus(f"{code:02x}00000001", code) for code in range(1, 127)] + [
        modbus("0500011234"),
        samples.write_register(9, 77),
    ]
    for turns in ([(True, each) for each in requests], [(True, b"".join(requests))]):
        messages = messages_of(tmp_path, conversation(turns))
        assert messages["function"].to_list() == [*range(1, 127), 5, 6]
        assert messages[-2:].select("fault", "points", "values").rows() == [
            ("illegal value", "coil 1", [0x1234]),
            (None, "holding register 9", [77]),
        ]


def test_a_length_that_is_too_great_swallows_nothing(tmp_path):
    lying = read_registers(0, 1)[:5] + b"\xc8" + read_registers(0, 1)[6:]
    messages = messages_of(tmp_path, conversation([(True, lying), (True, samples.write_register(9, 77))]))
    assert messages.select("function", "fault").rows() == [(3, "wrong length"), (6, None)]


@pytest.mark.parametrize("second", [2, 1])
def test_two_reads_in_one_segment_land_on_their_registers(second, tmp_path):
    answers = [registers([5, 6], 1), registers([7, 8], second)][:: -1 if second == 2 else 1]
    turns = [
        (True, read_registers(10, 2, 1) + read_registers(50, 2, second)),
        (False, answers[0][:8]),
        (False, answers[0][8:] + answers[1]),
    ]
    assert sorted(messages_of(tmp_path, conversation(turns))[2:].select("address", "values").rows()) == [
        (10, [5, 6]),
        (50, [7, 8]),
    ]


def test_values_with_no_request_land_on_no_register(tmp_path):
    turns = [(False, registers([5])), (True, read_registers(10, 3)), (False, registers([5, 6]))]
    assert messages_of(tmp_path, conversation(turns))["address"].to_list() == [None, 10, None]


def test_other_ports_udp_and_a_clients_port_that_looks_industrial(tmp_path):
    frames = conversation(example("modbus").TURNS[:2], 5020) + conversation(
        [(True, b"hello" * 9)], 445, client_port=2404
    )
    frames.append(samples.udp(MASTER, DEVICE, 1128, 20000, samples.dnp3("c00d")))
    assert messages_of(tmp_path, frames)["protocol"].to_list() == ["modbus", "modbus", "dnp3"]


def test_a_port_can_be_named_where_content_does_not_tell(tmp_path):
    frames = conversation([(True, modbus("6401"))], 5020)
    assert len(messages_of(tmp_path, frames)) == 0
    assert messages_of(tmp_path, frames, port={"modbus": 5020})["function"].to_list() == [100]


def test_another_protocols_message_does_not_hide_the_ports_own(tmp_path):
    frames = conversation([(True, samples.dnp3("c001")), (True, samples.write_register(9, 77))])
    assert messages_of(tmp_path, frames)["protocol"].to_list() == ["dnp3", "modbus"]


def test_a_response_names_its_request_and_its_delay(tmp_path):
    messages = messages_of(tmp_path, conversation([(True, read_registers(0, 1)), (False, registers([5]))]))
    assert messages.select("request_frame", "response_time_s").row(1) == (4, 0.001)


def test_a_wrong_dnp3_checksum_is_a_fault(tmp_path):
    broken = samples.dnp3("c00d")[:-1] + b"\0"
    assert messages_of(tmp_path, conversation([(True, broken)], 20000))["fault"].to_list() == ["wrong checksum"]


def test_a_device_that_restarts_with_the_same_port_and_sequence_number_is_read_on(tmp_path):
    before = samples.conversation([(True, samples.read_registers(100, 1))])
    after = samples.conversation([(True, samples.write_register(7, 1))])
    messages = samples.messages_of(tmp_path, samples.at(0, before) + samples.at(30, after))
    assert messages["operation"].to_list() == ["read", "write"]
