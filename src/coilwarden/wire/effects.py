"""For protocol modules: a message is classed by the most serious thing in it."""

from coilwarden.base.kernels import Struct, subkernel
from coilwarden.traffic.commands import SERIOUSNESS
from coilwarden.traffic.records import NO_EFFECT, WRITE


@subkernel
def add_effect(message: Struct, operation: int, effect: int) -> bool:
    """Call it for each part of a message, in any order. It says whether this part is now the most serious."""
    had = SERIOUSNESS[message.effect] if message.effect != NO_EFFECT or message.operation >= WRITE else 0
    has = SERIOUSNESS[effect] if effect != NO_EFFECT or operation >= WRITE else 0
    leads = has > had or (has == had and operation > message.operation)
    if leads:
        message.effect = effect
    message.operation = max(message.operation, operation)
    return leads
