"""Numba's compiler as every kernel uses it: cached on disk, and with a word to the user while it works."""

import hashlib
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.extending import register_jitable

Record = Any  # one element of a structured array, which kernels pass by reference
_PRODUCT = Path(__file__).parents[1]
_COMPILED_IN = re.compile(rb"@kernel|@subkernel|njit|\blayout\(")
# Without Numba's runtime nothing can be allocated, and no time goes to counting references.
_CHECKED = {"boundscheck": True, "error_model": "numpy", "_nrt": False}


def _cache_homes(package: Path) -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    yield package / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "coilwarden")  # noqa: PTH111
    yield Path(tempfile.gettempdir(), f"coilwarden-kernels-{_user()}")


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


@cache
def _cache_name(product: Path) -> str:
    """From all kernels' sources, because Numba misses an edit to a kernel that another file's kernel calls."""
    sources = (file.read_bytes() for file in sorted(product.glob("*/*.py")))
    return "kernels-" + hashlib.sha256(b"".join(filter(_COMPILED_IN.search, sources))).hexdigest()[:16]


@cache
def _cache_folder(package: Path) -> str:
    name = _cache_name(_PRODUCT)
    for home in _cache_homes(package):
        try:
            (home / name).mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        # A cache is code, so one in a folder that another user made is not loaded.
        if os.access(home / name, os.W_OK) and home.stat().st_uid in (0, _user()):
            return str(home / name)
    return tempfile.mkdtemp(prefix="coilwarden-")


def njit(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    def compiled(function: Callable[..., Any]) -> Any:
        config: Any = numba.config
        usual, config.CACHE_DIR = config.CACHE_DIR, _cache_folder(Path(function.__code__.co_filename).parent)
        try:
            return numba.njit(function, cache=True, **options)
        finally:
            config.CACHE_DIR = usual

    return compiled(function) if function else compiled


def kernel(function: Callable[..., Any]) -> Any:
    """A loop over traffic that Python calls. Every index is checked."""
    return njit(function, nogil=True, **_CHECKED)


def subkernel(function: Callable[..., Any]) -> Any:
    """A part of a kernel, which only kernels call."""
    return register_jitable(forceinline=True, **_CHECKED)(function)


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func.__module__.startswith("coilwarden."):
            self.announced = True
            logging.getLogger("coilwarden").info("Compiling kernels. This happens once.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
