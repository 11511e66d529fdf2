"""Numba's compiler as every kernel uses it: cached on disk, and with a word to the user while it works."""

import logging
from functools import partial

import numba
from numba.core import event

njit = partial(numba.njit, cache=True)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func.__module__.startswith("coilwarden."):
            self.announced = True
            logging.getLogger("coilwarden").info("Compiling kernels. This happens once.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
