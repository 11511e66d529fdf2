"""Tags as people type them."""

import pytest
import samples
from samples import DEVICE

import coilwarden
from coilwarden import InputError
from coilwarden.assets.tags import Tags
from coilwarden.traffic.names import points_name
from coilwarden.traffic.views import FLOAT, FLOAT_SWAPPED, INT16, UINT16

HEADER = "device,area,address,name,high"


def tags_file(folder, *rows, header=HEADER):
    (folder / "tags.csv").write_text("\n".join([header, *rows]))
    return folder / "tags.csv"


def polls(*addresses, value=900):
    """Frames in which each of these registers is read once."""
    turns = []
    for number, address in enumerate(addresses):
        turns += [(True, samples.read_registers(address, 1, number)), (False, samples.registers([value], number))]
    return samples.conversation(turns)


def detect(folder, frames, *rows):
    return coilwarden.detect(samples.saved(folder, frames), tags=tags_file(folder, *rows))


@pytest.mark.parametrize(
    ("area", "address", "places"),
    [
        ("holding register", "100", ["holding register 100"]),
        ("holding register", "40101", ["holding register 40101", "holding register 100"]),
        ("holding register", '"40,101"', ["holding register 40101", "holding register 100"]),
        ("holding register", "30001", ["holding register 30001"]),
        *(
            ("holding register", each, ["holding register 100"])
            for each in ("400101", "0x0064", "64h", "16#64", "1E+02")
        ),
        *(("", each, ["holding register 100"]) for each in ("40101", "400101", "4x0101", "4X00101", "4:101")),
        ("", "30001", ["input register 0"]),
        ("", "10017", ["discrete input 16"]),
        ("coil", "00017", ["coil 17", "coil 16"]),
        ("holding register", "%MW100", ["holding register 100"]),
        ("", "%MW100", ["holding register 100", "flag byte 100"]),
        ("", "%M10.1", ["flag bit 10.1"]),
        ("data block byte", "DB1.DBD0", ["DB1 byte 0"]),
        ("", "%DB7.DBX2.3", ["DB7 bit 2.3"]),
        ("information object", "40101", ["information object 40101"]),
        ("", "Tank.Level[3]", ["Tank.Level[3]"]),
        ("", "ns=2;s=Flow", ["ns=2;s=Flow"]),
        ("topic", "plant/7", ["plant/7"]),
    ],
)
def test_addresses_as_maps_print_them(area, address, places, tmp_path):
    tags = Tags.read(tags_file(tmp_path, f"{DEVICE},{area},{address},level,"))
    assert [points_name(*point[2:]) for point in tags.points] == places


@pytest.mark.parametrize(
    ("row", "view"),
    [
        (",DB1.DBD0,a,9.5", FLOAT),
        (",DB1.DBD0,a,", None),
        (",DB1.DBW0,a,600", INT16),
        (",DB1.DBW0,a,60000", UINT16),
        (",%MF100,a,", FLOAT_SWAPPED),
    ],
)
def test_an_address_may_imply_a_type(row, view, tmp_path):
    assert next(iter(Tags.read(tags_file(tmp_path, f"{DEVICE},{row}")).points.values())).view == view


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (",100", "needs its area"),
        (",0x64", "needs its area"),
        ("coil,400101", "in the area 'holding register', not 'coil'"),
        ("holding register,40101.3", "is not an address"),
        ("holding register,-1", "is not an address"),
    ],
)
def test_bad_addresses(row, message, tmp_path):
    with pytest.raises(InputError, match=message):
        Tags.read(tags_file(tmp_path, f"{DEVICE},{row},level,"))


def test_tags_in_a_windows_code_page(tmp_path):
    text = f"device;area;address;name;units\n{DEVICE};holding register;3;Température entrée;°C\n"
    (tmp_path / "tags.csv").write_bytes(text.encode("cp1252"))
    (tag,) = Tags.read(tmp_path / "tags.csv").points.values()
    assert (tag.name, tag.units) == ("Température entrée", "°C")


@pytest.mark.parametrize("polled", [100, 40101])
def test_the_traffic_settles_an_ambiguous_address(polled, tmp_path, caplog):
    (incident,) = detect(tmp_path, polls(polled), f"{DEVICE},holding register,40101,level,600").alerts
    assert f"level (holding register {polled})" in incident.sentence
    assert "ambiguous" not in caplog.text


def test_where_the_traffic_holds_both_the_number_is_as_on_the_wire_and_that_is_told(tmp_path, caplog):
    (incident,) = detect(tmp_path, polls(100, 40101), f"{DEVICE},holding register,40101,level,600").alerts
    assert "register 100" not in incident.sentence
    assert incident.count == 1
    assert "row 1 is ambiguous" in caplog.text


def test_a_second_reading_never_displaces_another_row(tmp_path):
    rows = [f"{DEVICE},holding register,100,flow,", f"{DEVICE},holding register,40101,level,600"]
    assert not detect(tmp_path, polls(100), *rows).alerts


@pytest.mark.parametrize("device", ["{mac}", DEVICE + " vlan 12", "{mac} " + DEVICE])
def test_a_device_by_mac_address_or_vlan(device, tmp_path):
    frames = [frame[:12] + b"\x81\x00\x00\x0c" + frame[12:] for frame in polls(100)]
    device = device.format(mac=frames[0][:6].hex(":"))
    (incident,) = detect(tmp_path, frames, f"{device},,,Tank PLC,", f"{device},,4x0101,level,600").alerts
    assert f"Tank PLC ({DEVICE})" in incident.sentence


def test_a_tag_for_another_vlan_does_not_apply(tmp_path):
    assert not detect(tmp_path, polls(100), f"{DEVICE} vlan 12,,4x0101,level,600").alerts


def test_a_large_limit_holds_to_its_last_digit(tmp_path):
    capture = samples.saved(tmp_path, samples.polling(2, lambda _: list(divmod(100_000_001, 1 << 16))))
    tags = tags_file(tmp_path, f"{DEVICE},400101,uint32,100000000", header="device,address,type,high")
    assert [incident.seen for incident in coilwarden.detect(capture, tags=tags).alerts] == ["100,000,001"]


def test_a_tag_that_matches_nothing_is_told(tmp_path):
    rows = [f"{DEVICE},holding register,40101,level,999", f"{DEVICE},holding register,7,flow,5"]
    assert detect(tmp_path, polls(100), *rows).coverage.unmatched == [
        f"The tag in row 2 (flow) matched nothing, so its limit was not checked: holding register 7 of {DEVICE} "
        "was not seen."
    ]


def test_a_second_row_for_a_point_does_not_take_its_limit_away(tmp_path, caplog):
    assert detect(tmp_path, polls(100), f"{DEVICE},,40101,level,600", f"{DEVICE},,4x0101,level again,").alerts
    assert "rows 1 and 2 are one point" in caplog.text


def test_a_row_left_as_exported_does_not_hide_a_limit_for_any_unit(tmp_path):
    rows = [f"{DEVICE},1,holding register,100,", f"{DEVICE},,,40101,600"]
    tags = tags_file(tmp_path, *rows, header="device,unit,area,address,high")
    assert coilwarden.detect(samples.saved(tmp_path, polls(100)), tags=tags).alerts
