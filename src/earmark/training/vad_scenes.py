"""Training data for the voice detector: simulated conversations, and scenes with no speech.

Rooms and codecs are costly, so scenes are made once, as waveforms, and kept as band powers. Each batch then mixes
them anew, since the band powers of unrelated sounds add.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from earmark.extractors.vad import SETTINGS, runs
from earmark.frontend.cepstra import floored_log
from earmark.frontend.features import analyse
from earmark.training import sounds
from earmark.training.augment import Augmenter, add, change_speed, loop, match_power, power, reverberate
from earmark.training.sounds import log_uniform

RATE = SETTINGS.rate
HOP = RATE // 100
FRAMES = 800  # In a scene.
SIZE = FRAMES * HOP
UNKNOWN = -1  # The label of a frame that holds only far voices. Either answer is right there.


def speech_labels(clean: np.ndarray) -> np.ndarray:
    """Mark each 10 ms of a clean clip that is near its loud frames and clear of its floor, and the short pauses."""
    frames = clean[: len(clean) // HOP * HOP].reshape(-1, HOP)
    decibels = 10 * np.log10(frames.var(axis=1) + 1e-12)
    floor, loud = np.percentile(decibels, [5, 95])
    labels = np.zeros(len(frames), bool)
    for start, stop in runs(decibels > max(loud - 28, min(floor + 10, loud - 15)), pause=30):
        labels[start:stop] = stop - start >= 10
    return labels


def _turn(rng: np.random.Generator, clips: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A clip, or a piece as short as a "yes", with its labels. Its speech has power 1."""
    clip = clips[int(rng.integers(len(clips)))]
    if rng.random() < 0.6:
        clip = change_speed(clip, log_uniform(rng, 0.8, 1.25))
    labels = speech_labels(clip)
    clip = clip[: len(labels) * HOP]
    clip = clip / np.float32(np.sqrt(power(clip[labels.repeat(HOP)] if labels.any() else clip)))
    length = min(len(labels), int(log_uniform(rng, 30, 1500)))
    start = rng.integers(len(labels) - length + 1)
    return clip[start * HOP : (start + length) * HOP], labels[start : start + length]


def _other_sound(rng: np.random.Generator, augmenter: Augmenter) -> np.ndarray:
    """A recorded noise at another speed, or a synthetic sound."""
    if rng.random() < 0.65:
        pieces = [change_speed(augmenter.noises(rng), log_uniform(rng, 0.65, 1.4)) for _ in range(2)]
        return loop(rng, np.concatenate([match_power(p[:: rng.choice([1, 1, -1])], 1) for p in pieces]), SIZE)
    kinds = (sounds.noise, sounds.noise, sounds.noise, sounds.music, sounds.music, sounds.cries, sounds.cries)
    return kinds[rng.integers(len(kinds))](rng, SIZE, RATE)


def conversation(
    rng: np.random.Generator, clips: Sequence[np.ndarray], augmenter: Augmenter
) -> tuple[np.ndarray, np.ndarray]:
    """People near and far who take turns and cut in. Returns the samples and a label for each frame."""
    mix, labels = np.zeros(SIZE, np.float32), np.zeros(FRAMES, np.int8)
    start, spread = int(rng.integers(100)), rng.choice([2, 7])
    while start < FRAMES:
        turn, spoken = _turn(rng, clips)
        gain = 10 ** (rng.normal(0, spread) / 20)
        mix[start * HOP : start * HOP + len(turn)] += gain * turn[: SIZE - start * HOP]
        labels[start : start + len(spoken)] |= spoken[: FRAMES - start]
        start += int(len(spoken) * rng.random() if rng.random() < 0.25 else len(spoken) + rng.exponential(60))
    if rng.random() < 0.08:
        crowd = [loop(rng, _turn(rng, clips)[0], SIZE) for _ in range(rng.integers(3, 8))]
        mix, labels = add(mix, np.sum(crowd, axis=0), rng.uniform(3, 18)), np.where(labels, labels, UNKNOWN)
    if rng.random() < 0.6:
        mix = reverberate(mix, augmenter.rooms(rng) if rng.random() < 0.6 else sounds.room(rng, RATE))
    if rng.random() < 0.3:
        mix = add(mix, _other_sound(rng, augmenter), rng.uniform(5, 30))
    return augmenter.record(mix, rng), labels


def _pauses(rng: np.random.Generator, clips: Sequence[np.ndarray]) -> np.ndarray:
    """What lies between the words of a few clips: real rooms, breaths and clicks."""
    pieces = [np.zeros(HOP, np.float32)]
    for index in rng.integers(len(clips), size=8):
        near_speech = np.convolve(speech_labels(clips[index]), np.ones(25))[12:-12] > 0
        pieces += [clips[index][start * HOP : stop * HOP] for start, stop in runs(~near_speech)]
    return loop(rng, np.concatenate(pieces), SIZE)


def no_speech(rng: np.random.Generator, clips: Sequence[np.ndarray], augmenter: Augmenter) -> np.ndarray:
    sound = _pauses(rng, clips) if rng.random() < 0.06 else _other_sound(rng, augmenter)
    if rng.random() < 0.4:
        sound = reverberate(sound, augmenter.rooms(rng))
    return augmenter.record(sound, rng)


def _band_powers(samples: np.ndarray) -> np.ndarray:
    """(FRAMES, 80) for a signal of power 1. It is measured 60 dB up, so that no band meets the floor yet."""
    return np.exp(analyse(np.pad(match_power(samples, 1e6), 120), SETTINGS).values) / np.float32(1e6)


@dataclass(frozen=True, eq=False)
class Scenes:
    speech: np.ndarray  # (N, FRAMES, 80) band powers
    labels: np.ndarray  # (N, FRAMES): 1, 0 or UNKNOWN
    others: np.ndarray  # (N, FRAMES, 80), with no speech
    hiss: np.ndarray  # (N / 10, FRAMES, 80), steady noise

    @classmethod
    def simulate(cls, rng: np.random.Generator, clips: Sequence[np.ndarray], augmenter: Augmenter, count: int) -> Self:
        speech, others = np.empty((2, count, FRAMES, SETTINGS.bands), np.float32)
        labels = np.empty((count, FRAMES), np.int8)
        for index in range(count):
            samples, labels[index] = conversation(rng, clips, augmenter)
            speech[index], others[index] = _band_powers(samples), _band_powers(no_speech(rng, clips, augmenter))
        hiss = [_band_powers(sounds.coloured_noise(rng, SIZE, RATE)) for _ in range(1 + count // 10)]
        return cls(speech, labels, others, np.array(hiss))

    def example(self, rng: np.random.Generator, frames: int) -> tuple[np.ndarray, np.ndarray]:
        """A new mix, as a filter bank (frames, 80) and its labels."""

        def cut(scenes: np.ndarray) -> tuple[int, np.ndarray]:
            # Spontaneous speech drawls and rushes more than read speech does.
            pace = log_uniform(rng, 0.55, 1.3) if rng.random() < 0.4 else 1
            rows = (np.arange(frames) * pace).astype(int)
            return int(rng.integers(len(scenes))), rows + rng.integers(FRAMES - rows[-1])

        def gain(low: float, high: float) -> np.float32:
            return np.float32(10 ** (rng.uniform(low, high) / 10))

        if rng.random() < 0.6:
            chosen = cut(self.speech)
            mix, labels = self.speech[chosen], self.labels[chosen]
        else:
            mix, labels = self.others[cut(self.others)], np.zeros(frames, np.int8)
        if rng.random() < 0.4:  # Other throats, and other animals.
            mix = mix[:, (np.arange(SETTINGS.bands) + rng.integers(-3, 4)).clip(0, SETTINGS.bands - 1)]
        if rng.random() < 0.45:
            mix += self.others[cut(self.others)] * gain(-30, 0)
        if rng.random() < 0.6:
            mix += self.hiss[cut(self.hiss)] * gain(-50, 0)
        if rng.random() < 0.15:  # Padding, of digital silence or faint noise.
            edge = rng.integers(frames)
            padding = slice(edge) if rng.random() < 0.5 else slice(edge, None)
            mix[padding], labels[padding] = self.hiss[cut(self.hiss)][padding] * gain(-100, -25), 0
        colour = np.exp(sounds.wander(rng, SETTINGS.bands, int(rng.integers(8))) * rng.uniform(0, 1.5))
        if rng.random() < 0.1:
            colour[rng.integers(56, 76) :] *= gain(-70, -20)
        return floored_log(mix * (colour * gain(-60, -10))), labels
