"""Capture files, and the layers below the transport."""

import gzip
import json
import random
import subprocess
import zipfile

import fuzzing
import polars as pl
import pytest
import samples
from conftest import program, run
from protocol_examples import EXCHANGES
from samples import capture, conversation, flows_of, messages_of, saved, without_places

import coilwarden
from coilwarden import InputError
from coilwarden.simulator.capture import simulate_frames, write_capture
from coilwarden.traffic.records import Traffic
from coilwarden.wire import pcap
from coilwarden.wire.tap import Tap

FRAMES = conversation(EXCHANGES["modbus"])


def test_counts_of_packets_and_whole_messages(captures):
    for name, expected in json.loads((captures / "expected_counts.json").read_text()).items():
        found = coilwarden.extract(captures / name, keep=False)
        for uncounted in ("s7plus", "bacnet", "profinet"):
            found.message_counts.pop(uncounted, None)
        if name == "ordinary/enip_icsnpp.pcap":
            expected["messages"]["enip"] += 398  # datagrams of cyclic I/O, which are no commands
        assert (found.packets, found.message_counts) == (expected["packets"], expected["messages"]), name


@pytest.mark.parametrize("name", ["be_nano", "erspan2", "ipv4_fragments", "qinq", "sll2", "vxlan"])
def test_one_real_capture_in_other_wrappings(captures, name):
    plain, wrapped = (coilwarden.extract(captures / "ordinary" / f"same_{each}.pcap") for each in ("0_plain", name))
    assert without_places(wrapped.messages).equals(without_places(plain.messages))
    assert without_places(wrapped.flows).equals(without_places(plain.flows))


@pytest.mark.parametrize("dialect", ["corrected", "2017"])
def test_a_short_snap_length_changes_no_flow(captures, dialect):
    plain, cut = (
        coilwarden.extract(captures / "ordinary" / f"same_{name}.pcap", dialect=dialect)
        for name in ("0_plain", "snap64")
    )
    assert cut.flows.drop("File").equals(plain.flows.drop("File"))


@pytest.mark.parametrize("dialect", ["corrected", "2017"])
@pytest.mark.parametrize("name", samples.WRAPPINGS)
def test_every_wrapping_gives_the_same(name, dialect, tmp_path):
    link, wrap = samples.WRAPPINGS[name]
    plain, wrapped = (
        coilwarden.extract(saved(tmp_path, each), dialect=dialect)
        for each in (FRAMES, capture(map(wrap, FRAMES), link))
    )
    assert wrapped.messages.equals(plain.messages)
    has_trailer = name.startswith(("prp", "netanalyzer"))
    assert wrapped.flows.equals(plain.flows) or (has_trailer and dialect == "2017")  # which counts padding as payload
    assert len(plain.messages) == len(EXCHANGES["modbus"])


def test_ipv6_and_fragments_in_reverse(tmp_path):
    plain = messages_of(tmp_path, FRAMES)
    over_ipv6 = messages_of(tmp_path, list(map(samples.as_ipv6, FRAMES)))
    assert over_ipv6.drop("source", "destination").equals(plain.drop("source", "destination"))
    assert over_ipv6["source"][0] == "2001:db8::a00:1"
    pieces = [piece for frame in FRAMES for piece in samples.fragments(frame)]
    assert without_places(messages_of(tmp_path, pieces)).equals(without_places(plain))
    lacking = coilwarden.extract(saved(tmp_path, pieces[:-1]))
    assert lacking.tally.notes["fragments of datagrams that never came whole"] == len(samples.fragments(FRAMES[-1])) - 1


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("resolution", [3, 6, 9, 0x9E])
def test_pcapng_in_any_order_and_resolution(order, resolution, tmp_path):
    assert messages_of(tmp_path, samples.pcapng(FRAMES, order, resolution)).equals(messages_of(tmp_path, FRAMES))


@pytest.mark.parametrize("content", [capture(FRAMES), samples.pcapng(FRAMES[:9], ">") + samples.pcapng(FRAMES[9:])])
def test_a_byte_at_a_time_is_the_same_as_whole(content):
    def read(pieces):
        tap = Tap()
        return [
            row
            for piece in pieces
            for batch in tap.feed(piece)
            if isinstance(batch, Traffic)
            for row in batch.messages[["number", "time_us", "function", "values"]].tolist()
        ]

    whole = read([content])
    assert len(whole) == len(EXCHANGES["modbus"])
    assert read(content[at : at + 1] for at in range(len(content))) == whole


@pytest.mark.parametrize("form", [capture, samples.pcapng, lambda frames: gzip.compress(capture(frames), 0)])
def test_a_file_that_is_cut_off_gives_all_that_came_before(form, tmp_path):
    found = coilwarden.extract(saved(tmp_path, form(FRAMES)[:-50]))
    assert found.packets == len(FRAMES) - 1
    assert f"is cut off after frame {len(FRAMES) - 1}" in found.tally.lines()[-1]


def test_damage_in_the_middle_is_said_and_passed_over(tmp_path):
    found = coilwarden.extract(saved(tmp_path, capture(FRAMES[:5]) + b"\xff" * 40 + capture(FRAMES[5:])[24:]))
    assert found.packets == len(FRAMES)
    assert "is damaged after frame 5" in found.tally.lines()[-1]


def test_rotated_files_are_one_stream_in_the_order_of_their_first_packets(tmp_path):
    connection = samples.Connection(samples.MASTER, samples.DEVICE, 502)
    answer = samples.registers([7, 8])
    frames = [*connection.open(), connection.segment(True, samples.read_registers(40, 2))]
    frames += [connection.segment(False, answer[:5]), connection.segment(False, answer[5:])]
    (folder := tmp_path / "ring").mkdir()
    saved(folder, capture(frames[:5]), "z.pcap9")
    saved(folder, gzip.compress(capture(frames[5:], start_us=samples.START_US + 5000)), "a.pcap10.gz")
    saved(folder, capture(frames[:3], start_us=samples.START_US + 600_000_000, step_us=10**6), "m")
    saved(folder, samples.pcapng([]), "empty.pcapng")
    saved(folder, capture(frames[:1], start_us=samples.START_US + 601_000_000), "n.pcap")
    (folder / "notes.txt").write_text("hello")
    found = coilwarden.extract(folder)
    assert found.messages.select("frame", pl.col("file").str.split("/").list.last(), "points", "values").rows() == [
        (4, "z.pcap9", "holding registers 40-41", []),
        (1, "a.pcap10.gz", "holding registers 40-41", [7, 8]),
    ]
    said = "\n".join(found.tally.lines())
    assert all(
        part in said
        for part in ("gap of 10.0 min before", "n.pcap overlaps the file before it by 1 s", "not captures: 1")
    )


def test_standard_input_archives_and_both_outputs(tmp_path):
    expected = messages_of(tmp_path, FRAMES)["function"].to_list()
    for content in (capture(FRAMES), gzip.compress(capture(FRAMES))):
        done = run("extract", "-", "--messages", "-", "--flows", tmp_path / "flows.parquet", stdin=content)
        assert pl.read_csv(done.stdout.encode())["function"].to_list() == expected
    assert pl.read_parquet(tmp_path / "flows.parquet").drop("File").equals(flows_of(tmp_path, FRAMES).drop("File"))
    with zipfile.ZipFile(tmp_path / "site.zip", "w") as archive:
        archive.writestr("day.pcap", capture(FRAMES))
    coilwarden.extract(tmp_path / "site.zip", messages=tmp_path / "m.csv")
    assert pl.read_csv(tmp_path / "m.csv")["values"][1] == "1 2 65535"


def test_an_empty_capture_is_no_traffic_and_still_gives_tables(tmp_path):
    empty = saved(tmp_path, [])
    coilwarden.extract(empty, flows=tmp_path / "f.csv", messages=tmp_path / "m.parquet")
    assert (pl.read_csv(tmp_path / "f.csv").height, pl.read_parquet(tmp_path / "m.parquet").columns[:3]) == (
        0,
        ["frame", "protocol", "function"],
    )
    assert coilwarden.detect(empty).headline().startswith("No traffic seen")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (capture(FRAMES, link=105), {}, "link type 105"),
        (b"a,b\n1,2\n", {}, "not a pcap"),
        (pcap.file_header()[:10], {}, "cut off within its header"),
        (capture(FRAMES), {"dialect": "v4"}, "--dialect must be"),
        (capture(FRAMES), {"port": "modbsu=5020"}, "Did you mean 'modbus'"),
        (capture(FRAMES), {"port": "modbus=70000"}, "from 1 to 65535"),
    ],
    ids=range(6),
)
def test_bad_input_is_one_error_and_leaves_no_output(content, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        coilwarden.extract(saved(tmp_path, content), flows=tmp_path / "flows.csv", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["capture.pcap"]


def test_what_is_skipped_is_counted_by_cause(tmp_path):
    frames = [bytes(12) + b"\x08\x06" + bytes(28), FRAMES[0][:30], FRAMES[0][:14] + b"\x43" + FRAMES[0][15:]]
    assert dict(coilwarden.extract(saved(tmp_path, [*frames, bytes(12) + b"\x81\0\0\1" * 40])).tally.notes) == {
        "frames that are not IP": 1,
        "frames cut off within their headers": 1,
        "frames with impossible headers": 1,
        "frames with more than 32 layers": 1,
    }


def test_tshark_decodes_the_simulated_plant_cleanly(tmp_path):
    write_capture(simulate_frames(600), path := tmp_path / "plant.pcap")
    checks = ["-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE"]

    def frames(shown):
        return subprocess.check_output(
            [program("tshark"), "-r", path, *checks, "-Y", shown, "-Tfields", "-e", "frame.number"]
        ).split()

    assert frames("_ws.expert.severity >= warning || _ws.malformed") == []
    assert list(map(int, frames("modbus"))) == coilwarden.extract(path).messages["frame"].to_list()


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_a_little_fuzzing(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames, kinds = fuzzing.fuzz(
        target, seed=random.Random(target).randrange(99), rounds=300 if target == "container" else 30
    )
    assert (frames > 500, kinds > 3) == (True, True)
