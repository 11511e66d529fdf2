"""The names of a baseline's named points. Its other parts hold only their hashes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from coilwarden.base.arrays import Array, layout
from coilwarden.traffic.point_names import MAX_NAMES, intern_names, names_of
from coilwarden.traffic.records import NAMED_POINT
from coilwarden.traffic.stored import stored_array

_NAME = layout(address="i8", length="u2")


@dataclass(frozen=True)
class StoredNames:
    names: Array = stored_array(_NAME)
    letters: Array = stored_array("u1")  # of each name in turn, as UTF-8

    @classmethod
    def of(cls, *spans: Array) -> StoredNames:
        addresses = np.concatenate([each["address"][each["area"] == NAMED_POINT] for each in spans])
        encoded = {address: name.encode() for address, name in names_of(addresses.tolist()).items()}
        names = np.array([(address, len(name)) for address, name in encoded.items()], _NAME)
        return cls(names, np.frombuffer(b"".join(encoded.values()), np.uint8))

    def check(self) -> None:
        if self.names.ndim != 1 or len(self.names) > MAX_NAMES or (self.names["length"].sum(),) != self.letters.shape:
            raise ValueError("its names do not fit together")

    def intern(self) -> None:
        """Make them known to this process, which may not be the one that read the traffic or the file."""
        letters = self.letters.tobytes()
        places = zip(self.names.tolist(), np.cumsum(self.names["length"], dtype=np.int64).tolist(), strict=True)
        intern_names(
            {address: letters[end - length : end].decode(errors="replace") for (address, length), end in places}
        )
