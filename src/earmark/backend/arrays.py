"""Checks and small pieces of linear algebra that the back end shares."""

from collections.abc import Iterator

import numpy as np

from earmark.errors import EarmarkError, ModelError


def as_rows(vectors: np.ndarray, dim: int | None = None) -> np.ndarray:
    """Return `vectors` as a finite (N, D) array."""
    x = np.asarray(vectors)
    if x.ndim != 2 or x.shape[1] == 0:
        raise EarmarkError(f"The vectors have shape {x.shape}. Pass one vector per row, as (N, D).")
    if dim is not None and x.shape[1] != dim:
        raise ModelError(
            f"The vectors have {x.shape[1]} dimensions, but the back end takes {dim}. "
            "Use the model that was made for these embeddings."
        )
    finite = np.isfinite(x).all(axis=1)
    if not finite.all():
        raise EarmarkError(f"Vector {np.argmin(finite) + 1} holds NaN or infinity. Remove it, or embed it again.")
    return x


def require(condition: object, problem: str) -> None:
    """Refuse to build a part whose fields do not fit together."""
    if not condition:
        raise ModelError(f"{problem}.")


def spans(count: int, size: int) -> Iterator[slice]:
    """Cut range(count) into slices of `size`."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def unit_length(x: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("nd,nd->n", x, x))
    return x / np.where(lengths > 0, lengths, 1)[:, None]


def group_sums(x: np.ndarray, groups: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Add up the rows of `x` that share a group. `groups` uses every number from 0 to G - 1. Returns (G, D)."""
    order = np.argsort(groups, kind="stable")
    counts = np.bincount(groups)
    starts = np.cumsum(counts) - counts
    sums = np.empty((len(counts), x.shape[1]))
    # Groups of one size are summed together, which is many times as fast as np.add.at or reduceat.
    for count in np.unique(counts):
        alike = np.flatnonzero(counts == count)
        for span in spans(len(alike), 2048 // count):
            rows = order[starts[alike[span], None] + np.arange(count)]
            block = x[rows] if weights is None else x[rows] * weights[rows, None]
            sums[alike[span]] = block.sum(axis=1, dtype=np.float64)
    return sums


def group_means(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    if np.array_equal(groups, np.arange(len(x))):
        return np.asarray(x, np.float64)
    return group_sums(x, groups) / np.bincount(groups)[:, None]


def paired_dots(left: np.ndarray, right: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return `(left @ right.T)[rows, columns]`, without the matrix unless that is the cheap way."""
    if len(left) * len(right) <= min(30 * len(rows), 2**26):
        return (left @ right.T)[rows, columns].astype(np.float64)
    dots = np.empty(len(rows))
    for span in spans(len(rows), 2**15 // left.shape[1]):  # Both gathered blocks stay in the processor's cache.
        dots[span] = np.vecdot(left.take(rows[span], axis=0), right.take(columns[span], axis=0))
    return dots
