"""Community ID, version 1: the name by which Suricata, Zeek and SIEMs know a flow."""

from binascii import b2a_base64
from hashlib import sha1

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.traffic.records import ICMP, ICMP6, SCTP, TCP, UDP

ID_LETTERS, _DIGEST_BYTES = 30, 20
_PARTNERS = {
    ICMP: ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
    ICMP6: ((128, 129), (133, 134), (135, 136), (130, 131), (139, 140), (144, 145)),
}


def community_ids(ends: Array) -> Array:
    """As ASCII. For ICMP, the ports of `ends` are its type and code."""
    transport = ends["transport"]
    columns = [ends[end][half] for end in ("source", "target") for half in ("high", "low")]
    sides = np.column_stack([*columns[:2], ends["source_port"], *columns[2:], ends["target_port"]]).view(np.uint64)
    two_way = ~np.isin(transport, list(_PARTNERS))
    for kind, pairs in _PARTNERS.items():
        rows = np.flatnonzero(transport == kind)
        for asks, answers in (*pairs, *(pair[::-1] for pair in pairs)) if len(rows) else ():
            chosen = rows[ends["source_port"][rows] == asks]
            sides[chosen, 5], two_way[chosen] = answers, True
    differing = (sides[:, :3] != sides[:, 3:]).argmax(1)
    rows = np.arange(len(ends))
    swap = two_way & (sides[rows, differing] > sides[rows, differing + 3])
    sides[swap] = np.roll(sides[swap], 3, axis=1)

    octets = np.ascontiguousarray(sides, ">u8").view(np.uint8).reshape(len(ends), 48)
    is_v4 = (sides[:, 0] == 0) & (sides[:, 1] >> np.uint64(32) == 0xFFFF)
    ported = np.isin(transport, (TCP, UDP, SCTP, ICMP, ICMP6))
    digests = np.zeros((len(ends), _DIGEST_BYTES + 1), np.uint8)  # so that each is whole groups of base64
    for start, chosen in ((12, is_v4), (0, ~is_v4)):
        if not chosen.any():
            continue
        own, zero = octets[chosen], np.zeros((chosen.sum(), 1), np.uint8)
        parts = [zero, zero, own[:, start:16], own[:, 24 + start : 40], transport[chosen, None], zero]
        packed = np.hstack([*parts, own[:, 22:24], own[:, 46:48]])
        inputs = packed.view(f"V{packed.shape[1]}").ravel().tolist()
        for row in np.flatnonzero(~ported[chosen]):
            inputs[row] = inputs[row][:-4]
        hashed = b"".join([sha1(each, usedforsecurity=False).digest() for each in inputs])
        digests[chosen, :-1] = np.frombuffer(hashed, np.uint8).reshape(-1, _DIGEST_BYTES)
    letters = np.empty((len(ends), ID_LETTERS), np.uint8)
    letters[:, 2:] = np.frombuffer(b2a_base64(digests.tobytes(), newline=False), np.uint8).reshape(-1, ID_LETTERS - 2)
    letters[:, [0, 1, -1]] = list(b"1:=")
    return letters.view(f"S{ID_LETTERS}").ravel()
