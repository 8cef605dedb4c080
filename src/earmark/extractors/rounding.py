"""How one convolution is rounded to 8 bits. The record holds corrections only, and is useless without the weights."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Rounding:
    """For C input and O output channels, the convolution becomes `scale * conv(codes, kernel) + bias`."""

    low: np.ndarray  # (C,) An input x becomes the code round((x - low) / step), from 0 to 255.
    step: np.ndarray  # (C,)
    scale: np.ndarray  # (O,)
    bias: np.ndarray  # (O,) Restores `low`, and the mean of the error.
    nudges: np.ndarray  # (O, C, taps...) int8. Added to the nearest codes, so that their errors cancel.
    least_frames: int = 0  # Shorter clips average away too little of its noise, so for them it stays in 32 bits.
    watched: bool = False  # Whether the graph reports inputs past the top code. Only for the output's frame rate.

    def exact(self, weights: np.ndarray) -> np.ndarray:
        """The kernel before it is rounded, as (O, C, taps). Each operation rounds alike on every processor."""
        taps = weights.astype(np.float32).reshape(len(self.scale), len(self.step), -1)
        return taps * self.step[:, None] / self.scale[:, None, None]

    def kernel(self, weights: np.ndarray) -> np.ndarray:
        return (np.rint(self.exact(weights)).reshape(self.nudges.shape) + self.nudges).astype(np.int8)


def write_roundings(roundings: Mapping[str, Rounding]) -> bytes:
    arrays: dict[str, Any] = {
        f"{name}:{f.name}": getattr(one, f.name) for name, one in roundings.items() for f in fields(one)
    }
    np.savez_compressed(file := io.BytesIO(), tiers=sorted({one.least_frames for one in roundings.values()}), **arrays)
    return file.getvalue()


def read_roundings(data: bytes) -> dict[str, Rounding]:
    with np.load(io.BytesIO(data)) as arrays:
        names = [key.removesuffix(":low") for key in arrays if key.endswith(":low")]
        return {name: Rounding(*(arrays[f"{name}:{f.name}"][()] for f in fields(Rounding))) for name in names}


def read_tiers(data: bytes) -> list[int]:
    """The clip lengths, rising, from which further convolutions are rounded."""
    with np.load(io.BytesIO(data)) as arrays:
        return arrays["tiers"].tolist()
