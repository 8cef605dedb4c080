"""Samples that are already in memory."""

from collections.abc import Iterator
from numbers import Real

import numpy as np

from earmark.audio.sound import BLOCK, Sound
from earmark.errors import AudioError


class ArraySound(Sound):
    def __init__(self, audio: tuple[np.ndarray, int], name: str) -> None:
        try:
            samples, rate = np.asarray(audio[0]), audio[1]
            valid = len(audio) == 2 and isinstance(rate, Real) and float(rate).is_integer()
        except (IndexError, TypeError, ValueError):
            valid = False
        if not valid or samples.ndim not in (1, 2) or samples.dtype.kind not in "fiu":
            raise AudioError(
                f"{name}: cannot be used. Pass (samples, rate): an array of real numbers "
                "with one or two axes, and a whole number of samples per second."
            )
        if not samples.size:
            raise AudioError(f"{name}: holds no samples. Pass a longer recording.")
        if samples.ndim == 1:
            samples = samples[:, None]
        self.samples = samples if samples.shape[0] >= samples.shape[1] else samples.T
        self.frames, self.channels = self.samples.shape
        self.rate = int(rate)

    def blocks(self, first: int) -> Iterator[np.ndarray]:
        step, kind = BLOCK // self.channels, self.samples.dtype.kind
        for start in range(first, len(self.samples), step):
            with np.errstate(over="ignore"):  # The reader refuses the infinities that result.
                block = self.samples[start : start + step].astype(np.float32)
            if kind != "f":
                block /= 2.0 ** (8 * self.samples.itemsize - 1)
            yield block - 1 if kind == "u" else block
