"""The checks that need no model. Each is made with no arguments, and runs on all traffic."""

from coilwarden.checks.clock import ClockCheck
from coilwarden.checks.engineering import EngineeringCheck
from coilwarden.checks.goose import GooseCheck
from coilwarden.checks.guessing import GuessingCheck
from coilwarden.checks.identity.check import IdentityCheck
from coilwarden.checks.injection import InjectionCheck
from coilwarden.checks.messages import MessageCheck
from coilwarden.checks.probes import ProbeCheck
from coilwarden.checks.quality import QualityCheck
from coilwarden.checks.stacks import StackCheck
from coilwarden.traffic.checks import Check

BUILT_IN: tuple[type[Check], ...] = (
    MessageCheck,
    EngineeringCheck,
    QualityCheck,
    ProbeCheck,
    GuessingCheck,
    IdentityCheck,
    StackCheck,
    InjectionCheck,
    GooseCheck,
    ClockCheck,
)  # fmt: skip
