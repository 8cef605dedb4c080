"""The total-variability model (Dehak et al., 2011): a clip moves all the UBM's means along a few directions.

With N_c and f_c a clip's count and centred, whitened sum for component c, its vector has the posterior precision
L = I + Σ N_c T_c'T_c and the mean L⁻¹ Σ T_c' f_c. For many clips at once, both sums are matrix products.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from earmark.backend.arrays import spans
from earmark.extractors.gmm import FullGmm, with_ones


@dataclass(frozen=True, eq=False)
class Statistics:
    """Of U clips."""

    counts: np.ndarray  # (U, C)
    sums: np.ndarray  # (U, C * D) About each component's mean, and not whitened.

    @classmethod
    def of(
        cls, frames: np.ndarray, posteriors: sparse.csr_array, lengths: np.ndarray, means: np.ndarray
    ) -> "Statistics":
        """`frames` and `posteriors` hold the clips one after another, and `means` (C, D) are the UBM's."""
        size, ends = len(means), np.cumsum(lengths)
        owners = np.repeat(np.arange(len(lengths), dtype=np.int32), np.diff(posteriors.indptr[np.append(0, ends)]))
        columns = posteriors.indices + size * owners
        by_clip = sparse.csc_array((posteriors.data, columns, posteriors.indptr), (len(lengths) * size, len(frames)))
        moments = (by_clip @ with_ones(frames)).reshape(len(lengths), size, -1)
        sums = moments[..., -1:] * -means.astype(np.float32)
        sums += moments[..., :-1]
        return cls(moments[..., -1].copy(), sums.reshape(len(lengths), -1))


@cache
def packing(rank: int) -> tuple[np.ndarray, np.ndarray]:
    """For `take`: the places of a symmetric matrix's upper triangle, and where each entry is once that is packed."""
    rows, columns = np.triu_indices(rank)
    unpack = np.empty((rank, rank), np.intp)
    unpack[rows, columns] = unpack[columns, rows] = np.arange(len(rows))
    return rows * rank + columns, unpack


@dataclass(frozen=True, eq=False)
class Variability:
    """The two tables that extraction needs. At 2,048 x 140 x 600 they take 2.2 GB."""

    projection: np.ndarray  # (C * D, R) Whitens the sums, then applies T'.
    grams: np.ndarray  # (C, R (R + 1) / 2) Each T_c'T_c, packed.

    @classmethod
    def of(cls, loadings: np.ndarray, gmm: FullGmm) -> "Variability":
        """`loadings` is T, as (C, D, R) float32."""
        size, _, rank = loadings.shape
        pack = packing(rank)[0]
        grams = np.empty((size, len(pack)), np.float32)
        for span in spans(size, 2**18 // rank**2):
            products = loadings[span].mT @ loadings[span]
            grams[span] = products.reshape(len(products), -1).take(pack, axis=1)
        return cls((gmm.whiteners.astype(np.float32) @ loadings).reshape(-1, rank), grams)

    def natural(self, statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's packed precision, and its precision times its mean as (U, R)."""
        precisions = statistics.counts @ self.grams
        precisions[:, packing(self.projection.shape[1])[1].diagonal()] += 1
        return precisions, statistics.sums @ self.projection

    def extract(self, statistics: Statistics) -> np.ndarray:
        """The (U, R) i-vectors."""
        unpack = packing(self.projection.shape[1])[1]
        pairs = zip(*self.natural(statistics), strict=True)
        return np.array([np.linalg.solve(precision.take(unpack), pull) for precision, pull in pairs])
