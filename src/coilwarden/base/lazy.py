"""Polars, imported when it is first used. That takes as long as judging a small capture, which needs no table."""

import signal
from functools import cache
from typing import TYPE_CHECKING, Any


def let_ctrl_c_end_reads() -> None:
    """Importing Polars has reads start again after Ctrl-C, so an idle pipe would hold us."""
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)


@cache
def _polars() -> Any:
    import polars

    let_ctrl_c_end_reads()
    return polars


class _Polars:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as tools that inspect a module's globals ask
            raise AttributeError(name)
        return getattr(_polars(), name)


if TYPE_CHECKING:
    import polars as pl
else:
    pl = _Polars()

__all__ = ["let_ctrl_c_end_reads", "pl"]
