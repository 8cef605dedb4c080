"""Any recording, as mono samples at the rate that the caller wants."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soundfile
import soxr

from earmark.errors import AudioError

Audio = str | os.PathLike[str] | BinaryIO | tuple[np.ndarray, int]

MEDIA_SUFFIXES = frozenset({".flac", ".mp3", ".ogg", ".opus", ".sph", ".wav"})


@dataclass(frozen=True)
class Part:
    """A channel, counted from 1, and a span in seconds."""

    channel: int | None = None
    start: float = 0.0
    end: float | None = None


WHOLE = Part()


def describe(audio: Audio) -> str:
    """The name of `audio` in messages."""
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else "the audio"


def read_blocks(audio: Audio, rate: int, part: Part = WHOLE) -> Iterator[np.ndarray]:
    """Yield mono float32 samples with full scale 1."""
    try:
        samples, native = audio if isinstance(audio, tuple) else soundfile.read(audio, dtype="float32")
    except soundfile.SoundFileError as error:
        raise AudioError(f"{describe(audio)}: cannot be read as audio. Check the file.") from error
    samples = samples[round(part.start * native) : None if part.end is None else round(part.end * native)]
    if samples.ndim == 2:
        samples = samples[:, part.channel - 1] if part.channel else samples.mean(axis=1)
    samples = samples.astype(np.float32, copy=False)
    yield samples if native == rate else soxr.resample(samples, native, rate)


def read(audio: Audio, rate: int, part: Part = WHOLE) -> np.ndarray:
    """All the samples of `read_blocks` in one array."""
    return np.concatenate(list(read_blocks(audio, rate, part)))
