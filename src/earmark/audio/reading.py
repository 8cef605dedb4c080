"""Any recording, as mono samples at the rate that the caller wants."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain
from numbers import Integral, Real
from typing import BinaryIO

import numpy as np

from earmark.audio.arrays import ArraySound
from earmark.audio.blocks import resample, spooled
from earmark.audio.downmix import Survey
from earmark.audio.files import open_sound
from earmark.audio.sound import BLOCK, MAX_CHANNELS, MAX_RATE, MIN_RATE, Flaw, Sound
from earmark.audio.upload import Upload
from earmark.errors import AudioError, printable, warn

Audio = str | os.PathLike[str] | BinaryIO | tuple[np.ndarray, int]

# For searching folders. A file that is named is told by its content.
MEDIA_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in """3g2 3ga 3gp aac ac3 aif aifc aiff amr ape asf au avi awb bwf caf flac flv m2ts m4a m4b m4v mka mkv
    mov mp2 mp3 mp4 mpeg mpg mts mxf nist oga ogg ogv opus rf64 shn sph spx ts w64 wav wave weba webm wma wmv wv wv1
    wv2""".split()  # noqa: SIM905
)

TELEPHONE_RATE = 8000
MAX_HOURS = 48
LATEST = 1e9  # Seconds. No time in a recording is later.
MAX_SAMPLE = 2.0**32  # Floats on any integer scale pass, and their powers still fit in float32.
KEPT_SAMPLES = 16 * BLOCK  # Channels longer than this in all are not kept in memory while they are surveyed.


class TooLongError(AudioError):
    """A recording is longer than may be read."""


def _is_time(seconds: object) -> bool:
    return isinstance(seconds, Real) and 0 <= float(seconds) < LATEST


@dataclass(frozen=True)
class Part:
    """A channel, counted from 1, and a span in seconds."""

    channel: int | None = None
    start: float = 0.0
    end: float | None = None

    def __post_init__(self) -> None:
        if self.channel is not None and not (isinstance(self.channel, Integral) and self.channel >= 1):
            raise AudioError(f"The channel is {self.channel!r}. Count channels from 1.")
        if not _is_time(self.start):
            raise AudioError(f"The start is {self.start!r}. Give it in seconds from the beginning, 0 or more.")
        if self.end is not None and not (_is_time(self.end) and self.end > self.start):
            raise AudioError(f"The end is {self.end!r}. Give it in seconds, after the start at {self.start:g} s.")


WHOLE = Part()


def describe(audio: Audio) -> str:
    """The name of `audio` in messages."""
    if isinstance(audio, tuple):
        return "<samples>"
    name = audio if isinstance(audio, str | os.PathLike) else getattr(audio, "name", None)
    return printable(os.fsdecode(name)) if isinstance(name, str | os.PathLike) else "<audio>"


def read_blocks(audio: Audio, rate: int, part: Part = WHOLE, *, apart: bool = False) -> Iterator[np.ndarray]:
    """Yield one or more blocks of mono float32 samples at `rate`, with full scale 1. The caller may change them.

    With `apart`, channels that would be mixed come as (frames, channels), weighted so that their sum is the mix.
    """
    name, upload = describe(audio), audio if isinstance(audio, Upload) else None
    opened = nullcontext(ArraySound(audio, name)) if isinstance(audio, tuple) else open_sound(audio, name, part.start)
    with opened as sound:
        _check(sound, part, name)
        span, count = _Span(sound, part, name, upload), 0
        single = part.channel or sound.channels == 1
        blocks = resample((each[:, 0] for each in span), sound.rate, rate) if single else _mix(span, name, rate, apart)
        for block in blocks:
            if len(block):
                count += len(block)
                span.report(count / rate)
                yield block
    flaw = sound.flaw if span.reached_end or sound.flaw is Flaw.DAMAGED else None
    if not count and part.start:
        raise AudioError(f"{name}: holds no sound in the part from {part.start:g} s on. Start earlier.")
    if not count:
        raise AudioError(f"{name}: {f'{flaw.value}, and ' if flaw else ''}holds no samples. Record or copy it again.")
    if flaw:
        warn(f"{name}: {flaw.value}. Using the {count / rate:.1f} s that could be read.")


def read(audio: Audio, rate: int, part: Part = WHOLE) -> np.ndarray:
    """All the samples of `read_blocks` in one array."""
    blocks = list(read_blocks(audio, rate, part))
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def _check(sound: Sound, part: Part, name: str) -> None:
    if not MIN_RATE <= sound.rate <= MAX_RATE:
        raise AudioError(f"{name}: has a rate of {sound.rate} Hz. Use audio at {MIN_RATE} to {MAX_RATE} Hz.")
    if sound.channels > MAX_CHANNELS:
        raise AudioError(f"{name}: has {sound.channels} channels. Use audio with at most {MAX_CHANNELS}.")
    if part.channel and part.channel > sound.channels:
        choices = "1" if sound.channels == 1 else f"1 to {sound.channels}"
        raise AudioError(f"{name}: has no channel {part.channel}. Choose channel {choices}.")
    if sound.may_be_call and sound.rate == TELEPHONE_RATE and not part.channel:
        raise _two_people(name)


def _two_people(name: str) -> AudioError:
    return AudioError(f"{name}: is a telephone call with a person on each channel. Choose --channel 1 or 2.")


class _Span:
    """The checked blocks (frames, channels) of a part of a sound. It can be read more than once."""

    def __init__(self, sound: Sound, part: Part, name: str, upload: Upload | None) -> None:
        self.sound, self._channel, self._name, self._upload = sound, part.channel, name, upload
        self.reached_end = False
        self._first = round(part.start * sound.rate)
        # What lies before the start may have to be decoded too, so in an upload it counts.
        seconds = upload.most_hours * 3600 if upload else part.start + MAX_HOURS * 3600
        self._limit = round(seconds * sound.rate)
        self._stop = self._limit + 1 if part.end is None else round(part.end * sound.rate)
        count = bool(upload) or sound.flaw is Flaw.NO_LENGTH  # FLAC packs days of silence into a few megabytes.
        end = min(self._stop, sound.length(self._limit, count=count)) if upload or self._stop > self._limit else 0
        if end > self._limit:
            raise self._too_long()
        self._seconds = max(end - self._first, 0) / sound.rate
        self.report(0)

    def report(self, seconds: float) -> None:
        if self._upload:
            self._upload.report(seconds, max(seconds, self._seconds))

    def _too_long(self) -> TooLongError:
        if self._upload:
            return TooLongError(
                f"{self._name}: lasts over {self._upload.most_hours:g} hours. "
                "Cut it into parts, or start the service with a higher --max-hours."
            )
        return TooLongError(f"{self._name}: lasts over {MAX_HOURS} hours. Choose a part with --start and --end.")

    def __iter__(self) -> Iterator[np.ndarray]:
        position = self._first
        for block in self.sound.blocks(position):
            block = block[: self._stop - position]
            if self._channel:
                block = np.ascontiguousarray(block[:, self._channel - 1, None])
            position += len(block)
            if position > self._limit:
                raise self._too_long()
            if len(block):
                if not (block.min() >= -MAX_SAMPLE and block.max() <= MAX_SAMPLE):
                    raise AudioError(f"{self._name}: has samples that are NaN, infinite or huge. Export it again.")
                yield block
            if position >= self._stop:
                return
        self.reached_end = True


def _mix(span: _Span, name: str, rate: int, apart: bool) -> Iterator[np.ndarray]:
    """One set of weights serves the whole span, so the mix does not depend on how the recording opens."""
    sound, survey = span.sound, Survey(span.sound.rate, span.sound.channels)

    def surveyed() -> Iterator[np.ndarray]:
        for block in span:
            span.report(0)
            survey.add(block)
            yield block

    def mixed(blocks: Iterable[np.ndarray], weights: np.ndarray) -> Iterator[np.ndarray]:
        mix = ((block * weights).compress(weights != 0, axis=1) if apart else block @ weights for block in blocks)
        return resample(mix, sound.rate, rate)

    rest, kept, size = surveyed(), [], 0
    while size <= KEPT_SAMPLES and (block := next(rest, None)) is not None:
        kept.append(block)
        size += block.size
    if not size:
        return
    # The opening of a long recording nearly always gives the weights of the whole. Then one decoding is enough.
    guess = survey.weights() if size > KEPT_SAMPLES and sound.compressed and not apart else None
    with nullcontext() if guess is None else spooled(mixed(chain(kept, rest), guess)) as guessed:
        if size > KEPT_SAMPLES:
            kept.clear()
        deque(rest, maxlen=0)
        if sound.may_be_call and survey.holds_separate_sounds():
            raise _two_people(name)
        weights = survey.weights()
        right = guess is not None and np.array_equal(guess, weights)
        yield from guessed if guessed and right else mixed(kept or span, weights)
