"""Seeded waveform augmentation: speed, rooms, added sounds, equalisation, clipping and codecs.

Samples are float32 of shape (N,). Everything but `excerpt`, `loop` and `change_speed` keeps their length and timing.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from earmark.errors import EarmarkError
from earmark.formats.clip import Clip
from earmark.training import sounds
from earmark.training.codecs import CODECS, TELEPHONE_CODECS, WIDEBAND_CODECS, resample, transcode
from earmark.training.sources import (
    SYNTHETIC_SECONDS,
    Source,
    babbling_clips,
    babbling_files,
    find_recordings,
    source_of,
)

STEPS = ("reverb", "noise", "music", "babble", "equalise", "clip", "telephone", "narrowband", "codec")


def power(samples: np.ndarray) -> float:
    return float(np.mean(np.square(samples))) + 1e-20


def match_power(samples: np.ndarray, target: float) -> np.ndarray:
    return samples * np.float32(np.sqrt(target / power(samples)))


def loop(rng: np.random.Generator, sound: np.ndarray, size: int) -> np.ndarray:
    """`size` samples of `sound` from a random start, repeated if it is too short."""
    start = rng.integers(len(sound) - size + 1 if len(sound) >= size else len(sound))
    return np.resize(sound, start + size)[start:] if len(sound) < size else sound[start : start + size]


def excerpt(rng: np.random.Generator, samples: np.ndarray, seconds: float, rate: int = 16000) -> np.ndarray:
    """So many seconds from a random start, or all if there are fewer."""
    return loop(rng, samples, min(int(seconds * rate), len(samples)))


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
        if not 0 <= self.equalise_decibels <= 30:
            raise EarmarkError(f"Augmentation: equalise_decibels is {self.equalise_decibels:g}. Keep it from 0 to 30.")
        for name in ("telephone_codecs", "codecs"):
            if not (names := getattr(self, name)) or not set(names) <= set(CODECS):
                raise EarmarkError(f"Augmentation: {name} is {list(names)}. Choose from {', '.join(CODECS)}.")
        if not self.speeds or not all(0.5 <= speed <= 2 for speed in self.speeds):
            raise EarmarkError(f"Augmentation: speeds is {list(self.speeds)}. Give factors from 0.5 to 2.")


CLEAN = AugmentSettings(**dict.fromkeys(STEPS, 0.0))  # type: ignore[arg-type]


class Augmenter:
    """Draws a random chain for each clip. The same generator state gives the same result, in any process.

    Babble comes from `voices`: speech files, or a function that draws a clip. Without any, noise takes its place.
    """

    def __init__(
        self, settings: AugmentSettings, rate: int = 16000, voices: Sequence[str | os.PathLike[str]] | Source = ()
    ) -> None:
        self.settings, self.rate = settings, rate
        self.rooms = source_of("rooms", settings.room_folder, rate)
        self.noises = source_of("noises", settings.noise_folder, rate)
        self.music = source_of("music", settings.music_folder, rate)
        voices = find_recordings(settings.babble_folder) if settings.babble_folder else voices
        self.voices = voices if callable(voices) else babbling_files(voices, rate) if len(voices) else None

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


def augmenter_for(settings: AugmentSettings, rate: int, voices: Sequence[Clip]) -> Augmenter:
    return Augmenter(settings, rate, babbling_clips(voices, rate))


def _one_of(rng: np.random.Generator, **chances: float) -> str | None:
    return [*chances, None][np.searchsorted(np.cumsum(list(chances.values())), rng.random(), "right")]
