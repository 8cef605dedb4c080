"""Make voiceprints for many callers at once, whose clips share tapes."""

import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

import numpy as np

from earmark.errors import AudioError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.formats.voiceprint import Voiceprint
from earmark.tasks.embed import Embedder, Job, Progress

CHOICE = 64  # A tape is filled from this many of the pieces that have waited longest.


class SharedEmbedder(Embedder):
    """Each caller reads its clips in its own thread. A core that comes free takes a tape of whatever is waiting.

    So a lone clip waits for nothing, and tapes get fuller as the load rises.
    """

    def __init__(self, spec: ExtractorSpec, *, workers: int | None = None, float32: bool = False) -> None:
        super().__init__(spec, workers=workers, float32=float32)
        self._waiting: dict[Future[np.ndarray], np.ndarray] = {}
        self._choosing = threading.Lock()
        self._cores = ThreadPoolExecutor(self.workers)

    def embed(
        self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None
    ) -> list[Voiceprint | AudioError]:
        jobs: list[Job] = []
        running: deque[tuple[Job, np.ndarray, Future[np.ndarray]]] = deque()

        def collect(leaving: int) -> None:
            while len(running) > leaving:
                job, piece, vector = running.popleft()
                job.add(piece, vector.result())

        for job, piece in self._pieces((self._start(vad, clip) for clip in clips), jobs, len(clips), progress):
            running.append((job, piece, self._submit(piece)))
            collect(self.workers)  # A long recording must not fill the queue ahead of other callers.
        collect(0)
        return [job.error or self._voiceprint(job) for job in jobs]

    def _submit(self, piece: np.ndarray) -> Future[np.ndarray]:
        vector: Future[np.ndarray] = Future()
        _ = self.extractor  # Loaded here, so that a failure reaches the caller.
        with self._choosing:
            self._waiting[vector] = piece
        self._cores.submit(self._run_tape)
        return vector

    def _run_tape(self) -> None:
        with self._choosing:
            if not self._waiting:  # An earlier tape took this call's piece along.
                return
            choice = list(islice(self._waiting.items(), CHOICE))
            batch = next(each for each in self.extractor.batches(choice, 1) if choice[0][0] in dict(each))
            for vector, _ in batch:
                del self._waiting[vector]
        try:
            for (vector, _), row in zip(batch, self.extractor.embed([piece for _, piece in batch]), strict=True):
                vector.set_result(row)
        except Exception as error:
            for vector, _ in batch:
                vector.set_exception(error)
