"""Run a closed-set network, which gives each window of speech a logit for each speaker."""

import hashlib
import io
import math

import numpy as np

from earmark.backend.arrays import spans
from earmark.extractors.engine import compiled, core
from earmark.frontend.windows import Windows

BATCH_VALUES = 2**15  # Of input in one run of the graph. Its activations then stay in the cache.


class Classifier:
    """Any number of threads may call it, and `streams` of them run at once."""

    def __init__(self, graph: bytes, windows: Windows, streams: int = 1) -> None:
        self._windows, self._batch = windows, max(1, BATCH_VALUES // math.prod(windows.shape))
        self._model = compiled(lambda: core().read_model(io.BytesIO(graph)), hashlib.sha256(graph).digest(), streams)

    @property
    def shapes(self) -> tuple[tuple[int, ...], ...]:
        """Of one window, and of its logits."""
        ports = self._model.input(), self._model.output()
        return tuple(tuple(port.get_partial_shape().get_min_shape())[1:] for port in ports)

    def logits(self, rows: np.ndarray) -> np.ndarray:
        """The mean over the windows of `rows`. It ranks speakers as the sum of their log posteriors does."""
        request, starts = self._model.create_infer_request(), self._windows.starts(len(rows))
        batches = (starts[span] for span in spans(len(starts), self._batch))
        sums = [request.infer([self._windows.cut(rows, batch)])[0].sum(axis=0) for batch in batches]
        return np.array(sums, np.float64).sum(axis=0) / len(starts)
