"""Stacked bottleneck features (Karafiát et al., 2014): two small networks, the second fed by the first.

Together they see 31 frames. `networks/bottleneck.py` holds one of them in torch, for training.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FIRST_OFFSETS, SECOND_OFFSETS = np.arange(-5, 6), np.arange(-10, 11, 5)
REACH = 15  # Frames on each side that the two networks see between them.
TERMS = 6
# (TERMS, 11): a Hamming window, then the first terms of a cosine transform along time.
_BASIS = (np.hamming(11) * np.cos(np.pi / 11 * np.outer(np.arange(TERMS), np.arange(11) + 0.5))).astype(np.float32)

Layers = Sequence[np.ndarray]  # Each is (inputs + 1, outputs), with the bias last.


def padded(values: np.ndarray) -> np.ndarray:
    return np.pad(values, ((REACH, REACH), (0, 0)), mode="edge")


def first_input(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """How each column of `values` moves around each of `rows`. Returns (rows, TERMS * columns)."""
    return (_BASIS @ values[rows[:, None] + FIRST_OFFSETS]).reshape(len(rows), -1)


def second_input(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The first network's outputs around each of `rows`, side by side."""
    return values[rows[:, None] + SECOND_OFFSETS].reshape(len(rows), -1)


def run(layers: Layers, x: np.ndarray) -> np.ndarray:
    """Sigmoid layers, then the linear bottleneck. A sigmoid is kept as the tanh that it is a rescaling of."""
    for number, layer in enumerate(layers):
        x = (np.tanh(x, out=x) if number else x) @ layer[:-1]
        x += layer[-1]
    return x


@dataclass(frozen=True, eq=False)
class Bottleneck:
    first: Layers
    second: Layers

    def apply(self, values: np.ndarray) -> np.ndarray:
        """From (T, 26) log bands and pitch, less their means, to (T, size)."""
        count, reach = len(values), SECOND_OFFSETS[-1]
        middle = run(self.first, first_input(padded(values), np.arange(-reach, count + reach) + REACH))
        return run(self.second, second_input(middle, np.arange(count) + reach))

    def joined(self, features: np.ndarray) -> np.ndarray:
        """Replace the last columns of `features`, which are the first network's input, by the bottleneck."""
        inputs = (len(self.first[0]) - 1) // TERMS
        return np.hstack([features[:, :-inputs], self.apply(features[:, -inputs:])])
