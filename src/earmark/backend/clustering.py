"""Agglomerative clustering with average linkage, in time and memory that grow with the number of vectors.

The mean dot product between two groups is the dot product of their means, so a group needs only its mean and weight.
"""

from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import group_sums

MOST_LEAVES = 2000


@dataclass(frozen=True, eq=False)
class Tree:
    """The order in which L leaves merge, most alike first."""

    leaves: np.ndarray  # (N,) The leaf of each vector. Up to `MOST_LEAVES` vectors are each their own.
    pairs: np.ndarray  # (L - 1, 2) For each merge, a leaf from each side.
    scores: np.ndarray  # (L - 1,) The mean dot product between the sides. Falling.

    @classmethod
    def grow(cls, x: np.ndarray, weights: np.ndarray | None = None) -> "Tree":
        """Cluster (N, D) vectors, by cosine if they have unit length. A long run is first thinned block by block."""
        weights = np.ones(len(x)) if weights is None else weights
        leaves = np.arange(len(x))
        while len(x) > MOST_LEAVES:
            groups = np.empty(len(x), np.intp)
            found = 0
            for rows in np.array_split(np.arange(len(x)), -(-2 * len(x) // MOST_LEAVES)):
                groups[rows] = found + cls.grow(x[rows], weights[rows]).cut(len(rows) // 3)
                found += len(rows) // 3
            totals = np.bincount(groups, weights)
            x, weights, leaves = group_sums(x, groups, weights) / totals[:, None], totals, groups[leaves]
        pairs, scores = _merges(x @ x.T, weights.astype(float))
        order = np.argsort(-scores, kind="stable")
        return cls(leaves, pairs[order], scores[order])

    def cut(self, count: int) -> np.ndarray:
        """Each vector's group among `count`, or among all the leaves if they are fewer."""
        roots = np.arange(len(self.scores) + 1)
        for a, b in self.pairs[: max(len(roots) - count, 0)].tolist():
            roots[roots == roots[b]] = roots[a]
        return in_order(roots[self.leaves])


def in_order(labels: np.ndarray) -> np.ndarray:
    """Number labels from 0 as they first appear."""
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[inverse]


def _merges(alike: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Follow a chain of nearest neighbours until two are each other's, merge them, and go on from the chain's rest."""
    np.fill_diagonal(alike, -np.inf)
    pairs: list[tuple[int, int]] = []
    scores: list[float] = []
    chain: list[int] = []
    while len(scores) < len(alike) - 1:
        chain = chain or [0]  # A merged group takes the lower number, so 0 is always there.
        row = alike[chain[-1]]
        nearest = int(row.argmax())
        if len(chain) < 2 or row[nearest] > row[chain[-2]]:
            chain.append(nearest)
            continue
        a, b = sorted((chain.pop(), chain.pop()))
        pairs.append((a, b))
        scores.append(alike[a, b])
        alike[a] = alike[:, a] = (weights[a] * alike[a] + weights[b] * alike[b]) / (weights[a] + weights[b])
        alike[b] = alike[:, b] = -np.inf
        weights[a] += weights[b]
    return np.array(pairs, np.intp).reshape(-1, 2), np.array(scores, float)
