"""The checks that need no model. Each is made with no arguments, and runs on all traffic."""

from coilwarden.checks.clock import ClockCheck
from coilwarden.checks.goose import GooseCheck
from coilwarden.checks.messages import MessageCheck
from coilwarden.checks.probes import ProbeCheck
from coilwarden.traffic.checks import Check

BUILT_IN: tuple[type[Check], ...] = (
    MessageCheck,
    ProbeCheck,
    GooseCheck,
    ClockCheck,
)  # fmt: skip
