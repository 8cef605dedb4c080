"""Train the total-variability matrix by EM, with minimum divergence.

Workers find each block's posteriors. Only this process holds the totals, which take 2.2 GB at the paper's size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from earmark.backend.arrays import spans
from earmark.errors import FitError
from earmark.extractors.gmm import FullGmm, Ubm
from earmark.extractors.variability import Statistics, Variability, packing
from earmark.tasks.workers import threads
from earmark.training.ivector.blocks import BLOCK_PIECES, Arrays, Block
from earmark.training.ivector.steps import Stage

LEAST_COUNT = 10  # A component with fewer frames in the whole corpus keeps its part of the matrix.
BYTES_AHEAD = 3e9  # Of blocks in work, however many cores there are. The others help to add up.
SHARE = 64  # The most components whose totals one thread adds to at a time.


@dataclass(frozen=True, eq=False)
class Loadings:
    matrix: np.ndarray  # (C, D, R) float32


@dataclass(frozen=True, eq=False)
class Posteriors:
    """Of the vectors of U pieces."""

    statistics: Statistics
    means: np.ndarray  # (U, R)
    seconds: np.ndarray  # (U, R (R + 1) / 2) Packed second moments.
    gain: float  # How much likelier the model makes the pieces than the UBM alone does, in nats.


def alignment(ubm: Ubm, block: Block) -> Arrays:
    """What a block must hold besides its frames, for `train_variability`."""
    posteriors = ubm.align(block["frames"])
    return {"shares": posteriors.data, "components": posteriors.indices, "starts": posteriors.indptr}


def statistics_of(block: Block, means: np.ndarray) -> Statistics:
    frames = block["frames"]
    posteriors = sparse.csr_array((block["shares"], block["components"], block["starts"]), (len(frames), len(means)))
    return Statistics.of(frames, posteriors, block["lengths"], means)


def train_variability(
    blocks: Sequence[Block], gmm: FullGmm, rank: int, iterations: int, stage: Stage, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Returns T as (C, D, rank), and the gain in log likelihood for each frame before each step."""
    block_bytes = 4 * BLOCK_PIECES * (2 * gmm.means.size + rank**2 / 2)
    ahead = min(stage.workers, max(int(BYTES_AHEAD / block_bytes), 1))

    def improve(loadings: Loadings, _: int) -> tuple[Loadings, float]:
        totals = _Totals(loadings.matrix, gmm)
        work = partial(_expect, Variability.of(loadings.matrix, gmm), gmm.means)
        with threads(stage.workers) as spread:
            shares = list(spans(len(gmm.means), min(SHARE, -(-len(gmm.means) // stage.workers))))
            for posteriors in stage.spread(work, blocks, ahead):
                totals.count(posteriors)
                list(spread(partial(totals.add, posteriors), shares, len(shares)))
            list(spread(totals.maximise, shares, len(shares)))
        return loadings, totals.gain / totals.counts.sum()

    start = np.random.default_rng(seed).standard_normal((*gmm.means.shape, rank), np.float32)
    start /= np.sqrt(rank)
    loadings, gains = stage.iterate("Fitting total variability", Loadings(start), improve, iterations)
    return loadings.matrix, gains


def _expect(model: Variability, gmm_means: np.ndarray, block: Block) -> Posteriors:
    statistics = statistics_of(block, gmm_means)
    seconds, pulls = model.natural(statistics)
    (pack, unpack), means, gain = packing(pulls.shape[1]), np.empty_like(pulls), 0.0
    for packed, pull, mean in zip(seconds, pulls, means, strict=True):  # Each precision becomes a second moment.
        factor, failed = lapack.spotrf(packed.take(unpack).T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise FitError("Training diverged: an i-vector has no posterior. Lower the setting components or rank.")
        mean[:] = lapack.spotrs(factor, pull, lower=True)[0]
        gain += float(mean @ pull) / 2 - np.log(factor.diagonal()).sum(dtype=float)
        covariance = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
        packed[:] = (covariance + mean[:, None] * mean).take(pack)
    return Posteriors(statistics, means, seconds, gain)


class _Totals:
    """One step's sums over all pieces, from which `maximise` rewrites `loadings` in place."""

    def __init__(self, loadings: np.ndarray, gmm: FullGmm) -> None:
        self._loadings, self._whiteners = loadings, gmm.whiteners
        self._pack, self._unpack = packing(loadings.shape[2])
        self._seconds = np.zeros((len(loadings), len(self._pack)), np.float32)  # Σ N_c E[ww']
        self._crosses = np.zeros_like(loadings)  # Σ f_c E[w]', with f_c not whitened
        self._prior, self._pieces = np.zeros(len(self._pack)), 0  # Σ E[ww']
        self.counts, self.gain = np.zeros(len(loadings)), 0.0

    def count(self, posteriors: Posteriors) -> None:
        self._prior += posteriors.seconds.sum(axis=0)
        self._pieces += len(posteriors.means)
        self.counts += posteriors.statistics.counts.sum(axis=0)
        self.gain += posteriors.gain

    def add(self, posteriors: Posteriors, components: slice) -> None:
        _, dim, rank = self._loadings.shape
        sums = posteriors.statistics.sums[:, components.start * dim : components.stop * dim]
        self._seconds[components] += posteriors.statistics.counts[:, components].T @ posteriors.seconds
        self._crosses[components] += (sums.T @ posteriors.means).reshape(-1, dim, rank)

    def maximise(self, components: slice) -> None:
        # Minimum divergence: fold the spread of the vectors into the matrix, so that their prior is standard again.
        spread = np.linalg.cholesky(self._prior.take(self._unpack) / self._pieces).astype(np.float32)
        for component in range(components.start, components.stop):
            if self.counts[component] >= LEAST_COUNT:
                white = self._crosses[component].T @ self._whiteners[component].astype(np.float32)
                self._loadings[component] = lapack.sposv(self._seconds[component].take(self._unpack).T, white)[1].T
            self._loadings[component] = self._loadings[component] @ spread
