"""How the scikit-learn estimators take arrays and frames."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
from sklearn.utils.validation import validate_data

from coilwarden.base.errors import InputError
from coilwarden.classifiers.decision import Judgement
from coilwarden.tables.reader import read_table, stream_records
from coilwarden.tables.records import Records
from coilwarden.tables.schema import ColumnOptions, Table
from coilwarden.tables.sources import open_sources
from coilwarden.tables.tally import Tally


class FrameInput:
    time: str | None
    device: Any
    ignore: Any
    model_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _read_table(self, X: Any, **more: Any) -> Table:
        self._from_array = not hasattr(X, "columns")
        roles = {"time": self.time, "device": self.device, "ignore": self.ignore, **more}
        options = ColumnOptions(**roles, only_features=self._from_array)
        return read_table(self._frame(X, reset=True), options, Tally(), need_labels=False)

    def _frame(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns") and not self._from_array:
            return validate_data(self, X, skip_check_array=True) if reset else X
        values = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(values.shape[1])])
        return pl.DataFrame(values, schema=list(map(str, names)), orient="row")

    def _judge(self, X: Any) -> Judgement:
        tally = Tally()
        with open_sources(self._frame(X, reset=False), tally) as sources:
            batches = list(stream_records(sources, self.model_.needs, tally))
        if not batches:
            raise InputError("X has no rows.")
        return self.model_.judge_all(Records.concat(batches))
