"""The names of BACnet's points, such as "analog-input:1 present-value". Baselines store them, so they never change.

An object type or a property that is not listed here goes by its number.
"""

from typing import NamedTuple

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.kernels import Struct, subroutine
from coilwarden.traffic.records import ABSENT
from coilwarden.wire.octets import byte
from coilwarden.wire.texts import add_digits, add_letter, add_letters, start_text

INSTANCE_BITS = 22
_OBJECT_TYPES = """
    analog-input analog-output analog-value binary-input binary-output binary-value calendar command device
    event-enrollment file group loop multi-state-input multi-state-output notification-class program schedule
    averaging multi-state-value trend-log life-safety-point life-safety-zone accumulator pulse-converter event-log
    global-group trend-log-multiple load-control structured-view access-door timer access-credential access-point
    access-rights access-user access-zone credential-data-input network-security bitstring-value
    characterstring-value date-pattern-value date-value datetime-pattern-value datetime-value integer-value
    large-analog-value octetstring-value positive-integer-value time-pattern-value time-value notification-forwarder
    alert-enrollment channel lighting-output binary-lighting-output network-port elevator-group escalator lift
"""
_PROPERTIES = """
    8=all 12=application-software-version 17=notification-class 22=cov-increment 25=deadband 26=derivative-constant
    28=description 33=elapsed-active-time 35=event-enable 36=event-state 38=exception-schedule 40=feedback-value
    42=file-size 44=firmware-revision 45=high-limit 49=integral-constant 52=limit-enable 56=local-date 57=local-time
    58=location 59=low-limit 61=maximum-output 65=max-pres-value 66=minimum-off-time 67=minimum-on-time
    68=minimum-output 69=min-pres-value 70=model-name 75=object-identifier 76=object-list 77=object-name
    79=object-type 80=optional 81=out-of-service 84=polarity 85=present-value 87=priority-array 90=program-change
    92=program-state 93=proportional-constant 102=recipient-list 103=reliability 104=relinquish-default 105=required
    108=setpoint 111=status-flags 112=system-status 113=time-delay 117=units 120=vendor-identifier 121=vendor-name
    123=weekly-schedule 131=log-buffer 133=enable 141=record-count 155=database-revision 160=mode 372=serial-number
    400=ip-address
"""
_MAX_LETTERS = 32
_COLON, _SLASH, _SPACE, _OPENING, _CLOSING = b":/ ()"


class Route(NamedTuple):
    """Of a device behind a router."""

    network: int  # ABSENT if there is no router
    start: int  # of its address there, in the frame
    end: int


def _letter_table(names: dict[int, str]) -> Array:
    """A row for each number: the length of its name, and then the letters."""
    table = np.zeros((max(names) + 1, _MAX_LETTERS), np.uint8)
    for number, name in names.items():
        table[number, : 1 + len(name)] = len(name), *name.encode()
    return table


_TYPE_LETTERS = _letter_table(dict(enumerate(_OBJECT_TYPES.split())))
_PROPERTY_LETTERS = _letter_table(
    {int(number): name for number, name in (each.split("=") for each in _PROPERTIES.split())}
)


@subroutine
def _add_name(letters: Array, number: int, out: Struct) -> None:
    if number < len(letters) and letters[number, 0]:
        add_letters(out, letters[number, 1 : 1 + letters[number, 0]])
    else:
        add_digits(out, number, 10, 1)


@subroutine
def spell_station(frame: Array, route: Route, out: Struct) -> int:
    """Start a name. Behind a router, devices differ by network and address, as in "2001:0a/". Returns its length."""
    start_text(out)
    if route.network != ABSENT:
        add_digits(out, route.network, 10, 1)
        add_letter(out, _COLON)
        for at in range(route.start, route.end):
            add_digits(out, byte(frame, at), 16, 2)
        add_letter(out, _SLASH)
    return out.text_length


@subroutine
def spell_point(station_length: int, identifier: int, property_number: int, index: int, out: Struct) -> None:
    """After the station. The property and the index may be ABSENT."""
    out.text_length = station_length
    _add_name(_TYPE_LETTERS, identifier >> INSTANCE_BITS, out)
    add_letter(out, _COLON)
    add_digits(out, identifier % (1 << INSTANCE_BITS), 10, 1)
    if property_number != ABSENT:
        add_letter(out, _SPACE)
        _add_name(_PROPERTY_LETTERS, property_number, out)
    if index != ABSENT:
        add_letter(out, _OPENING)
        add_digits(out, index, 10, 1)
        add_letter(out, _CLOSING)
