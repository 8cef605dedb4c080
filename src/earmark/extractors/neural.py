"""Run a neural extractor."""

import hashlib
import platform
import queue
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from earmark.errors import ModelError
from earmark.extractors import graph, tape
from earmark.extractors.engine import compiled
from earmark.extractors.spec import ExtractorSpec


class Extractor:
    """Turns features into vectors. Any number of threads may call it, and `streams` of them run at once."""

    def __init__(self, spec: ExtractorSpec, *, streams: int = 1, float32: bool = False) -> None:
        parts = spec.parts()
        # The 8-bit path was measured on x86 only.
        int8 = not float32 and platform.machine().lower() in ("x86_64", "amd64")
        key = hashlib.sha256(f"{graph.VERSION} {spec.id} ".encode() + parts.graph)
        key.update(parts.rounding if int8 and parts.rounding else b"")
        self.layout = parts.layout
        self.streams = streams
        try:
            model = compiled(lambda: graph.build(parts, int8=int8), key.digest(), streams)
        except (RuntimeError, KeyError, ValueError) as error:
            raise _cannot_run(spec.id, error) from error
        self._id = spec.id
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        for _ in range(streams):
            self._idle.put(model.create_infer_request())

    def batches(self, clips: Iterable[tuple[tape.Tag, np.ndarray]]) -> Iterator[list[tuple[tape.Tag, np.ndarray]]]:
        """Group tagged features into the batches that `embed` runs fastest."""
        return tape.pack(clips, self.layout, self.streams) if self.layout else ([clip] for clip in clips)

    def embed(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Map N clips of (T, F) features to (N, D)."""
        if self.layout:
            return self._run(tape.lay_out(clips, self.layout))[: len(clips)]
        return np.array([self._run([clip[None]]).ravel() for clip in clips])

    def _run(self, inputs: object) -> np.ndarray:
        request = self._idle.get()
        try:
            request.start_async(inputs, share_inputs=True)  # On whichever stream is free.
            request.wait()
            return request.output_tensors[-1].data.copy()
        except RuntimeError as error:
            raise _cannot_run(self._id, error) from error
        finally:
            self._idle.put(request)


def _cannot_run(extractor: str, error: Exception) -> ModelError:
    cause = str(error).strip().rpartition("\n")[2][:200]
    return ModelError(f"The extractor {extractor} cannot be run ({cause}). Export or download the model again.")
