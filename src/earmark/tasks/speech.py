"""From a recording to the features of its speech, in pieces that the network can take, and in flat memory."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import soxr

from earmark.audio.reading import WHOLE, Audio, Part, describe, read_blocks
from earmark.errors import NoSpeechError
from earmark.extractors import vad
from earmark.frontend.features import FeatureSettings, analyse, finish
from earmark.frontend.level import USUAL_LEVEL, level
from earmark.frontend.quality import measure_quality
from earmark.frontend.wpe import BLOCK_SECONDS, dereverberate_blocks

FRAME_RATE = 100
LEAST_FRAMES = 30
MARGIN_FRAMES = 25
PADDING_BAND = -15.5  # A frame with no band above this log energy is digital silence, not the sound of a room.
WHOLE_FRAMES = 6000  # Up to this much speech is embedded as one. More is cut into pieces, whose vectors are averaged.
PIECE_FRAMES = 2400  # Fills a tape.
SPAN_SECONDS = 120  # A recording is analysed this much at a time.
SILENT = 1e-7  # Under the last bit of 24-bit audio.
USABLE_LEVELS = (0.01, 1.0)


@dataclass(frozen=True, eq=False)
class Span:
    """Every frame of a stretch of a recording."""

    values: np.ndarray  # (T, F) The extractor's features, before `finish`.
    fbank: np.ndarray  # (T, 80) The voice detector's.
    speech: np.ndarray  # (T,) bool


def listening_rate(settings: FeatureSettings) -> int:
    """The rate to read at, so that neither the extractor nor the voice detector loses a band."""
    return max(settings.rate, vad.SETTINGS.rate)


def analyse_span(samples: np.ndarray, rate: int, settings: FeatureSettings, *, detect: bool = True) -> Span:
    """Without `detect`, all but digital silence counts as speech, and a usable level is left as it is."""
    loudness = level(samples, rate)
    if loudness > SILENT and (detect or not USABLE_LEVELS[0] < loudness < USABLE_LEVELS[1]):
        # The floor under the bands makes the features depend on the level.
        samples = samples * np.float32(USUAL_LEVEL / loudness)
    heard = analyse(_resampled(samples, rate, vad.SETTINGS.rate), vad.SETTINGS)
    speech = (heard.log_energy > -5) & (loudness > SILENT)  # One step of 16-bit audio in a frame gives 0.
    if detect:
        speech &= vad.speech_frames(heard.values)
    if _plain(settings) == vad.SETTINGS:
        return Span(heard.values, heard.values, speech)
    values = analyse(_resampled(samples, rate, settings.rate), settings).values
    first = int(not settings.snip_edges)  # Such frames start one step earlier.
    count = min(len(speech), max(len(values) - first, 0))
    return Span(values[first : first + count], heard.values[:count], speech[:count])


class Speech:
    """The speech of one recording. Go through `pieces` once; then the measures hold for the whole of it."""

    def __init__(self, settings: FeatureSettings, *, detect: bool = True) -> None:
        self.settings, self.detect = settings, detect
        self.frames = 0
        self.kept: list[np.ndarray] = []  # In runs, whether each 10 ms of the recording is in the pieces.
        self._quality: Counter[str] = Counter()
        self._digest = hashlib.sha256()

    @property
    def seconds(self) -> float:
        return self.frames / FRAME_RATE

    @property
    def quality(self) -> dict[str, float]:
        return {name: total / self.frames for name, total in self._quality.items()}

    @property
    def clip_hash(self) -> str:
        return self._digest.hexdigest()[:32]

    def pieces(self, audio: Audio, part: Part = WHOLE) -> Iterator[np.ndarray]:
        """Yield finished (T, F) features."""
        rate = listening_rate(self.settings)
        spans = regroup(self._read(audio, rate, part), SPAN_SECONDS * rate, SPAN_SECONDS * rate)
        for values in regroup((self._listen(span, rate) for span in spans), PIECE_FRAMES, WHOLE_FRAMES):
            if self.frames >= LEAST_FRAMES:
                yield finish(values, self.settings)
        if self.frames < LEAST_FRAMES:
            raise too_little_speech(audio, self.seconds, "a voiceprint", self.detect)

    def _read(self, audio: Audio, rate: int, part: Part) -> Iterator[np.ndarray]:
        """Dereverberation hears the channels apart, and they are mixed afterwards."""
        blocks = map(self._hashed, read_blocks(audio, rate, part, apart=self.settings.wpe))
        if not self.settings.wpe:
            return blocks
        columns = (block.reshape(len(block), -1) for block in regroup(blocks, BLOCK_SECONDS * rate, 0))
        return (block.sum(axis=1) for block in dereverberate_blocks(columns, rate))

    def _hashed(self, block: np.ndarray) -> np.ndarray:
        self._digest.update(np.ascontiguousarray(block if block.ndim == 1 else block.sum(axis=1)).data)
        return block

    def _listen(self, samples: np.ndarray, rate: int) -> np.ndarray:
        span = analyse_span(samples, rate, self.settings, detect=self.detect)
        self.kept.append(np.zeros(len(samples) * FRAME_RATE // rate, bool))
        if not (count := int(span.speech.sum())):
            return span.values[:0]
        self.frames += count
        self._quality.update({name: count * value for name, value in measure_quality(span.fbank[span.speech]).items()})
        if not self.detect:
            self.kept[-1][: len(span.values)] = True
            return span.values
        self.kept[-1][: len(span.values)] = kept = _with_margins(span) if self.settings.margins else span.speech
        return span.values[kept]


def too_little_speech(audio: Audio, seconds: float, needed_for: str, detected: bool) -> NoSpeechError:
    found = f"only {seconds:.2f} s of speech" if seconds else "no speech"
    way_out = " If you can hear enough in it, verify, embed and enroll take it with --no-vad." if detected else ""
    return NoSpeechError(
        f"{describe(audio)}: found {found}, but {needed_for} needs {LEAST_FRAMES / FRAME_RATE} s. Use a recording "
        f"with more speech, and check the channel.{way_out}"
    )


def _with_margins(span: Span) -> np.ndarray:
    """The speech and the quiet around it. Networks are trained with their pauses, and do worse without."""
    near = np.convolve(span.speech, np.ones(2 * MARGIN_FRAMES + 1, np.float32))[MARGIN_FRAMES:-MARGIN_FRAMES] > 0
    return span.speech | (near & (span.fbank.max(axis=1) > PADDING_BAND))


def regroup(blocks: Iterable[np.ndarray], size: int, whole: int) -> Iterator[np.ndarray]:
    """Regroup rows: up to `whole` in all stay together, and more come `size` at a time, with a last part no shorter."""
    held: list[np.ndarray] = []
    count, limit = 0, max(whole, 2 * size)
    for block in blocks:
        held.append(block)
        count += len(block)
        if count > limit:
            rows, limit = np.concatenate(held), 2 * size
            while len(rows) > limit:
                yield rows[:size]
                rows = rows[size:]
            held, count = [rows], len(rows)
    if count:
        yield held[0] if len(held) == 1 else np.concatenate(held)


def _resampled(samples: np.ndarray, rate: int, wanted: int) -> np.ndarray:
    return samples if rate == wanted else soxr.resample(samples, rate, wanted)


@cache
def _plain(settings: FeatureSettings) -> FeatureSettings:
    """The settings without what `finish` does."""
    return replace(settings, deltas=0, normalise="none")
