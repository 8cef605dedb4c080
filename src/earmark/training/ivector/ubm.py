"""Train the universal background model by EM: a diagonal mixture that grows by splitting, then full covariances.

At one size no step lowers the likelihood. The floor on variances is fixed, a starved component keeps its shape, and
the full stage selects components by the finished diagonal mixture.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from earmark.backend.arrays import spans
from earmark.extractors.gmm import CELLS, DiagonalGmm, FullGmm, Ubm, by_component, to_shares, with_ones, with_squares
from earmark.training.ivector.steps import Stage

JOB_FRAMES = 2**15
STEPS_PER_SIZE = 3
FRAMES_PER_COMPONENT = 600  # A diagonal mixture gains little from more.
FLOOR = 1e-3  # Of a variance in any direction, as a share of that of all the frames.
LEAST_FRAMES = 10  # For a diagonal component. A full one needs twice its dimension.
NEGLIGIBLE = 1e-4  # A frame's share in a component, below which its outer product is not worth gathering.

Gathered = tuple[np.ndarray, float]  # Statistics, and the log likelihood of their frames.


def train_diagonal(frames: np.ndarray, size: int, iterations: int, stage: Stage) -> tuple[DiagonalGmm, np.ndarray]:
    """`frames` (T, D) are in a random order. Also returns the mean log likelihood before each step at full size."""
    mean, variance = _moments(frames)
    sizes = [2**power for power in range(1, (size - 1).bit_length()) for _ in range(STEPS_PER_SIZE)]
    sizes += [size] * iterations

    def improve(gmm: DiagonalGmm, step: int) -> tuple[DiagonalGmm, float]:
        gmm = _grown(gmm, sizes[step]) if sizes[step] > len(gmm.weights) else gmm
        sums, likelihood = _gather(partial(_diagonal_sums, gmm), frames[: sizes[step] * FRAMES_PER_COMPONENT], stage)
        counts = sums[:, -1:] + 1e-10
        squares, means = np.split(sums[:, :-1] / counts, 2, axis=1)
        variances, fed = np.maximum(squares - means**2, FLOOR * variance), counts >= LEAST_FRAMES
        shapes = np.where(fed, means, gmm.means), np.where(fed, variances, gmm.variances)
        return DiagonalGmm(counts[:, 0] / counts.sum(), *shapes), likelihood

    start = DiagonalGmm(np.ones(1), mean[None], variance[None])
    gmm, likelihoods = stage.iterate("Fitting a diagonal mixture", start, improve, len(sizes))
    return gmm, likelihoods[-iterations:]


def train_full(frames: np.ndarray, ubm: Ubm, iterations: int, stage: Stage) -> tuple[FullGmm, np.ndarray]:
    """Start from the diagonal mixture. Also returns the mean log likelihood before each step."""
    scales = np.sqrt(_moments(frames)[1])

    def improve(gmm: FullGmm, _: int) -> tuple[FullGmm, float]:
        sums, likelihood = _gather(partial(_full_sums, Ubm(ubm.diagonal, gmm, ubm.selected)), frames, stage)
        counts, means, whiteners = sums[:, -1, -1] + 1e-10, gmm.means.copy(), gmm.whiteners.copy()
        for component in np.flatnonzero(counts >= 2 * len(scales)):
            moments = sums[component] / counts[component]
            means[component] = mean = moments[-1, :-1]
            variances, axes = np.linalg.eigh((moments[:-1, :-1] - np.outer(mean, mean)) / np.outer(scales, scales))
            whiteners[component] = axes / np.outer(scales, np.sqrt(np.maximum(variances, FLOOR)))
        return FullGmm(counts / counts.sum(), means, whiteners), likelihood

    return stage.iterate("Fitting full covariances", FullGmm.of(ubm.diagonal), improve, iterations)


def _moments(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    some = frames[:JOB_FRAMES].astype(np.float64)
    return some.mean(axis=0), some.var(axis=0) + 1e-6


def _grown(gmm: DiagonalGmm, size: int) -> DiagonalGmm:
    """Drop the starved components, then split the heaviest along its widest dimension until there are `size`."""
    fed = gmm.weights * len(gmm.weights) * FRAMES_PER_COMPONENT >= LEAST_FRAMES
    room = (0, size - fed.sum())
    weights = np.pad(gmm.weights[fed] / gmm.weights[fed].sum(), room)
    means, variances = (np.pad(each[fed], (room, (0, 0))) for each in (gmm.means, gmm.variances))
    for new in range(fed.sum(), size):
        old = int(weights.argmax())
        pair, widest = [old, new], variances[old].argmax()
        weights[pair], means[new], variances[new] = weights[old] / 2, means[old], variances[old]
        means[pair, widest] += np.array([-0.7, 0.7]) * np.sqrt(variances[old, widest])
        variances[pair, widest] *= 1 - 0.7**2
    return DiagonalGmm(weights, means, variances)


def _gather(work: Callable[[np.ndarray], Gathered], frames: np.ndarray, stage: Stage) -> Gathered:
    """Sum over blocks of frames, in 64 bits and in one order whatever the workers."""
    results = stage.map(work, np.array_split(frames, -(-len(frames) // JOB_FRAMES)))
    first, likelihood = next(results)
    total = first.astype(np.float64)
    for sums, more in results:
        total += sums
        likelihood += more
    return total, likelihood / len(frames)


def _diagonal_sums(gmm: DiagonalGmm, frames: np.ndarray) -> Gathered:
    """(C, 2D + 1): each component's sums of squares, its sums and its count."""
    sums, likelihood = np.zeros(gmm.natural.shape), 0.0
    for span in spans(len(frames), CELLS // min(len(gmm.weights), 256)):
        rows = with_squares(frames[span])
        shares = rows @ gmm.natural
        likelihood += to_shares(shares).sum(dtype=float)
        sums += rows.T @ shares
    return sums.T, likelihood


def _full_sums(ubm: Ubm, frames: np.ndarray) -> Gathered:
    """(C, D + 1, D + 1): each component's second moments of (frame, 1), which hold its sums and its count too."""
    rows = with_ones(frames)
    chosen, shares = ubm.score(rows[:, :-1])
    likelihood = to_shares(shares).sum(dtype=float)
    kept = np.flatnonzero(shares > NEGLIGIBLE)
    owners, roots = kept // shares.shape[1], np.sqrt(shares.take(kept))
    sums = np.zeros((len(ubm.diagonal.weights), rows.shape[1], rows.shape[1]), np.float32)
    for component, places in by_component(chosen.take(kept)):
        weighted = rows.take(owners[places], axis=0) * roots[places, None]
        sums[component] = weighted.T @ weighted
    return sums, likelihood
