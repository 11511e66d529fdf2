"""`detect` on a capture of each protocol alone, beside tshark and, where it has a parser, Suricata."""

import shutil

from harness import best, timed
from inputs import large_capture

import coilwarden

# Each is played again and again with new addresses. The options tell tshark of an unusual port.
SOURCES = {
    "modbus": ("ordinary/modbus_plant_polling.pcap",),
    "dnp3": ("ordinary/dnp3_zeek.pcap",),
    "iec104": ("ordinary/iec104_diverse.pcap",),
    "s7comm": ("ordinary/s7_clean.pcap",),
    "enip": ("ordinary/enip_plant.pcap",),
    "opcua": ("protocols/opcua_other_port.pcap", "-dtcp.port==48010,opcua"),
    "mms": ("protocols/mms_browse.pcap",),
    "goose": ("protocols/goose_sample.pcap",),
    "bacnet": ("protocols/bacnet_example.pcap",),
    "profinet": ("protocols/profinet_startup.pcap",),
    "s7plus": ("ordinary/s7plus_1200_hmi.pcap",),  # tshark reads only its ISO transport
    "mqtt": ("protocols/mqtt_other_port.pcap.gz", "-dtcp.port==17501,mqtt"),
}
# From here on it adds nodes, which would make an incident of every round.
FIRST_UNUSUAL_FRAME = {"opcua": 127}
# Suricata 7 has no log of EtherNet/IP's messages.
SURICATA = {
    "enip": "app-layer: {protocols: {enip: {enabled: yes, detection-ports: {dp: 44818, sp: 44818}}}}\n"
    "outputs: [{eve-log: {enabled: yes, filename: eve.json, types: [flow]}}]",
    "mqtt": "app-layer: {protocols: {mqtt: {enabled: yes, detection-ports: {dp: 17501}}}}\n"
    "outputs: [{eve-log: {enabled: yes, filename: eve.json, types: [flow, mqtt]}}]",
}


def suricata(bench, name, capture):
    settings, log = bench.scratch / "suricata.yaml", bench.scratch / "eve.json"
    settings.write_text(f"%YAML 1.1\n---\nstream: {{midstream: true, reassembly: {{depth: 0}}}}\n{SURICATA[name]}\n")
    options = "-k", "none", "--runmode", "single", "--disable-detection", "-c", settings, "-l", bench.scratch
    run = timed("suricata", "-r", capture, *options)
    assert f'"app_proto":"{name}"' in log.read_text(), "Suricata did not know the protocol"
    log.unlink()
    return run


def compare(bench, name, packets, tshark_packets):
    source, *tshark_options = SOURCES[name]
    plain = bench.scratch / "source.pcap"
    left_out = [f"{FIRST_UNUSUAL_FRAME[name]}-1000000"] if name in FIRST_UNUSUAL_FRAME else []
    timed("editcap", "-F", "pcap", bench.data / "captures" / source, plain, *left_out)
    bench.ours("detect", plain)  # compiles the kernels
    capture, smaller = (large_capture(bench, size, (name,), [plain.read_bytes()]) for size in (packets, tshark_packets))
    packets, tshark_packets = (coilwarden.extract(each, keep=False).packets for each in (capture, smaller))
    rate = packets / bench.ours("detect", capture, times=3).cpu_s
    tshark = best(1, "sh", "-c", '"$@" >/dev/null', "sh", "tshark", "-n", "-r", smaller, *tshark_options)
    peers = {"tshark": tshark_packets / tshark.cpu_s}
    if name in SURICATA and shutil.which("suricata"):
        peers["Suricata"] = packets / suricata(bench, name, capture).cpu_s
    ratios = ", ".join(f"{rate / theirs:.1f}x {peer} ({theirs:,.0f})" for peer, theirs in peers.items())
    print(f"{name}, {packets:,} packets: {rate:,.0f} per CPU s, {ratios}")
    for path in {capture, smaller}:
        path.unlink()


def protocols(bench):
    for name in SOURCES:
        compare(bench, name, 10**6, 200_000)


PARTS = [protocols]
