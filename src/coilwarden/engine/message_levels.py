"""A baseline's verdict on each message, from the hits of all checks."""

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.traffic.hits import MEDIUM


class MessageLevels:
    """Hits as a verdict on each message: 0 for none, 1 for a note, 2 for an alarm. An answer shares its request's."""

    def __init__(self) -> None:
        self._alarmed = np.zeros(0, np.int64)

    def of(self, messages: Array, parts: list[Array]) -> Array:
        levels = np.zeros(len(messages), np.int64)
        for hits in parts:
            own = hits[hits["row"] >= 0]
            np.maximum.at(levels, own["row"], 1 + (own["severity"] >= MEDIUM))
        self._alarmed = np.append(self._alarmed[-4096:], messages["number"][(levels == 2) & (messages["request"] > 0)])
        levels[np.isin(messages["request_number"], self._alarmed)] = 2
        return levels
