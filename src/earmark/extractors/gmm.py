"""The universal background model: a Gaussian mixture that says which of its components each frame belongs to."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from earmark.backend.arrays import spans

LEAST_POSTERIOR = 0.025  # Kaldi's. A frame's smaller shares go to its other components.
FAINTEST = -30.0  # Of a log share. Lower ones would become denormal numbers, which are very slow.
CELLS = 2**17  # Scores at a time, so that they stay in the processor's cache.
STRIP = 32  # Columns of a whitener at a time. Fewer would skip more zeros, but in slower products.


def with_ones(frames: np.ndarray) -> np.ndarray:
    """Append a column of ones, so that a matrix product also adds a bias, or also counts."""
    result = np.ones((len(frames), frames.shape[1] + 1), np.float32)
    result[:, :-1] = frames
    return result


def with_squares(frames: np.ndarray) -> np.ndarray:
    frames = frames.astype(np.float32, copy=False)
    return np.hstack([frames * frames, frames, np.ones((len(frames), 1), np.float32)])


def to_shares(scores: np.ndarray) -> np.ndarray:
    """Turn each row of log likelihoods into posteriors, in place. Returns the rows' log likelihoods."""
    best = scores.max(axis=1, keepdims=True)
    scores -= best
    np.exp(scores.clip(FAINTEST, 0, out=scores), out=scores)
    totals = scores @ np.ones(scores.shape[1], np.float32)
    scores /= totals[:, None]
    return best[:, 0] + np.log(totals)


def by_component(components: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each component that occurs in a flat int16 array, and its places there."""
    order, counts = np.argsort(components, kind="stable"), np.bincount(components)
    for component, (end, count) in enumerate(zip(counts.cumsum().tolist(), counts.tolist(), strict=True)):
        if count:
            yield component, order[end - count : end]


@dataclass(frozen=True, eq=False)
class DiagonalGmm:
    weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, D)
    variances: np.ndarray  # (C, D)

    @cached_property
    def natural(self) -> np.ndarray:
        """(2D + 1, C), so that `with_squares(frames) @ natural` is each component's weighted log density."""
        constants = (np.log(2 * np.pi * self.variances) + self.means**2 / self.variances).sum(axis=1)
        rows = [-0.5 / self.variances.T, (self.means / self.variances).T, np.log(self.weights) - constants / 2]
        return np.vstack(rows).astype(np.float32, order="C")

    def select(self, frames: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The `count` likeliest components of each frame, in no order, and their log densities. Both are (T, count)."""
        size = len(self.weights)
        count, numbers, mask = min(count, size), np.arange(size, dtype=np.int32), (1 << (size - 1).bit_length()) - 1
        chosen, scores = np.empty((len(frames), count), np.int16), np.empty((len(frames), count), np.float32)
        for span in spans(len(frames), CELLS // min(size, 512)):
            every = with_squares(frames[span]) @ self.natural
            # Each score carries its component in its last bits, since `argpartition` takes several times as long.
            keys = every.view(np.int32) & ~mask
            keys |= numbers
            keys.view(np.float32).partition(size - count, axis=1)
            chosen[span] = best = keys[:, size - count :] & mask
            scores[span] = every.take(best + np.arange(0, every.size, size)[:, None])
        return chosen, scores


@dataclass(frozen=True, eq=False)
class FullGmm:
    weights: np.ndarray  # (C,)
    means: np.ndarray  # (C, D)
    whiteners: np.ndarray  # (C, D, D) `(x - mean) @ whitener` has unit covariance.

    @classmethod
    def of(cls, gmm: DiagonalGmm) -> "FullGmm":
        return cls(gmm.weights, gmm.means, np.eye(gmm.means.shape[1]) * gmm.variances[:, None] ** -0.5)

    @cached_property
    def _tables(self) -> tuple[dict[int, np.ndarray], np.ndarray]:
        """Whiteners with their biases, in strips of columns, and each component's weighted log density at its mean.

        They are turned into lower triangles, so the strip from column k needs only the inputs from k on.
        """
        size, dim = self.means.shape
        maps, peaks = np.empty((size, dim + 1, dim), np.float32), np.log(self.weights) - dim / 2 * np.log(2 * np.pi)
        for span in spans(size, CELLS // dim**2):
            whiteners = self.whiteners[span].astype(np.float64)
            lower = np.linalg.cholesky(whiteners @ whiteners.mT)
            maps[span] = np.concatenate([lower, -self.means[span, None] @ lower], axis=1)
            peaks[span] += np.log(lower.diagonal(axis1=1, axis2=2)).sum(axis=1)
        strips = {first: maps[:, first:, first : first + STRIP].copy() for first in range(0, dim, STRIP)}
        return strips, peaks.astype(np.float32)

    def score(self, frames: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The weighted log density of each frame under its `chosen` (T, K) components."""
        (strips, peaks), rows, distances = self._tables, with_ones(frames), np.empty(chosen.size, np.float32)
        room = np.empty(frames.shape, np.float32)
        for component, places in by_component(chosen.ravel()):
            own, white = rows.take(places // chosen.shape[1], axis=0), room[: len(places)]
            for first, maps in strips.items():
                np.matmul(own[:, first:], maps[component], out=white[:, first : first + STRIP])
            distances[places] = np.vecdot(white, white)
        return peaks[chosen] - distances.reshape(chosen.shape) / 2


@dataclass(frozen=True, eq=False)
class Ubm:
    """The diagonal mixture selects a few components for each frame, and the full one, if any, scores those."""

    diagonal: DiagonalGmm
    full: FullGmm | None
    selected: int = 20

    @cached_property
    def gaussians(self) -> FullGmm:
        return self.full or FullGmm.of(self.diagonal)

    def score(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's selected components and their weighted log densities, both as (T, selected)."""
        chosen, scores = self.diagonal.select(frames, self.selected)
        return chosen, self.full.score(frames, chosen) if self.full else scores

    def align(self, frames: np.ndarray) -> sparse.csr_array:
        """The (T, C) posteriors of (T, D) frames, without the smallest."""
        size, parts = len(self.diagonal.weights), []
        for span in spans(len(frames), 64 * max(size, 256)):  # Enough that each component gets many frames at once.
            chosen, shares = self.score(frames[span])
            to_shares(shares)
            places = np.flatnonzero(shares >= min(LEAST_POSTERIOR, 0.99 / shares.shape[1]))
            rows, kept = places // shares.shape[1], shares.take(places)
            kept /= np.bincount(rows, kept)[rows]
            parts.append((kept, chosen.take(places), np.bincount(rows)))
        kept, components, counts = map(np.concatenate, zip(*parts, strict=True))
        starts = np.append(0, counts).cumsum(dtype=np.int32)
        return sparse.csr_array((kept, components.astype(np.int32), starts), (len(frames), size))
