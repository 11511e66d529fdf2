"""How the dataclasses of a model declare their arrays, so that a layout can grow and old files stay right."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.lib.recfunctions import require_fields

from coilwarden.base.arrays import Array

STORED = "stored"


@dataclass(frozen=True)
class StoredArray:
    layout: np.dtype[Any]
    defaults: dict[str, Any]

    def conform(self, saved: Array) -> Array:
        """What a file held, in today's layout. Columns are matched by name."""
        if bool(saved.dtype.names) != bool(self.layout.names):
            raise ValueError("its tables have the wrong form")
        if not saved.dtype.names:
            return saved.astype(self.layout, copy=False)
        if saved.dtype == self.layout:
            return saved.view(self.layout)
        rows = require_fields(saved, self.layout)
        for name, default in self.defaults.items():
            if name not in saved.dtype.names:
                rows[name] = default
        return rows


def stored_array(layout: Any, **defaults: Any) -> Any:
    """A dataclass field for an array. A file without it gives no rows, and one without a column its default, or 0."""
    stored = StoredArray(np.dtype(layout), defaults)
    return field(default_factory=lambda: np.zeros(0, layout), metadata={STORED: stored})
