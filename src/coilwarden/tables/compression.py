"""gzip, Zstandard, xz and bzip2, told by their first bytes and unpacked as they are read."""

import io
import re
import sys
import zipfile
import zlib
from collections.abc import Callable
from importlib import import_module
from typing import IO, Any

MAGIC_BYTES = 10
_ZSTANDARD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
# By module, of which each has an `open`. A Zstandard file may start with a frame that is to be skipped.
_MAGICS = {
    "gzip": rb"\x1f\x8b",
    _ZSTANDARD: rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "lzma": rb"\xfd7zXZ\x00",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
}
_IN_BLOCKS = (_ZSTANDARD, "bz2")  # a cut takes thousands of packets or rows with it, so it is damage
_ENDINGS = {".gz": "gzip", ".zst": _ZSTANDARD, ".zstd": _ZSTANDARD, ".xz": "lzma", ".bz2": "bz2"}


class UnpackingError(Exception):
    pass


DAMAGE = (UnpackingError, EOFError, zlib.error, zipfile.BadZipFile, NotImplementedError)


def compression_of(opening: bytes) -> str | None:
    return next((module for module, magic in _MAGICS.items() if re.match(magic, opening)), None)


def without_compression_ending(name: str) -> str:
    stem, dot, ending = name.rpartition(".")
    return stem if dot + ending in _ENDINGS else name


class Unpacked(io.BufferedIOBase):
    """Each library has errors of its own for damage. Here they are one."""

    def __init__(self, compression: str, open_packed: Callable[[], IO[bytes]]) -> None:
        self._has_blocks = compression in _IN_BLOCKS
        self._packed = open_packed()
        self._stream = import_module(compression).open(self._packed)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        return self._unpack(self._stream.read, size)

    def read1(self, size: int = -1) -> bytes:
        return self._unpack(self._stream.read1, size)

    def _unpack(self, read: Callable[[Any], bytes], size: int | None) -> bytes:
        try:
            return read(size)
        except Exception as error:
            if self._has_blocks and isinstance(error, EOFError):
                raise UnpackingError("its last block is not whole") from None
            raise UnpackingError(str(error) or "it asks for too much memory") from error

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
            self._packed.close()
        super().close()
