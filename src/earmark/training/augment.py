"""Seeded waveform augmentation: speed, rooms, added sounds, equalisation, clipping and codecs.

Samples are float32 of shape (N,). Everything but `change_speed` keeps their length and timing.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from scipy import fft

from earmark.audio.files import open_sound
from earmark.audio.reading import Part, describe, read
from earmark.errors import AudioError, EarmarkError
from earmark.formats.inputs import find_clips
from earmark.training import sounds
from earmark.training.codecs import CODECS, TELEPHONE_CODECS, WIDEBAND_CODECS, resample, transcode

Source = Callable[[np.random.Generator], np.ndarray]  # Draws a sound of any length. Callers never write to it.
SYNTHETIC_SECONDS = 4
SYNTHETIC_SOUNDS = 200  # Of each kind. They are made once and kept, since making one costs more than a whole chain.
BABBLERS = 128
PIECE_SECONDS = 6  # Long recordings are read in pieces, and only `PIECES_KEPT` of them stay in memory (150 MB).
PIECES_KEPT = 400
ROOM_SECONDS = 1.0
STEPS = ("reverb", "noise", "music", "babble", "equalise", "clip", "telephone", "narrowband", "codec")


def power(samples: np.ndarray) -> float:
    return float(np.mean(np.square(samples))) + 1e-20


def match_power(samples: np.ndarray, target: float) -> np.ndarray:
    return samples * np.float32(np.sqrt(target / power(samples)))


def loop(rng: np.random.Generator, sound: np.ndarray, size: int) -> np.ndarray:
    """`size` samples of `sound` from a random start, repeated if it is too short."""
    start = rng.integers(len(sound) - size + 1 if len(sound) >= size else len(sound))
    return np.resize(sound, start + size)[start:] if len(sound) < size else sound[start : start + size]


def add(samples: np.ndarray, sound: np.ndarray, snr: float) -> np.ndarray:
    """Add `sound`, of the same length, `snr` decibels below `samples`."""
    return samples + match_power(sound, power(samples) * 10 ** (-snr / 10))


def reverberate(samples: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Play `samples` in a room. The direct sound keeps its time, and the result keeps the power."""
    peak = int(np.abs(response).argmax())
    response = response[: peak + len(samples)]
    length = fft.next_fast_len(len(samples) + len(response), real=True)
    wet = fft.irfft(fft.rfft(samples, length) * fft.rfft(response, length), length)
    return match_power(wet[peak : peak + len(samples)], power(samples))


def equalise(samples: np.ndarray, rate: int, hertz: Sequence[float], decibels: Sequence[float]) -> np.ndarray:
    """Apply, with no delay, the gain curve that joins these points. The result keeps the power."""
    length = fft.next_fast_len(len(samples) + rate // 20, real=True)  # The padding keeps the ends from wrapping.
    curve = np.interp(fft.rfftfreq(length, 1 / rate), hertz, decibels).astype(np.float32)
    shaped = fft.irfft(fft.rfft(samples, length) * np.exp(curve * np.float32(np.log(10) / 20)), length)
    return match_power(shaped[: len(samples)], power(samples))


def random_microphone(rng: np.random.Generator, samples: np.ndarray, rate: int, decibels: float) -> np.ndarray:
    """Equalise by a curve with bumps and a tilt of about `decibels`, and often a weak bass or treble."""
    hertz = np.geomspace(50, rate / 2, 24)
    curve = decibels * (sounds.wander(rng, 24, int(rng.integers(2, 14))) + rng.normal() * np.linspace(-1, 1, 24))
    if rng.random() < 0.3:
        curve -= 10 * np.log10(1 + (sounds.log_uniform(rng, 60, 400) / hertz) ** 4)
    if rng.random() < 0.2:
        curve -= 10 * np.log10(1 + (hertz / sounds.log_uniform(rng, 3000, 8000)) ** 8)
    return equalise(samples, rate, list(hertz), list(curve))


def narrowband(samples: np.ndarray, rate: int) -> np.ndarray:
    """What is left after storage at 8 kHz."""
    return resample(resample(np.pad(samples, (0, 8)), rate, 8000), 8000, rate)[: len(samples)]


def telephone(samples: np.ndarray, rate: int, codec: str = "gsm", low: float = 300, high: float = 3400) -> np.ndarray:
    """A call: the band from `low` to `high` hertz, through one of `TELEPHONE_CODECS`."""
    hertz, decibels = [low / 4, low / 2, low, low * 1.3, high * 0.95, high, high * 1.2], [-48, -24, -3, 0, 0, -3, -40]
    return transcode(equalise(samples, rate, hertz, decibels), rate, codec)


def clip(samples: np.ndarray, share: float) -> np.ndarray:
    """Flatten what exceeds this share of the peak, as an overloaded input does."""
    limit = share * np.abs(samples).max()
    return samples.clip(-limit, limit)


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Play `factor` times as fast, and so that much higher. The length is divided by `factor`."""
    return resample(samples, 16000 * factor, 16000)


@lru_cache(maxsize=3 * SYNTHETIC_SOUNDS)
def _synthesise(kind: str, seed: int, rate: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    if kind == "rooms":
        return sounds.room(rng, rate)
    return (sounds.noise if kind == "noises" else sounds.music)(rng, SYNTHETIC_SECONDS * rate, rate)


def _draw_synthetic(kind: str, rate: int, rng: np.random.Generator) -> np.ndarray:
    return _synthesise(kind, int(rng.integers(SYNTHETIC_SOUNDS)), rate)


def find_recordings(folder: str | os.PathLike[str]) -> list[Path]:
    if not (path := Path(folder).expanduser()).exists():
        raise EarmarkError(f"{folder}: no such folder of recordings. Check the path.")
    return [Path(str(clip.audio)) for clip in find_clips(path)]


@lru_cache(maxsize=100_000)
def _piece_count(path: Path) -> int:
    with open_sound(path, describe(path)) as sound:
        return max(1, (sound.frames or 0) // (sound.rate * PIECE_SECONDS))


@lru_cache(maxsize=PIECES_KEPT)
def _piece(path: Path, index: int, rate: int) -> np.ndarray:
    try:
        return read(path, rate, Part(1, index * PIECE_SECONDS, (index + 1) * PIECE_SECONDS))
    except AudioError:
        if not index:
            raise
        return _piece(path, 0, rate)  # A file that is shorter than its header says must not end a long run.


def _draw_piece(paths: Sequence[Path], rate: int, rng: np.random.Generator) -> np.ndarray:
    path = paths[int(rng.integers(len(paths)))]
    return _piece(path, int(rng.integers(_piece_count(path))), rate)


def _draw_room(paths: Sequence[Path], rate: int, rng: np.random.Generator) -> np.ndarray:
    response = _piece(path := paths[int(rng.integers(len(paths)))], 0, rate)
    if not response.any():
        raise AudioError(f"{path}: is silent, so it is not a room response. Take it out of the folder.")
    peak = int(np.abs(response).argmax())
    return response[max(0, peak - rate // 20) : peak + int(ROOM_SECONDS * rate)]


@dataclass(frozen=True)
class AugmentSettings:
    """The chance of each step, and its strength. Steps in one group exclude each other, so they sum to 1 at most."""

    reverb: float = 0.4
    # One added sound.
    noise: float = 0.3
    music: float = 0.1
    babble: float = 0.15
    equalise: float = 0.6
    clip: float = 0.05
    # One channel.
    telephone: float = 0.15
    narrowband: float = 0.05
    codec: float = 0.05

    noise_snr: tuple[float, float] = (0, 18)  # Decibels, drawn evenly from this range.
    music_snr: tuple[float, float] = (5, 18)
    babble_snr: tuple[float, float] = (6, 18)  # Of all three to seven voices together.
    equalise_decibels: float = 4
    speeds: tuple[float, ...] = (1.0,)  # Another speed changes the length, and makes the voice another person's.
    telephone_codecs: tuple[str, ...] = ("gsm", *TELEPHONE_CODECS)
    codecs: tuple[str, ...] = tuple(WIDEBAND_CODECS)
    # Folders of recordings. Without one, that kind of sound is synthesised.
    room_folder: str | None = None
    noise_folder: str | None = None
    music_folder: str | None = None
    babble_folder: str | None = None  # Without one, babble is made of the training speech.

    def __post_init__(self) -> None:
        chances = {name: getattr(self, name) for name in STEPS}
        chances["noise + music + babble"] = self.noise + self.music + self.babble
        chances["telephone + narrowband + codec"] = self.telephone + self.narrowband + self.codec
        for name, chance in chances.items():
            if not 0 <= chance <= 1 + 1e-9:
                raise EarmarkError(f"Augmentation: {name} is {chance:g}, but it is a chance. Keep it from 0 to 1.")
        for name in ("noise_snr", "music_snr", "babble_snr"):
            if len(snr := getattr(self, name)) != 2 or not -100 <= snr[0] <= snr[1] <= 100:
                raise EarmarkError(f"Augmentation: {name} is {list(snr)}. Give [lowest, highest] in decibels.")
        for name in ("telephone_codecs", "codecs"):
            if not (names := getattr(self, name)) or not set(names) <= set(CODECS):
                raise EarmarkError(f"Augmentation: {name} is {list(names)}. Choose from {', '.join(CODECS)}.")
        if not self.speeds or not all(0.5 <= speed <= 2 for speed in self.speeds):
            raise EarmarkError(f"Augmentation: speeds is {list(self.speeds)}. Give factors from 0.5 to 2.")


class Augmenter:
    """Draws a random chain for each clip. The same generator state gives the same result, in any process.

    Babble comes from `voices`: speech files, or a function that draws a clip. Without any, noise takes its place.
    """

    def __init__(
        self, settings: AugmentSettings, rate: int = 16000, voices: Sequence[str | os.PathLike[str]] | Source = ()
    ) -> None:
        self.settings, self.rate = settings, rate
        self.rooms = self._source("rooms", settings.room_folder)
        self.noises = self._source("noises", settings.noise_folder)
        self.music = self._source("music", settings.music_folder)
        voices = find_recordings(settings.babble_folder) if settings.babble_folder else voices
        self.voices: Source | None = voices if callable(voices) else None
        if not callable(voices) and len(voices):
            # Few enough to stay in memory, since babble draws up to seven at a time.
            self.voices = partial(_draw_piece, [Path(v) for v in voices[:: -(-len(voices) // BABBLERS)]], rate)

    def _source(self, kind: str, folder: str | None) -> Source:
        if folder is None:
            return partial(_draw_synthetic, kind, self.rate)
        return partial(_draw_room if kind == "rooms" else _draw_piece, find_recordings(folder), self.rate)

    def __call__(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return a changed copy of `samples`, at their power unless that would pass full scale."""
        settings = self.settings
        if not len(samples):
            return samples
        changed = change_speed(np.asarray(samples, np.float32), float(rng.choice(settings.speeds)))
        if rng.random() < settings.reverb:
            changed = reverberate(changed, self.rooms(rng))
        changed = self.record(self.add_sound(changed, rng), rng)
        changed = match_power(changed, power(samples))
        return changed / max(np.float32(1), np.abs(changed).max())

    def add_sound(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Perhaps add noise, music or babble."""
        settings, size = self.settings, len(samples)
        kind = _one_of(rng, noise=settings.noise, music=settings.music, babble=settings.babble)
        if kind == "babble" and self.voices:
            crowd = [match_power(loop(rng, self.voices(rng), size), 1) for _ in range(rng.integers(3, 8))]
            return add(samples, np.sum(crowd, axis=0), rng.uniform(*settings.babble_snr))
        if kind == "music":
            return add(samples, loop(rng, self.music(rng), size), rng.uniform(*settings.music_snr))
        if kind:
            # A new noise every few seconds, so that a long clip does not hear one noise over and over.
            piece = min(size, SYNTHETIC_SECONDS * self.rate)
            noises = [match_power(loop(rng, self.noises(rng), piece), 1) for _ in range(0, size, piece)]
            return add(samples, np.concatenate(noises)[:size], rng.uniform(*settings.noise_snr))
        return samples

    def record(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Perhaps pass through a random microphone, an overloaded input and a channel."""
        settings, rate = self.settings, self.rate
        if rng.random() < settings.equalise:
            samples = random_microphone(rng, samples, rate, settings.equalise_decibels)
        if rng.random() < settings.clip:
            samples = clip(samples, rng.uniform(0.1, 0.7))
        channel = _one_of(rng, telephone=settings.telephone, narrowband=settings.narrowband, codec=settings.codec)
        if channel == "telephone":
            codec = rng.choice(settings.telephone_codecs)
            return telephone(samples, rate, codec, rng.uniform(100, 400), rng.uniform(3200, 3800))
        if channel == "codec":
            return transcode(samples, rate, rng.choice(settings.codecs))
        return narrowband(samples, rate) if channel else samples


def _one_of(rng: np.random.Generator, **chances: float) -> str | None:
    return [*chances, None][np.searchsorted(np.cumsum(list(chances.values())), rng.random(), "right")]
