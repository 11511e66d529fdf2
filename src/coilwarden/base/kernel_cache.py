"""Compiled kernels on disk, each named by a digest of all the code and constants that went into it.

So an edit recompiles only the kernels that it can change, and a comment none. Numba's own cache goes by a file's date,
and misses an edit to a function that the kernel calls.
"""

from __future__ import annotations

import hashlib
import logging
import opcode
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from coilwarden.base.files import PUBLIC, replacing

log = logging.getLogger("coilwarden")
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "compiled"  # in a wheel that `make bundle` built
PORTABLE_PROCESSOR = "generic"
KEEP_UNUSED_S = 30 * 86_400
ON_COMPILING: set[Callable[[], None]] = set()  # called before each kernel that has to be compiled
CACHES: list[KernelCache] = []  # of every kernel that has been declared
_DIGEST_DIGITS = 24
_LOAD_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_COMPILER_VERSION = 1  # raise it when `kernel_compiler.py` or the decorators' options change


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def _homes() -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen)
    yield _PACKAGE / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "coilwarden")  # noqa: PTH111
    yield Path(tempfile.gettempdir(), f"coilwarden-kernels-{_user()}")


@cache
def cache_folder() -> Path:
    for home in _homes():
        with suppress(OSError):
            (home / "kernels").mkdir(parents=True, exist_ok=True)
            # A cache is code, so one in a folder that another user made is not loaded.
            if os.access(home / "kernels", os.W_OK) and home.stat().st_uid in (0, _user()):
                return home / "kernels"
    return Path(tempfile.mkdtemp(prefix="coilwarden-"))


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _global_names(code: CodeType) -> list[str]:
    """From the raw bytecode, because `dis` takes ten times as long. The lowest bit of the argument is a flag."""
    names, high_bits = [], 0
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2], strict=True):
        if operation == _LOAD_GLOBAL:
            names.append(code.co_names[(high_bits | argument) >> 1])
        high_bits = (high_bits | argument) << 8 if operation == opcode.EXTENDED_ARG else 0
    return list(dict.fromkeys(names))


def _is_ours(name: str) -> bool:
    return name.partition(".")[0] not in (*sys.stdlib_module_names, "numpy", "numba", "llvmlite", "scipy")


def _fingerprint(value: Any, attributes: tuple[str, ...] = ()) -> str:
    """What a kernel freezes of a global. Of a module it can only use the `attributes` that its code names."""
    value = getattr(value, "py_func", None) or getattr(value, "_defn", value)
    if isinstance(value, FunctionType) and _is_ours(value.__module__):
        return _function_digest(value)
    if isinstance(value, ModuleType) and _is_ours(value.__name__):
        return repr([_fingerprint(vars(value)[name]) for name in attributes if name in vars(value)])
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, tuple | list):
        return repr([_fingerprint(item) for item in value])
    if isinstance(value, set | frozenset):
        return repr(sorted(map(_fingerprint, value)))
    return getattr(value, "__name__", None) or getattr(value, "co_name", None) or repr(value)


@cache
def _function_digest(function: FunctionType) -> str:
    parts: list[object] = [function.__module__, function.__qualname__, function.__defaults__, vars(function)]
    for code in _codes(function.__code__):
        constants = [each for each in code.co_consts if not (isinstance(each, str) and each == function.__doc__)]
        used = [function.__globals__[name] for name in _global_names(code) if name in function.__globals__]
        parts += [code.co_code, code.co_names, _fingerprint(constants)]
        parts += [_fingerprint(value, code.co_names) for value in used]
    parts += [_fingerprint(cell.cell_contents) for cell in function.__closure__ or ()]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def _announce() -> None:
    log.info("Compiling kernels. This happens once.")


def _remove_unused(folder: Path) -> None:
    """Every edit and upgrade leaves files behind. Loading one renews its date."""
    oldest_s = time.time() - KEEP_UNUSED_S
    for path in folder.glob("*-" + "[0-9a-f]" * _DIGEST_DIGITS + "*"):
        with suppress(OSError):
            if path.stat().st_mtime < oldest_s:
                path.unlink()


class KernelCache(caching.NullCache):
    """Numba calls `load_overload`, and if that finds nothing, compiles and calls `save_overload`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = options
        self._lock: Any = None
        self.name = f"{function.__module__.removeprefix('coilwarden.')}.{function.__name__}"
        self.files: list[Path] = []  # one for each signature that this process has used
        CACHES.append(self)

    def _file_name(self, signature: Any, processor: tuple[str, ...]) -> str:
        made_by = _COMPILER_VERSION, numba.__version__, sys.implementation.cache_tag, processor
        parts = made_by, _function_digest(self._function), _fingerprint(sorted(self._options.items())), str(signature)
        return f"{self.name}-{hashlib.sha256(repr(parts).encode()).hexdigest()[:_DIGEST_DIGITS]}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        processor = context.codegen().magic_tuple()
        own = cache_folder() / self._file_name(signature, processor)
        if found := self._load(own, context):
            with suppress(OSError):
                os.utime(own)
            return found
        shipped = SHIPPED / self._file_name(signature, (processor[0], PORTABLE_PROCESSOR, ""))
        return self._load(shipped, context) or self._claim(own, context)

    def _claim(self, path: Path, context: Any) -> Any:
        """Take the task of compiling it. Whoever comes second waits, and gets the first one's work."""
        from filelock import FileLock

        _announce()
        for call in ON_COMPILING:
            call()
        log.debug("Compiling %s", self.name)
        self._lock = FileLock(path.with_name(f"{path.name}.lock"))
        with suppress(OSError):  # without the lock, work is only done twice
            self._lock.acquire()
        if found := self._load(path, context):
            self._lock.release()
        return found

    def _load(self, path: Path, context: Any) -> Any:
        try:
            parts = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        # All of Numba's registries take a quarter of a second to load, and a plain kernel needs none.
        context.refresh() if self._options.get("_nrt", True) else rtsys.initialize(context)
        self.files.append(path)
        return CompileResult._rebuild(context, *parts)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        path = cache_folder() / self._file_name(signature, compiled.codegen.magic_tuple())
        if not compiled.library.has_dynamic_globals:
            with suppress(OSError):  # a full disk only costs the next start its time
                with replacing(path, PUBLIC) as partial:
                    partial.write_bytes(serialize.dumps(compiled._reduce()))
                self.files.append(path)
                _remove_unused(path.parent)
        self._lock.release()
