"""Networks on ONNX Runtime."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coilwarden.base.arrays import Array
from coilwarden.base.cores import map_rows
from coilwarden.classifiers.features.duplicates import distinct_rows
from coilwarden.classifiers.features.scaling import Scaler
from coilwarden.classifiers.stream import Scorer, softmax

CHUNK_ROWS = 128  # its activations fit a core's cache


@dataclass(frozen=True)
class Graph:
    onnx: bytes
    parameters: int

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # The layers are too small to split, so each core takes whole chunks of rows instead.
        options.intra_op_num_threads = 1
        options.log_severity_level = 3
        return onnxruntime.InferenceSession(self.onnx, options, providers=["CPUExecutionProvider"])

    def __reduce__(self) -> tuple[type, tuple[bytes, int]]:
        return Graph, (self.onnx, self.parameters)

    def logits(self, inputs: Array, chunk_rows: int = CHUNK_ROWS) -> Array:
        session = self._session
        return map_rows(lambda chunk: session.run(None, {"inputs": chunk})[0], np.ascontiguousarray(inputs), chunk_rows)


@dataclass(frozen=True)
class RowNetwork(Scorer):
    """A network that runs across the scaled fields of one record."""

    kind = "network"
    classes: int
    scaler: Scaler
    graph: Graph

    def logits(self, features: Array) -> Array:
        first, group = distinct_rows(features)
        return self.graph.logits(self.scaler.apply(features[first]))[group]

    def probabilities(self, features: Array) -> Array:
        return softmax(self.logits(features))

    def describe(self) -> dict[str, Any]:
        return {"network parameters": self.graph.parameters}
