"""What every protocol in the registry must do."""

import itertools
import random

import polars as pl
import pytest
import samples
from protocol_examples import BY_NAME, example, frames, is_streamed
from samples import (
    DEVICE,
    MASTER,
    Connection,
    conversation,
    messages_of,
    without_places,
)

from coilwarden.wire.protocols.interface import LONG_FRAME_BYTES
from coilwarden.wire.protocols.registry import PROTOCOLS

COLUMNS = ("function", "operation", "points", "values", "exception")
STREAMED = [name for name in BY_NAME if is_streamed(name)]
RELEASED_CODES = {"modbus": 1, "dnp3": 2, "iec104": 3, "s7comm": 4}


def on_its_port(protocol):
    """On a shared port, a protocol is known from the first segment that starts with one of its frames."""
    return {"port": {protocol: BY_NAME[protocol].ports[0]}}


def test_names_and_codes_are_distinct_and_released_codes_stay():
    assert len({protocol.code for protocol in PROTOCOLS}) == len(BY_NAME) == len(PROTOCOLS)
    assert {name: BY_NAME[name].code for name in RELEASED_CODES} == RELEASED_CODES
    assert max(protocol.max_frame_bytes for protocol in PROTOCOLS) <= LONG_FRAME_BYTES


@pytest.mark.parametrize("protocol", BY_NAME)
def test_what_each_message_says(protocol, tmp_path):
    messages, expected = messages_of(tmp_path, frames(protocol)), example(protocol).EXPECTED
    assert messages["protocol"].to_list() == [protocol] * len(example(protocol).TURNS)
    assert messages["fault"].count() == 0
    assert {row: messages.select(COLUMNS).row(row) for row in expected} == expected
    senders = [source == messages["source"][0] for source in messages["source"]]
    assert senders == [by_client == example(protocol).TURNS[0][0] for by_client, _ in example(protocol).TURNS]


@pytest.mark.parametrize(
    "protocol", [name for name, protocol in BY_NAME.items() if protocol.openings and not protocol.ether_types]
)
def test_it_is_known_by_its_content_on_another_port(protocol, tmp_path):
    usual, elsewhere = (messages_of(tmp_path, frames(protocol, port=port)) for port in (None, 61_000))
    columns = ("protocol", "source", "kind", *COLUMNS)
    assert elsewhere.select(columns).rows() == usual.select(columns).rows()


def test_random_bytes_on_other_ports_are_no_protocol(tmp_path):
    rng = random.Random(0)
    openings = [opening.replace(" ", "") for protocol in PROTOCOLS for opening in protocol.openings]
    noise = []
    for number in range(3000):
        start = "".join(f"{rng.randrange(16):x}" if digit == "?" else digit for digit in rng.choice(openings))
        payload = bytes.fromhex(start) + rng.randbytes(rng.randrange(8, 300))
        noise += conversation([(True, payload)], 61_000, handshake=False, client_port=62_000 + number)
        noise.append(samples.udp(MASTER, DEVICE, 62_000 + number, 61_000, payload))
    assert messages_of(tmp_path, noise).select("frame", "protocol").rows() == []


@pytest.mark.parametrize("protocol", BY_NAME)
def test_a_message_cut_anywhere_leaves_the_next_one_readable(protocol, tmp_path):
    known = example(protocol)
    cut = [(way, known.reframed(data[:end])) for way, data in known.TURNS for end in range(1, min(len(data), 200))]
    alone = messages_of(tmp_path, frames(protocol, [(True, known.REQUEST)]))
    after = messages_of(tmp_path, frames(protocol, cut + [(True, known.REQUEST)] * 3))
    assert after.select(COLUMNS).row(-1) == alone.select(COLUMNS).row(0)


@pytest.mark.parametrize("handshake", [True, False])
@pytest.mark.parametrize("protocol", STREAMED)
def test_a_byte_at_a_time_is_the_same_as_whole(protocol, handshake, tmp_path):
    turns = example(protocol).TURNS
    single = [(way, bytes([octet])) for way, data in turns for octet in data]
    whole, split = (
        messages_of(tmp_path, frames(protocol, each, handshake=handshake), **on_its_port(protocol))
        for each in (turns, single)
    )
    assert without_places(split).equals(without_places(whole))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("protocol", STREAMED)
def test_any_cutting_reordering_and_repeating_gives_each_message_once(protocol, seed, tmp_path):
    port = BY_NAME[protocol].ports[0]
    rng, connection = random.Random(seed), Connection(MASTER, DEVICE, port)
    connection.sequences[0] = 2**32 - 50
    requests = [data for by_master, data in example(protocol).TURNS if by_master and data.count(b"\2\xf0\0") == 0] * 30
    frames, stream, segments = connection.open(), b"".join(requests), []
    start = connection.sequences[0]
    cuts = sorted({0, len(stream), *rng.sample(range(len(stream)), len(stream) // 15)})
    for first, end in itertools.pairwise(cuts):
        for reach in [0] + [rng.randrange(30)] * (rng.random() < 0.2):  # a retransmission may carry more
            connection.sequences[0] = start + first
            segments.append((first + rng.uniform(0, 150), connection.segment(True, stream[first : end + reach])))
    found = without_places(
        messages_of(tmp_path, frames + [frame for _, frame in sorted(segments)], **on_its_port(protocol))
    ).drop("values")
    expected = without_places(messages_of(tmp_path, conversation([(True, data) for data in requests], port))).drop(
        "values"
    )
    assert found.sort(pl.all()).equals(expected.sort(pl.all()))


@pytest.mark.parametrize("protocol", STREAMED)
def test_joined_midway_and_with_a_segment_lost(protocol, tmp_path):
    port = BY_NAME[protocol].ports[0]
    request = example(protocol).REQUEST
    frames = conversation(
        [
            (True, request[5:] + request),
            (True, request[:9]),
            (True, request[9:] + request[:4]),
            (True, request[4:] + request),
        ],
        port,
        handshake=False,
    )
    messages = messages_of(tmp_path, [frames[0], frames[1], frames[3]], **on_its_port(protocol))
    assert (messages["frame"].to_list(), messages["fault"].count()) == ([1, 3], 0)


@pytest.mark.parametrize("protocol", STREAMED)
def test_bad_bytes_are_recorded_and_the_next_message_is_found(protocol, tmp_path):
    port = BY_NAME[protocol].ports[0]
    request = example(protocol).REQUEST
    messages = messages_of(
        tmp_path, conversation([(True, request + b"GET / HTTP/1.1\r\n" + request), (True, request)], port)
    )
    assert messages["fault"].to_list() == [None, "not a message", None, None]
