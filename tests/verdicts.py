"""What `detect` makes of frames, in a form that tests can compare."""

from samples import capture, saved

import coilwarden
from coilwarden.traffic.records import ATTRIBUTES
from coilwarden.wire.tap import Tap


def detected(folder, frames, normal=None, tags=None):
    """With a baseline of `normal`, and the text of a tags file."""
    options = {}
    if tags:
        options["tags"] = saved(folder, tags.encode(), "tags.csv")
    baseline = coilwarden.learn(saved(folder, normal, "normal.pcap"), **options) if normal else None
    return coilwarden.detect(saved(folder, frames), baseline, **options).incidents


def findings(folder, frames, normal=None, tags=None):
    return [(incident.severity, incident.kind) for incident in detected(folder, frames, normal, tags)]


def alerts(folder, frames, normal=None, tags=None):
    return [found for found in findings(folder, frames, normal, tags) if found[0] != "low"]


def statements(content):
    """What devices say of themselves, by what it is about."""
    tap = Tap()
    return {
        ATTRIBUTES[row["about"]]: row["letters"][: row["length"]].tobytes().decode()
        for batch in tap.feed(content if isinstance(content, bytes) else capture(content))
        for row in batch.statements
    }
