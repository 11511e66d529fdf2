"""The registry of checks, and so of every kind of finding."""

from collections.abc import Callable

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.baseline.access.checks import AccessCheck
from coilwarden.baseline.access.publishers import PublisherCheck
from coilwarden.baseline.values.bounds import LimitCheck
from coilwarden.baseline.values.checks import ValueCheck
from coilwarden.checks.registry import BUILT_IN
from coilwarden.checks.rules import RuleCheck
from coilwarden.checks.sensor import SENSOR_KINDS
from coilwarden.classifiers.checks import FlowClassifierCheck, MessageClassifierCheck
from coilwarden.traffic.checks import Check
from coilwarden.traffic.kinds import Kind

CHECKS: tuple[type[Check], ...] = (
    *BUILT_IN,
    # Those that a model, the tags or the rules start.
    AccessCheck,
    PublisherCheck,
    ValueCheck,
    LimitCheck,
    RuleCheck,
    FlowClassifierCheck,
    MessageClassifierCheck,
)
ALL_KINDS = (*(kind for check in CHECKS for kind in check.kinds), *SENSOR_KINDS)
KINDS = {kind.name: kind for kind in ALL_KINDS}
KIND_OF_SIGNATURE = {kind.signature: kind for kind in ALL_KINDS}


def by_signature(fact: Callable[[Kind], int]) -> Array:
    """A fact about every kind, as an array that hits' kinds can index."""
    facts = np.array([fact(kind) for kind in ALL_KINDS])
    table = np.zeros(256, facts.dtype)
    table[[kind.signature for kind in ALL_KINDS]] = facts
    return table
