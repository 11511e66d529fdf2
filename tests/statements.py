"""What devices say about themselves in a capture."""

import samples

from coilwarden.traffic.records import ATTRIBUTES, Traffic
from coilwarden.wire.tap import Tap


def statements_of(content):
    """Of a capture's bytes, or of frames."""
    batches = Tap().feed(content if isinstance(content, bytes) else samples.capture(content))
    return {
        ATTRIBUTES[each["about"]]: each["letters"][: each["length"]].tobytes().decode()
        for batch in batches
        if isinstance(batch, Traffic)
        for each in batch.statements
    }
