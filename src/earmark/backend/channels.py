"""A learned map from the embedding of a degraded clip to the one that a clean recording of it would have had."""

from dataclasses import dataclass, replace

import numpy as np

from earmark.backend.arrays import require, unit_length
from earmark.backend.statistics import Labels, SpeakerStatistics, matrix_power, shrink
from earmark.backend.transforms import Affine

SOFTNESS = 2.0  # Real channels lie between those of a fit, so the gate should not be as sure as its Gaussians are.


@dataclass(frozen=True, eq=False)
class ChannelMap:
    """Mixes one affine map for each kind of channel. The vector's own direction says how much of each."""

    gate: Affine  # (D, K) Gives the logits of the K channels.
    maps: Affine  # (D, K * E) Side by side.

    def __post_init__(self) -> None:
        (inputs, channels), (also, outputs) = self.gate.dims, self.maps.dims
        require(inputs == also and channels and not outputs % channels, "A channel map's gate does not fit its maps")

    @classmethod
    def fit(cls, vectors: np.ndarray, clean: np.ndarray, channels: np.ndarray, *, ridge: float = 1.0) -> "ChannelMap":
        """Row i of `vectors` (N, D) came through channel `channels[i]`, and row i of `clean` is the same speech.

        Channel 0 is the clean one, which is left as it is. `ridge` pulls the other maps towards a plain shift.
        """
        x, y = unit_length(vectors.astype(np.float64)), unit_length(clean.astype(np.float64))
        by_channel = SpeakerStatistics.of(x, channels)
        weights = np.linalg.solve(shrink(by_channel.scatter / len(x), 0, 0.1), by_channel.means.T) / SOFTNESS
        gate = Affine(weights, -np.vecdot(by_channel.means, weights.T) / 2)
        identity = np.eye(x.shape[1])
        matrices, offsets = [identity], [np.zeros(len(identity))]
        for shares in _softmax(gate.apply(x)).T[1:]:
            shares = shares / shares.sum()
            inputs, outputs = x - shares @ x, y - shares @ y
            own, cross = (inputs.T * shares) @ inputs, (inputs.T * shares) @ outputs
            pull = ridge * identity / len(identity)
            matrices.append(np.linalg.solve(own + pull * np.trace(own), cross + pull * np.trace(cross)))
            offsets.append(shares @ y - shares @ x @ matrices[-1])
        return cls(gate, Affine(np.hstack(matrices).astype(np.float32), np.concatenate(offsets).astype(np.float32)))

    def whitened(self, vectors: np.ndarray, speakers: Labels, shrinkage: float) -> "ChannelMap":
        """Follow the map by centring, and a partial whitening of how one speaker's mapped vectors vary."""
        mapped = self.apply(vectors)
        within = SpeakerStatistics.of(unit_length(mapped), speakers).scatter
        whitener = matrix_power(shrink(within / np.trace(within) * len(within), 0, shrinkage), -0.5)
        matrix, offset = (
            (part.reshape(-1, len(within)) @ whitener).reshape(part.shape).astype(np.float32)
            for part in (self.maps.matrix, self.maps.offset - np.tile(mapped.mean(axis=0), self.gate.dims[1]))
        )
        return replace(self, maps=Affine(matrix, offset))

    @property
    def dims(self) -> tuple[int, int]:
        return self.maps.dims[0], self.maps.dims[1] // self.gate.dims[1]

    def apply(self, x: np.ndarray) -> np.ndarray:
        x = unit_length(x)
        mapped = self.maps.apply(x.astype(np.float32)).reshape(len(x), self.gate.dims[1], self.dims[1])
        return (_softmax(self.gate.apply(x)).astype(np.float32)[:, None] @ mapped)[:, 0].astype(np.float64)


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
