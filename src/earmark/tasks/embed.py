"""Make voiceprints of many recordings, with every core busy."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from earmark.errors import AudioError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.tasks.clips import usable
from earmark.tasks.shards import Progress, in_shards
from earmark.tasks.speech import Speech
from earmark.tasks.workers import chosen_workers, threads, usual_workers

if TYPE_CHECKING:
    from earmark.extractors.ivector import IvectorExtractor
    from earmark.extractors.windows import WindowExtractor


@dataclass(frozen=True, eq=False)
class Embedded:
    """The outcome of a batch, which goes on past bad files."""

    voiceprints: Voiceprints
    failures: dict[str, AudioError]  # By id.


@dataclass(eq=False)
class Job:
    """One clip on its way to a voiceprint."""

    name: str
    speech: Speech
    pieces: Iterator[np.ndarray] = field(default_factory=lambda: iter(()))
    total: np.ndarray | float = 0.0  # Of each piece's vector times its frames.
    frames: int = 0
    error: AudioError | None = None

    def add(self, piece: np.ndarray, vector: np.ndarray) -> None:
        self.total += len(piece) * vector.astype(np.float64)
        self.frames += len(piece)


class Embedder:
    """One extractor, loaded when it is first needed. Any number of threads may use it.

    Batches of files go to `cluster`, the address of a Dask scheduler, if there is one.
    """

    def __init__(
        self, spec: ExtractorSpec, *, workers: int | None = None, float32: bool = False, cluster: str | None = None
    ) -> None:
        self.spec, self.workers, self._float32 = spec, chosen_workers(workers), float32
        self._extractor: WindowExtractor | IvectorExtractor | None = None
        self._loading = threading.Lock()
        self.cluster = cluster

    def __getstate__(self) -> dict[str, object]:
        """A cluster's worker gets one that loads the extractor anew, and runs on that worker's own cores."""
        return vars(self) | {"_extractor": None, "_loading": None, "cluster": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, workers=usual_workers(), _loading=threading.Lock())

    @property
    def extractor(self) -> "WindowExtractor | IvectorExtractor":
        with self._loading:
            if self._extractor is None:
                self._extractor = self._load()
        return self._extractor

    def _load(self) -> "WindowExtractor | IvectorExtractor":
        if self.spec.kind == "ivector":
            from earmark.extractors.ivector import IvectorExtractor

            return IvectorExtractor(self.spec)
        from earmark.extractors.windows import WindowExtractor

        return WindowExtractor(self.spec, streams=self.workers, float32=self._float32)

    def embed_clips(
        self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None, shards: Path | None = None
    ) -> Embedded:
        """A large job keeps what it has done in the folder `shards`, and resumes from there."""
        how = self.spec.id, self._float32, vad
        made = in_shards(partial(self.embed, vad=vad), clips, self.cluster, progress, shards, how)
        results = dict(zip((clip.id for clip in clips), made, strict=True))
        good = {name: result for name, result in results.items() if isinstance(result, Voiceprint)}
        bad = {name: result for name, result in results.items() if isinstance(result, AudioError)}
        return Embedded(Voiceprints.stack(good, good.values()), bad)

    def embed_all(self, clips: Sequence[Clip], *, vad: bool = True) -> list[Voiceprint]:
        """A voiceprint for each clip. A bad clip is an error."""
        return [usable(result) for result in self.embed(clips, vad=vad)]

    def embed(
        self, clips: Sequence[Clip], *, vad: bool = True, progress: Progress | None = None
    ) -> list[Voiceprint | AudioError]:
        """A voiceprint for each clip, or the reason why there is none."""
        jobs: list[Job] = []
        with threads(self.workers) as spread:
            started = spread(partial(self._start, vad), clips, 8 * self.workers)
            waiting = self._pieces(started, jobs, len(clips), progress)
            if first := list(islice(waiting, 1)):  # A bad file is refused without waiting for the network.
                for batch, vectors in spread(
                    self._run, self.extractor.batches(chain(first, waiting)), 2 * self.workers
                ):
                    for (job, piece), vector in zip(batch, vectors, strict=True):
                        job.add(piece, vector)
        return [job.error or self._voiceprint(job) for job in jobs]

    def _pieces(
        self, started: Iterator[Job], jobs: list[Job], count: int, progress: Progress | None
    ) -> Iterator[tuple[Job, np.ndarray]]:
        """Yield the pieces of `count` jobs, and add each job to `jobs`."""
        for job in started:
            jobs.append(job)
            try:
                yield from ((job, piece) for piece in job.pieces)
            except AudioError as error:
                job.error = error
            if progress:
                progress(len(jobs), count)

    def _start(self, vad: bool, clip: Clip) -> Job:
        """Do all the reading of a usual clip, and the start of a long one, whose rest is read as tapes take it."""
        job = Job(clip.id, Speech(self.spec.features, detect=vad))
        pieces = _pieces(job.speech, clip)
        try:
            job.pieces = chain(list(islice(pieces, 2)), pieces)
        except AudioError as error:
            job.error = error.with_traceback(None)  # Its frames hold the samples.
        return job

    def _run(self, batch: list[tuple[Job, np.ndarray]]) -> tuple[list[tuple[Job, np.ndarray]], np.ndarray]:
        return batch, self.extractor.embed([piece for _, piece in batch])

    def _voiceprint(self, job: Job) -> Voiceprint | AudioError:
        vector = np.asarray(job.total / job.frames, np.float32)
        if not (np.isfinite(vector).all() and vector.any()):
            return AudioError(f"{job.name}: the model gave no usable vector. Use a longer recording, or another model.")
        return Voiceprint(vector, self.spec.id, job.speech.seconds, job.speech.quality, job.speech.clip_hash)


def _pieces(speech: Speech, clip: Clip) -> Iterator[np.ndarray]:
    with clip.open() as audio:
        yield from speech.pieces(audio, clip.part)
