"""From recordings to a vector for every quarter second of their speech, with every core busy and in flat memory."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from earmark.audio.reading import read_blocks
from earmark.backend.arrays import unit_length
from earmark.errors import AudioError, EarmarkError
from earmark.extractors import vad
from earmark.formats.clip import Clip
from earmark.frontend.features import FeatureSettings, finish
from earmark.frontend.quality import VOICE
from earmark.frontend.wpe import dereverberate
from earmark.tasks.embed import Embedder, Progress
from earmark.tasks.speech import FRAME_RATE, analyse_span, listening_rate, regroup
from earmark.tasks.workers import threads

STEP_FRAMES = 25
WINDOW_FRAMES = 76  # Pooled around each step.
PASS_FRAMES = 300  # The network hears at least this much at once, and under twice as much. More lets voices blend.
FEWEST_FRAMES = 10  # Less speech than this between two pauses is dropped.
SPAN_SECONDS = 40  # Analysed at a time.
ROUND_SPANS = 10  # So many share tapes. Two recordings never do, so neither changes the other's result.
SPOOL_BYTES = 1 << 24


class Samples:
    """A recording's samples, set aside so that parts can be embedded later. Long ones go to an unnamed file."""

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._file = tempfile.SpooledTemporaryFile(SPOOL_BYTES)  # noqa: SIM115 (closed with this object)

    def __del__(self) -> None:
        self._file.close()

    def __getstate__(self) -> tuple[int, bytes]:
        """For the way back from a cluster's worker."""
        self._file.seek(0)
        return self.rate, self._file.read()

    def __setstate__(self, state: tuple[int, bytes]) -> None:
        Samples.__init__(self, state[0])
        self.add(np.frombuffer(state[1], np.float32))

    def add(self, samples: np.ndarray) -> None:
        try:
            self._file.write(samples.tobytes())
        except OSError as error:
            raise EarmarkError(
                f"{tempfile.gettempdir()}: has no room for audio. Set TMPDIR to a larger place."
            ) from error

    def take(self, spans: np.ndarray) -> tuple[np.ndarray, int]:
        """Join the (N, 2) spans of frames."""
        size, parts = 4 * self.rate // FRAME_RATE, []
        for first, end in spans.tolist():
            self._file.seek(first * size)
            parts.append(self._file.read((end - first) * size))
        return np.frombuffer(b"".join(parts), np.float32), self.rate


@dataclass(frozen=True, eq=False)
class Steps:
    """The speech of one recording, cut into N steps."""

    spans: np.ndarray  # (N, 2) The first and the end frame of each.
    vectors: np.ndarray  # (N, D), of unit length.
    loudness: np.ndarray  # (T,) The log energy of every frame, speech or not.
    seconds: float  # Of the recording.
    samples: Samples

    @property
    def starts(self) -> np.ndarray:
        """The first step after each pause."""
        return np.flatnonzero(self.spans[:, 0] > np.append(-1, self.spans[:-1, 1]))

    def widened(self, frames: int) -> np.ndarray:
        """The spans, each with up to `frames` of any pause beside it, and at most half of that pause."""
        gaps = self.spans[1:, 0] - self.spans[:-1, 1]
        room = np.minimum([self.spans[0, 0], *gaps // 2, len(self.loudness) - self.spans[-1, 1]], frames)
        return self.spans + np.column_stack([-room[:-1], room[1:]])


@dataclass(frozen=True, eq=False)
class _End:
    seconds: float
    samples: Samples
    error: AudioError | None


@dataclass(eq=False)
class _Pass:
    """Some steps, which the network hears together."""

    windows: np.ndarray  # (W, 2) Each step's frames, from the start of the pass.
    vectors: np.ndarray | None = None  # (W, D), once it has run.


_Batch = list[tuple[_Pass, np.ndarray]]  # Each with its features.


@dataclass(frozen=True, eq=False)
class _Heard:
    """One span."""

    spans: np.ndarray
    loudness: np.ndarray
    passes: list[_Pass]


_Round = tuple[list[_Heard], _End | None]


def listen(
    embedder: Embedder, clips: Sequence[Clip], *, progress: Progress | None = None
) -> Iterator[Steps | AudioError]:
    """Yield each clip's steps, or its error.

    `progress` gets the clips done and their number or, for a single clip of unknown length, the seconds done and 0.
    """
    rate = listening_rate(embedder.spec.features)
    heard: list[_Heard] = []
    done = 0
    with threads(embedder.workers) as spread:
        prepared = spread(partial(_hear, embedder.spec.features, rate), _read(clips, rate), 2 * embedder.workers)
        for more, end in spread(partial(_run, embedder), _on_tapes(embedder, prepared), 4 * embedder.workers):
            heard += more
            if end:
                steps, heard = end.error or _join(heard, end), []
                done += 1
                yield steps
            if progress:
                progress(*((done, len(clips)) if len(clips) > 1 else (len(heard) * SPAN_SECONDS, 0)))


def _read(clips: Sequence[Clip], rate: int) -> Iterator[np.ndarray | _End]:
    for clip in clips:
        count, samples, failure = 0, Samples(rate), None
        try:
            with clip.open() as audio:
                for span in regroup(read_blocks(audio, rate, clip.part), SPAN_SECONDS * rate, 0):
                    count += len(span)
                    samples.add(span)
                    yield span
        except AudioError as error:
            failure = error.with_traceback(None)
        yield _End(count / rate, samples, failure)


def _on_tapes(embedder: Embedder, prepared: Iterator[tuple[_Heard, _Batch] | _End]) -> Iterator[_Batch | _Round]:
    """Yield batches for the network, and after them the spans that they complete."""
    heard, passes = list[_Heard](), _Batch()
    for each in prepared:
        if not isinstance(each, _End):
            heard.append(each[0])
            passes += each[1]
        if isinstance(each, _End) or len(heard) == ROUND_SPANS:
            yield from embedder.extractor.batches(passes, 1) if passes else ()
            yield heard, each if isinstance(each, _End) else None
            heard, passes = [], []


def _run(embedder: Embedder, batch: _Batch | _Round) -> _Round:
    if not isinstance(batch, list):
        return batch
    made = embedder.extractor.embed_windows([features for _, features in batch], [one.windows for one, _ in batch])
    for (one, _), vectors in zip(batch, made, strict=True):
        one.vectors = unit_length(np.nan_to_num(vectors))
    return [], None


def _hear(settings: FeatureSettings, rate: int, samples: np.ndarray | _End) -> tuple[_Heard, _Batch] | _End:
    if isinstance(samples, _End):
        return samples
    span = analyse_span(dereverberate(samples, rate) if settings.wpe else samples, rate, settings)
    # A span's last frames would reach into the next span, so they are missing. They are like the one before.
    frames = np.minimum(np.arange(len(samples) * FRAME_RATE // rate), len(span.speech) - 1)[: len(span.speech) * 3]
    loudness = span.fbank[:, VOICE].mean(axis=1)[frames]
    stretches = np.array([run for run in vad.runs(span.speech[frames]) if run[1] - run[0] >= FEWEST_FRAMES])
    if not len(stretches):
        return _Heard(np.empty((0, 2), int), loudness, []), []
    cuts = [_split(first, end, round((end - first) / STEP_FRAMES)) for first, end in stretches]
    spans = np.concatenate(cuts)
    # From here on frames count along the speech alone.
    values = span.values[frames[np.concatenate([np.arange(*stretch) for stretch in stretches])]]
    edges = np.cumsum([0, *np.diff(spans).ravel()])
    firsts = np.cumsum([0, *map(len, cuts)])
    limits = np.repeat(edges[np.column_stack([firsts[:-1], firsts[1:]])], np.diff(firsts), axis=0)
    middles = (edges[:-1] + edges[1:])[:, None] // 2
    windows = np.clip(middles + np.array([-1, 1]) * WINDOW_FRAMES // 2, limits[:, :1], limits[:, 1:])
    passes = [
        (_Pass(windows[a:b].clip(edges[a], edges[b]) - edges[a]), finish(values[edges[a] : edges[b]], settings))
        for a, b in _passes(edges, firsts)
    ]
    return _Heard(spans, loudness, [one for one, _ in passes]), passes


def _passes(edges: np.ndarray, firsts: np.ndarray) -> Iterator[tuple[int, int]]:
    """Runs of steps for the network. They end at pauses where they can, since that is where speakers change."""
    start = 0
    for end in firsts[1:].tolist():
        frames, rest = edges[end] - edges[start], edges[-1] - edges[end]
        if not rest or min(frames, rest) >= PASS_FRAMES:
            yield from _split(start, end, frames // (PASS_FRAMES + STEP_FRAMES))
            start = end


def _split(first: int, end: int, count: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(first, end, max(count, 1) + 1).astype(int).tolist()))


def _join(heard: Sequence[_Heard], end: _End) -> Steps:
    offsets = np.cumsum([0, *(len(each.loudness) for each in heard)])
    spans = np.concatenate([each.spans + offset for each, offset in zip(heard, offsets, strict=False)])
    rows = [one.vectors for each in heard for one in each.passes if one.vectors is not None]
    vectors = np.concatenate(rows or [np.empty((0, 1), np.float32)])
    return Steps(spans, vectors, np.concatenate([each.loudness for each in heard]), end.seconds, end.samples)
