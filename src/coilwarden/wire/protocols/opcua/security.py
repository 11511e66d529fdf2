"""What secures each channel, and whether two ends have given up the security that they had."""

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, slicer, subkernel, subroutine
from coilwarden.traffic.devices import with_device
from coilwarden.traffic.records import ABSENT, DESCRIPTION
from coilwarden.wire.fields import field8, field32
from coilwarden.wire.messages import keep_in_session, kept_in_session
from coilwarden.wire.protocols.opcua.encoding import (
    BYTE,
    LOCALIZED_TEXT,
    STRING,
    STRINGS,
    UINT32,
    count_at,
    skip_fields,
    skip_string,
)
from coilwarden.wire.protocols.opcua.nodes import add_string, name_text
from coilwarden.wire.texts import add_letters, start_text, text_as_statement

_HASH = ord("#")
_NO_SECURITY_MODE = 1
_HAS_LOCALE, _HAS_TEXT = 1, 2
_CHANNEL, _SERVER, _SECURED_PAIR = range(2, 5)  # what a session's entry is about
_BEFORE_NAME = bytes([STRING, STRING, STRING])
_NAME_TO_MODE = bytes([LOCALIZED_TEXT, UINT32, STRING, STRING, STRINGS, STRING])
_TOKEN_POLICY = bytes([STRING, UINT32, STRING, STRING, STRING])
_AFTER_TOKENS = bytes([STRING, BYTE])


@slicer
def policy_at(data: Array, at: int) -> Array:
    """The end of a security policy's URI, such as Basic256Sha256."""
    uri = data[at + 4 : skip_string(data, at)]
    start = len(uri)
    while start and uri[start - 1] != _HASH:
        start -= 1
    return uri[start:]


@subroutine
def _is(policy: Array, name: bytes) -> bool:
    matches = len(policy) == len(name)
    for at in range(len(name) if matches else 0):
        matches &= policy[at] == name[at]
    return matches


@subroutine
def signature_bytes_of(policy: Array) -> int:
    if _is(policy, b"None"):
        return 0
    if _is(policy, b"Basic128Rsa15") or _is(policy, b"Basic256"):
        return 20
    return 48 if _is(policy, b"ECC_nistP384") or _is(policy, b"ECC_brainpoolP384r1") else 32


@subkernel
def _server_key(message: Struct, out: Struct) -> int:
    ends = message.ends
    return with_device(hash_table.mixed(hash_table.seed(out.sessions[:]) + _SERVER, ends.target_port), ends.target)


@subroutine
def pair_key(message: Struct, out: Struct) -> int:
    """For what outlives a connection."""
    return with_device(_server_key(message, out), message.ends.source)


@subroutine
def keep_channel(stream: Struct, message: Struct, signature_bytes: int, out: Struct) -> None:
    keep_in_session(out, hash_table.mixed(stream.identity, _CHANNEL), message.time_us).numbers[0] = signature_bytes
    if signature_bytes and not message.request:
        keep_in_session(out, hash_table.mixed(pair_key(message, out), -_SECURED_PAIR), message.time_us)


@subroutine
def signature_bytes_on(stream: Struct, now_us: int, out: Struct) -> int:
    """At the end of each chunk: 0 with no security, and ABSENT if the channel's opening was not seen."""
    channel = kept_in_session(out, hash_table.mixed(stream.identity, _CHANNEL), now_us)
    return channel.numbers[0] if channel.is_kept else ABSENT


@subroutine
def has_fallen_back(stream: Struct, message: Struct, out: Struct) -> bool:
    """Whether this channel has no security, though the two had some, or the server has stopped offering any."""
    now_us = message.time_us
    if signature_bytes_on(stream, now_us, out):
        return False
    if kept_in_session(out, hash_table.mixed(pair_key(message, out), -_SECURED_PAIR), now_us).is_kept:
        return True
    return kept_in_session(out, _server_key(message, out), now_us).numbers[0] != 0


@subkernel
def _state_name(data: Array, at: int, packet: Struct, out: Struct) -> None:
    mask = field8(data, at)
    if mask & _HAS_TEXT:
        start_text(out)
        add_string(out, data, skip_string(data, at + 1) if mask & _HAS_LOCALE else at + 1)
        text_as_statement(out, packet, DESCRIPTION)


@subroutine
def read_endpoints(data: Array, at: int, packet: Struct, message: Struct, out: Struct) -> int:
    """Each is a point, named by its URL and its policy."""
    count, offers_security = count_at(data, at), False
    at += 4
    for place in range(count):
        name_at = skip_fields(data, at, _BEFORE_NAME)
        mode_at = skip_fields(data, name_at, _NAME_TO_MODE)
        offers_security |= field32(data, mode_at) != _NO_SECURITY_MODE
        if not place:
            _state_name(data, name_at, packet, out)
        start_text(out)
        add_string(out, data, at)
        add_letters(out, b" ")
        add_letters(out, policy_at(data, mode_at + 4))
        name_text(out, message, False)
        tokens_at = skip_string(data, mode_at + 4)
        at = tokens_at + 4
        for _ in range(count_at(data, tokens_at)):
            at = skip_fields(data, at, _TOKEN_POLICY)
        at = skip_fields(data, at, _AFTER_TOKENS)
    key = _server_key(message, out)
    if count and at <= len(data) and (offers_security or kept_in_session(out, key, message.time_us).is_kept):
        keep_in_session(out, key, message.time_us).numbers[0] = not offers_security  # it is kept once it offers some
    return at
