"""Run a neural extractor."""

import hashlib
import platform
import queue
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from earmark.errors import ModelError
from earmark.extractors import graph
from earmark.extractors.engine import compiled
from earmark.extractors.rounding import read_tiers
from earmark.extractors.spec import WPE, ExtractorSpec
from earmark.extractors.tape import TAPE_FRAMES, Packer, Tag, lay_out

# A clip is run again in 32 bits if the mean overflow of its frames is above this.
MOST_OVERFLOW = 2e-5


class Extractor:
    """Turns features into vectors. Any number of threads may call it, and `streams` of them run at once.

    How much of the network runs in 8 bits depends on the clip alone, and so does its vector, to rounding.
    """

    def __init__(self, spec: ExtractorSpec, *, streams: int = 1, float32: bool = False) -> None:
        self._id, self._parts, self._streams = spec.id.removesuffix(WPE), spec.parts(), streams
        int8 = not float32 and platform.machine().lower() in ("x86_64", "amd64")  # It was measured only there.
        self._tiers = read_tiers(self._parts.rounding) if int8 and self._parts.rounding else []
        self._requests: dict[tuple[int | None, bool], queue.LifoQueue[Any]] = {}
        self._models: list[Any] = []  # Their requests need them alive.
        self._loading = {tier: threading.Lock() for tier in (None, *self._tiers)}

    def batches(
        self, clips: Iterable[tuple[Tag, np.ndarray]], streams: int | None = None
    ) -> Iterator[list[tuple[Tag, np.ndarray]]]:
        """Group tagged features into the batches that `embed` runs fastest on `streams` cores, by default all."""
        if (layout := self._parts.layout) is None:
            yield from ([clip] for clip in clips)
            return
        packers = {tier: Packer[tuple[Tag, np.ndarray]](layout) for tier in self._loading}
        for clip in clips:
            yield from packers[self._tier(clip[1])].add(clip, len(clip[1]))
        for packer in packers.values():
            yield from packer.finish(streams or self._streams)

    def embed(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        """Map N clips of (T, F) features to (N, D)."""
        if self._parts.layout is None:
            return np.array([self._run(None, [clip[None]])[0].ravel() for clip in clips])
        inputs = lay_out(clips, self._parts.layout, fill=True)
        vectors, *overflows = self._run(self._tier(min(clips, key=len)), inputs)
        if overflows:
            overflow = inputs["clips"][: len(clips)] @ overflows[0].ravel()
            if again := np.flatnonzero(overflow > MOST_OVERFLOW).tolist():
                exact = self._run(None, lay_out([clips[row] for row in again], self._parts.layout))[0]
                vectors[again] = exact[: len(again)]
        return vectors[: len(clips)]

    def _tier(self, clip: np.ndarray) -> int | None:
        return max((tier for tier in self._tiers if tier <= len(clip)), default=None)

    def _run(self, tier: int | None, inputs: dict[str, np.ndarray] | list[np.ndarray]) -> list[np.ndarray]:
        shapes = None
        if isinstance(inputs, dict) and inputs["mask"].shape[2] == TAPE_FRAMES:
            shapes = {name: array.shape for name, array in inputs.items()} | {"clips": (-1, inputs["clips"].shape[1])}
        try:
            request = (idle := self._load(tier, shapes)).get()
            try:
                request.start_async(inputs, share_inputs=True)  # On whichever stream is free.
                request.wait()
                return [tensor.data.copy() for tensor in request.output_tensors]
            finally:
                idle.put(request)
        except (RuntimeError, KeyError, ValueError) as error:
            if "bad_alloc" in str(error) or "Failed to allocate" in str(error):
                raise MemoryError from error
            cause = str(error).strip().rpartition("\n")[2][:200]
            raise ModelError(f"The extractor {self._id} cannot be run ({cause}). Get the model again.") from error

    def _load(self, tier: int | None, shapes: dict[str, tuple[int, ...]] | None) -> queue.LifoQueue[Any]:
        """A graph of fixed `shapes` is up to a third faster, so full tapes have one. Only its rows are free."""
        with self._loading[tier]:
            if (which := (tier, bool(shapes))) not in self._requests:
                key = hashlib.sha256(f"{self._id} {tier} {shapes} ".encode() + self._parts.graph)
                key.update(Path(graph.__file__).read_bytes())  # So that no cached graph hides a change there.
                key.update(self._parts.rounding or b"")
                model = compiled(lambda: graph.build(self._parts, tier, shapes), key.digest(), self._streams)
                self._models.append(model)
                self._requests[which] = queue.LifoQueue()
                for _ in range(self._streams):
                    self._requests[which].put(model.create_infer_request())
        return self._requests[which]
