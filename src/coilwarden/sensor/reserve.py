"""Room on the disk that is taken while there is some, for what waits while the store cannot be written.

It is overwritten in place, so it works on a full disk. The next start stores what it holds.
"""

from __future__ import annotations

import os
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

from coilwarden.base.files import open_private

ENDING = "-reserve"
RESERVED_BYTES = 4 << 20
_MOST_OF_FREE = 16  # on a small disk it takes at most one part in this many


class Reserve:
    def __init__(self, store: Path) -> None:
        self.path = Path(f"{store.resolve()}{ENDING}")
        self.content = b""
        with suppress(OSError, zlib.error):
            self.content = zlib.decompressobj().decompress(self.path.read_bytes())
        with suppress(OSError), open(self.path, "ab", buffering=0, opener=open_private) as file:
            wanted = min(RESERVED_BYTES, shutil.disk_usage(self.path).free // _MOST_OF_FREE)
            file.write(bytes(max(0, wanted - file.tell())))

    def keep(self, content: bytes) -> bool:
        """Whether there was room for it."""
        packed = zlib.compress(content, 1)
        try:
            with self.path.open("r+b") as file:
                # Its end first, so that what is there stays whole if this does not fit.
                file.write(bytes(max(0, len(packed) - file.seek(0, os.SEEK_END))))
                file.flush()
                file.seek(0)
                file.write(packed)
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            return False
        self.content = content
        return True

    def close(self) -> None:
        if not self.content:
            with suppress(OSError):
                self.path.unlink()
