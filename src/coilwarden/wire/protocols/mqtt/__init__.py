"""MQTT 3.1, 3.1.1 and 5, with Sparkplug B. The function is the packet's type; the subfunction is Sparkplug's.

A client is the master of its broker: it writes the topics that it publishes, and reads those that it subscribes to.
"""

from coilwarden.wire.protocols.interface import LONG_FRAME_BYTES, Protocol
from coilwarden.wire.protocols.mqtt.frames import PUBLISH, measure, probe
from coilwarden.wire.protocols.mqtt.packets import decode
from coilwarden.wire.protocols.mqtt.sparkplug import MESSAGE_TYPES

_FUNCTIONS = (
    *("connect", "connect acknowledged", "publish", "publish acknowledged", "publish received", "publish release"),
    *("publish complete", "subscribe", "subscribe acknowledged", "unsubscribe", "unsubscribe acknowledged", "ping"),
    *("ping answered", "disconnect", "authenticate"),
)

PROTOCOL = Protocol(
    name="mqtt",
    code=12,
    title="MQTT",
    ports=(1883,),
    measure=measure,
    decode=decode,
    probe=probe,
    openings=("10 ?? 00 0? 4d 51", "10 ?? ?? 00 0? 4d 51", "3? ?? 00 ?? ??", "3? ?? 0? 00 ??"),
    max_frame_bytes=LONG_FRAME_BYTES,
    functions=dict(enumerate(_FUNCTIONS, 1)),
    subfunctions={PUBLISH: {code: f"publish {name}" for code, name in enumerate(MESSAGE_TYPES)}},
    writes_are_reports=True,
)
