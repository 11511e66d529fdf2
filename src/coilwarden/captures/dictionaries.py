"""Text columns whose few distinct values are each spelled out once."""

from collections.abc import Callable

import numpy as np

from coilwarden.base import hash_table
from coilwarden.base.arrays import Array
from coilwarden.base.kernels import kernel
from coilwarden.traffic.records import ABSENT

MAX_CACHED_TEXTS = 1 << 17
_USUAL_TEXTS = 4096  # in one column of a batch


@kernel
def _distinct(table: Array, keys: Array, codes: Array, firsts: Array) -> int:
    """How many there are, or ABSENT if the table is too small."""
    count = 0
    for row in range(len(keys)):
        slot = hash_table.find(table, keys[row])
        if not slot:
            slot = hash_table.add(table, keys[row], 0)
            if not slot:
                return ABSENT
            firsts[count] = row
            count += 1
        codes[row] = slot - hash_table.FIRST_SLOT
    return count


class Dictionaries:
    def __init__(self) -> None:
        self._texts: dict[int, str] = {}

    def encode(self, keys: Array, spell: Callable[[int], str]) -> tuple[Array, list[str]]:
        """Each row's code, and the texts. `spell` is asked for the text of one row with each new key."""
        codes, firsts = np.empty((2, len(keys)), np.int32)
        count = _distinct(hash_table.new_slots(min(len(keys), _USUAL_TEXTS)), keys, codes, firsts)
        if count == ABSENT:
            count = _distinct(hash_table.new_slots(len(keys)), keys, codes, firsts)
        firsts = firsts[:count]
        if len(self._texts) > MAX_CACHED_TEXTS:
            self._texts.clear()
        known = self._texts
        pairs = zip(keys[firsts].tolist(), firsts.tolist(), strict=True)
        texts = [known[key] if key in known else known.setdefault(key, spell(row)) for key, row in pairs]
        # Parquet gives a dictionary up if it holds a text twice.
        distinct = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        if len(distinct) < len(texts):
            codes = np.array([distinct[text] for text in texts], np.int32)[codes]
        return codes, list(distinct)
