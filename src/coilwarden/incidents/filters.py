"""The Wireshark display filter that finds an incident's packets."""

from __future__ import annotations

from coilwarden.checks.probes import FLOOD, SCAN, SWEEP
from coilwarden.classifiers.checks import FLOW_VERDICT
from coilwarden.incidents.wording import Wording
from coilwarden.traffic.devices import NOBODY, DeviceKey, device_parts
from coilwarden.traffic.records import ETHERNET, TCP, UDP
from coilwarden.wire.services import transport_name


def _device_term(device: DeviceKey) -> str:
    address, mac, _ = device_parts(device)
    if mac or not address:
        return f"eth.addr == {mac}"
    return f"{'ipv6' if ':' in address else 'ip'}.addr == {address}"


def wireshark_filter(wording: Wording, frames: list[int]) -> str | None:
    hit = wording.hit
    if frames and wording.count <= len(frames) and hit["kind"] != FLOW_VERDICT:  # a flow cites only its first frame
        numbers = ", ".join(map(str, frames))
        return f"frame.number == {numbers}" if len(frames) == 1 else f"frame.number in {{{numbers}}}"
    targets = wording.targets
    devices = [wording.source, *targets] if len(targets) == 1 else [wording.source]
    terms = [_device_term(device) for device in devices if device != NOBODY]
    transport = int(hit["ends"]["transport"])
    if transport in (TCP, UDP) and not wording.other_ports:
        port = hit["ends"]["source_port" if hit["from_device"] else "target_port"]
        terms.append(f"{transport_name(transport).lower()}.port == {port}")
    if transport == ETHERNET and (ether_type := hit["ends"]["target_port"]):
        terms.append(f"(eth.type == {ether_type:#06x} || vlan.etype == {ether_type:#06x})")
    if frames and hit["kind"] not in (SCAN, SWEEP, FLOOD):  # these began before the frame that gave them away
        terms.append(f"frame.number >= {frames[0]}")
    return " && ".join(terms) or None
