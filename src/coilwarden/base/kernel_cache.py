"""Compiled kernels on disk, each named by a digest of all that went into it."""

import logging
import os
import pickle
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from coilwarden.base.files import PUBLIC, replacing
from coilwarden.base.kernel_digests import digest_of
from coilwarden.base.kernel_loader import PORTABLE_PROCESSOR, processor, toolchain

log = logging.getLogger("coilwarden")
_PACKAGE = Path(__file__).parents[1]
SHIPPED = _PACKAGE / "compiled"  # in a wheel that `make bundle` built
KEEP_UNUSED_S = 30 * 86_400
ON_COMPILING: set[Callable[[], None]] = set()  # called before each kernel that has to be compiled
CACHES: list["KernelCache"] = []  # of every kernel that has been declared
_DIGEST_DIGITS = 24
_COMPILER_VERSION = 3  # raise it when `kernel_compiler.py` or `kernel_indexing.py` makes other code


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
    private = Path(tempfile.mkdtemp(prefix="coilwarden-"), "kernels")
    private.mkdir()
    return private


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


class KernelCache:
    """The files of one kernel: one for each signature."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self._function = function
        self._options = options
        self.name = f"{function.__module__.removeprefix('coilwarden.')}.{function.__name__}"
        self.files: list[Path] = []  # those that this process has used
        CACHES.append(self)

    def _file_name(self, signature: object, target: tuple[str, str]) -> str:
        digest = digest_of(_COMPILER_VERSION, toolchain(), target, self._function, self._options, signature)
        return f"{self.name}-{digest[:_DIGEST_DIGITS]}"

    def path(self, signature: object) -> Path:
        return cache_folder() / self._file_name(signature, processor())

    def load(self, signature: object) -> Any:
        """What was saved for this processor, else what was shipped, else None."""
        own = self.path(signature)
        if found := self._read(own):
            with suppress(OSError):
                os.utime(own)
            return found
        return self._read(SHIPPED / self._file_name(signature, PORTABLE_PROCESSOR))

    def _read(self, path: Path) -> Any:
        try:
            found = pickle.loads(path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        self.files.append(path)
        return found

    @contextmanager
    def compiling(self, signature: object) -> Iterator[None]:
        """Take the task of compiling it. Whoever comes second waits, and can then load the first one's work."""
        from filelock import FileLock

        _announce()
        for call in list(ON_COMPILING):
            call()
        log.debug("Compiling %s", self.name)
        with ExitStack() as held:
            with suppress(OSError):  # without the lock, work is only done twice
                held.enter_context(FileLock(f"{self.path(signature)}.lock"))
            yield

    def save(self, signature: object, content: bytes) -> None:
        path = self.path(signature)
        with suppress(OSError):  # a full disk only costs the next start its time
            with replacing(path, PUBLIC) as partial:
                partial.write_bytes(content)
            self.files.append(path)
            _remove_unused(path.parent)
