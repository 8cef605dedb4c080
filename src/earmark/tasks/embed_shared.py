"""Make voiceprints for many callers at once, whose clips share tapes."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import numpy as np

from earmark.errors import AudioError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.formats.voiceprint import Voiceprint
from earmark.tasks.embed import Embedder, Job, Progress
from earmark.tasks.speech import PIECE_FRAMES

GATHER_SECONDS = 0.04  # The longest that a free core waits for its share.
RECENT_SECONDS = 0.3  # Callers who were here this recently are expected back.


class SharedEmbedder(Embedder):
    """Each caller reads its clips in its own thread, and each core runs its share of all callers' clips on one tape.

    A tape costs as much again as a second or two of speech, so under load it pays to wait for a full share.
    A lone clip is its own share, and waits for nothing. Shared tapes run on a second copy of the network, so that they
    never queue behind a diarization or the pieces of a long recording.
    """

    def __init__(self, spec: ExtractorSpec, *, workers: int | None = None, float32: bool = False) -> None:
        super().__init__(spec, workers=workers, float32=float32)
        self._waiting: dict[Future[np.ndarray], np.ndarray] = {}
        self._changed = threading.Condition()
        self._short = self._load()
        self._short_cores, self._long_cores = ThreadPoolExecutor(self.workers), ThreadPoolExecutor(self.workers)
        self._in_hand = 0  # The clips that callers have in hand.
        self._peak, self._peak_ends = 0, 0.0

    def embed(
        self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None
    ) -> list[Voiceprint | AudioError]:
        jobs: list[Job] = []
        running: deque[tuple[Job, np.ndarray, Future[np.ndarray]]] = deque()

        def collect(leaving: int) -> None:
            while len(running) > leaving:
                job, piece, vector = running.popleft()
                job.add(piece, vector.result())

        with self._counting(min(len(clips), self.workers)):
            for job, piece in self._pieces((self._start(vad, clip) for clip in clips), jobs, len(clips), progress):
                running.append((job, piece, self._submit(piece)))
                collect(self.workers)  # A long recording must not fill the queue ahead of other callers.
            collect(0)
        return [job.error or self._voiceprint(job) for job in jobs]

    @contextmanager
    def _counting(self, clips: int) -> Iterator[None]:
        with self._changed:
            self._in_hand += clips
            if self._in_hand >= self._peak or time.monotonic() > self._peak_ends:
                self._peak, self._peak_ends = self._in_hand, time.monotonic() + RECENT_SECONDS
        try:
            yield
        finally:
            with self._changed:
                self._in_hand -= clips

    @property
    def _share(self) -> int:
        return -(-self._peak // self.workers)

    def _submit(self, piece: np.ndarray) -> Future[np.ndarray]:
        if len(piece) >= PIECE_FRAMES:
            return self._long_cores.submit(lambda: self.extractor.embed([piece])[0])
        vector: Future[np.ndarray] = Future()
        with self._changed:
            self._waiting[vector] = piece
            self._changed.notify_all()
        self._short_cores.submit(self._run_tape)
        return vector

    def _is_gathered(self) -> bool:
        return not 0 < len(self._waiting) < self._share or sum(map(len, self._waiting.values())) >= PIECE_FRAMES

    def _run_tape(self) -> None:
        with self._changed:
            self._changed.wait_for(self._is_gathered, GATHER_SECONDS)
            if not self._waiting:  # Another tape took this call's piece along.
                return
            choice = list(islice(self._waiting.items(), self._share))
            batch = next(each for each in self._short.batches(choice, 1) if choice[0][0] in dict(each))
            for vector, _ in batch:
                del self._waiting[vector]
            self._changed.notify_all()
        try:
            for (vector, _), row in zip(batch, self._short.embed([piece for _, piece in batch]), strict=True):
                vector.set_result(row)
        except Exception as error:
            for vector, _ in batch:
                vector.set_exception(error)
