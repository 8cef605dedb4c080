"""Kaldi's filter bank, MFCC and PLP, and HTK-style MFCC, from samples to normalised features."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args, get_origin, get_type_hints

import numpy as np
import soxr

from earmark.errors import ModelError
from earmark.frontend import cepstra, pitch, spectrum, trajectories

BOTTLENECK_INPUTS = 26  # 24 log bands, log pitch and voicing.


@dataclass(frozen=True)
class FeatureSettings:
    """How samples become features. Frames last 25 ms and come every 10 ms, with no dither. The defaults are Kaldi's."""

    kind: Literal["fbank", "mfcc", "plp", "htk"] = "fbank"
    rate: int = 16000
    bands: int = 23
    cepstra: int = 13  # Counts c0. A filter bank ignores it.
    low_hz: float = 20.0
    high_hz: float = 0.0  # Zero or less is an offset from half the rate.
    window: Literal["povey", "hamming"] = "povey"
    snip_edges: bool = True  # Keep only the frames that lie wholly inside the clip.
    scale: float = 32768.0  # The value of a full-scale sample.
    deltas: Literal[0, 1, 2] = 0  # 2 appends deltas and double deltas.
    normalise: Literal["none", "level", "mean", "sliding", "sliding-variance"] = "none"
    sliding_frames: int = 300
    bottleneck: bool = False  # Append the input of the bottleneck networks, which loses only its mean.
    margins: bool = True  # Of a recording, keep a little of the quiet around the speech.
    wpe: bool = False  # Dereverberate a recording before anything else hears it.

    def __post_init__(self) -> None:
        for name, kind in get_type_hints(FeatureSettings).items():
            value = getattr(self, name)
            if get_origin(kind) is Literal:
                choices = get_args(kind)
                self._require(name, type(value) is type(choices[0]) and value in choices, f"one of {choices}")
            elif kind is float:
                self._require(name, type(value) in (int, float) and math.isfinite(value), "a number")
                object.__setattr__(self, name, float(value))  # Settings are hashed, so 20 and 20.0 must not differ.
            else:
                self._require(name, type(value) is kind, "true or false" if kind is bool else "a whole number")
        self._require("rate", 1000 <= self.rate <= 192_000, "1000 to 192000")
        self._require("bands", 3 <= self.bands <= 512, "3 to 512")
        self._require("cepstra", self.kind == "fbank" or 1 <= self.cepstra <= self.bands, f"1 to {self.bands}")
        self._require("high_hz", 0 < self.top_hz <= self.rate / 2, f"at most {self.rate / 2:g}, half the rate")
        self._require("low_hz", 0 <= self.low_hz < self.top_hz, f"0 or more and under {self.top_hz:g}")
        self._require("scale", 1 <= self.scale <= 32768, "1 to 32768")
        self._require("sliding_frames", self.sliding_frames >= 2, "2 or more")
        self._require("normalise", self.normalise != "level" or self.kind == "fbank", "'mean', or use a filter bank")
        self._require("snip_edges", self.snip_edges or not self.bottleneck, "true, as bottleneck features need")
        filters = spectrum.mel_filters(self.rate, self.bands, self.low_hz, self.top_hz)
        self._require("bands", bool(filters.any(axis=0).all()), "fewer, so that every band holds a frequency bin")

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise ModelError(f"The feature setting {name} is {getattr(self, name)!r}. Make it {wanted}.")

    @property
    def top_hz(self) -> float:
        """The upper edge of the last band."""
        return self.high_hz if self.high_hz > 0 else self.rate / 2 + self.high_hz

    @property
    def size(self) -> int:
        """Values per frame, deltas included."""
        own = self.bands if self.kind == "fbank" else self.cepstra
        return own * (1 + self.deltas) + self.bottleneck * BOTTLENECK_INPUTS


@dataclass(frozen=True, eq=False)
class Frames:
    values: np.ndarray  # (T, F) float32, before deltas and normalisation
    log_energy: np.ndarray  # (T,) float32, Kaldi's raw log energy, on the 16-bit scale whatever the settings


_analyser = lru_cache(16)(spectrum.Analyser)
_without_bottleneck = lru_cache(16)(lambda settings: replace(settings, bottleneck=False))
_BOTTLENECK_BANDS = FeatureSettings(
    "fbank", pitch.RATE, 24, low_hz=64, high_hz=3800, window="hamming", normalise="mean"
)


def analyse(samples: np.ndarray, settings: FeatureSettings) -> Frames:
    """Measure each frame of mono `samples`, which have full scale 1 and the rate of `settings`."""
    edges = (settings.bands, settings.low_hz, settings.top_hz)
    analyser = _analyser(settings.rate, *edges, settings.window, settings.scale)
    bands, energy = analyser.mel_spectrum(samples, snip_edges=settings.snip_edges, magnitude=settings.kind == "htk")
    match settings.kind:
        case "fbank":
            values = cepstra.floored_log(bands)
        case "htk":
            values = cepstra.htk_mfcc(bands, settings.cepstra)
        case "mfcc":
            values = cepstra.mfcc(bands, settings.cepstra)
        case "plp":
            values = cepstra.plp(bands, settings.cepstra, spectrum.band_centres(*edges))
    if settings.kind in ("mfcc", "plp"):
        values[:, 0] = cepstra.floored_log(energy * settings.scale**2)
    if settings.bottleneck:
        values = np.hstack([values, _bottleneck_input(samples, settings.rate, len(values))])
    return Frames(values, cepstra.floored_log(energy * 32768.0**2))


def _bottleneck_input(samples: np.ndarray, rate: int, count: int) -> np.ndarray:
    """At 8 kHz whatever the rate. Resampling may gain or lose a frame, so the length is set to `count` frames."""
    narrow = samples if rate == pitch.RATE else soxr.resample(samples, rate, pitch.RATE)
    length, shift, _ = spectrum.frame_sizes(pitch.RATE)
    size = length + (count - 1) * shift
    narrow = np.pad(narrow[:size], (0, max(size - len(narrow), 0)))
    return np.hstack([analyse(narrow, _BOTTLENECK_BANDS).values, pitch.pitch_features(narrow)])


def finish(values: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Append deltas to `values` (T, F), then normalise. Returns (T, settings.size) float32."""
    if not len(values):
        return np.empty((0, settings.size), np.float32)
    if settings.bottleneck:
        own, inputs = np.split(values, [-BOTTLENECK_INPUTS], axis=1)
        return np.hstack([finish(own, _without_bottleneck(settings)), finish(inputs, _BOTTLENECK_BANDS)])
    if settings.normalise == "level":  # One mean for all bands: the gain goes, the shape of the spectrum stays.
        values = values - np.float32(values.mean(dtype=np.float64))
    if settings.deltas:
        values = trajectories.add_deltas(values, settings.deltas, htk=settings.kind == "htk")
    if settings.normalise == "mean":
        return values - values.mean(axis=0, dtype=np.float64).astype(np.float32)
    if settings.normalise in ("none", "level"):
        return values
    variance = settings.normalise == "sliding-variance"
    return trajectories.normalise_sliding(values, settings.sliding_frames, variance=variance)


def features(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """The finished features of mono `samples`, as (T, settings.size) float32."""
    return finish(analyse(samples, settings).values, settings)


def _recipe(kind: Literal["fbank", "mfcc", "plp"], rate: int, bands: int, count: int = 13) -> FeatureSettings:
    """Band edges, framing and normalisation as in Kaldi's SRE16 (8 kHz) and VoxCeleb (16 kHz) recipes."""
    high_hz = {8000: 3700, 16000: 7600}[rate]
    return FeatureSettings(kind, rate, bands, count, high_hz=high_hz, snip_edges=False, normalise="sliding")


def _htk(rate: int, high_hz: float) -> FeatureSettings:
    return FeatureSettings("htk", rate, 24, 20, 20, high_hz, "hamming", deltas=2, normalise="sliding-variance")


PRESETS = {
    "fbank-8k": _recipe("fbank", 8000, 40),
    "mfcc-8k": _recipe("mfcc", 8000, 23, 23),
    "plp-8k": _recipe("plp", 8000, 23, 23),
    "htk-8k": _htk(8000, 3700),
    "sbn-8k": replace(_htk(8000, 3700), bottleneck=True, margins=False),
    "fbank-16k": _recipe("fbank", 16000, 40),
    "mfcc-16k": _recipe("mfcc", 16000, 30, 30),
    "plp-16k": _recipe("plp", 16000, 30, 30),
    "htk-16k": _htk(16000, 7600),
    "sbn-16k": replace(_htk(16000, 7600), bottleneck=True, margins=False),
}
