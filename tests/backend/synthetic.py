"""Embeddings drawn from a known model."""

import numpy as np


def speakers(count=200, clips=6, dim=12, *, rank=None, dof=None, seed=0, world=0):
    """Return float32 vectors and their speakers' numbers. `world` seeds the model, and `seed` the draw from it.

    `clips` may be a range. With `dof`, the noise is Student's t.
    """
    model, rng = np.random.default_rng(world), np.random.default_rng([world, seed, 1])
    rank = rank or dim
    loading = model.normal(size=(rank, dim)) * np.linspace(1.5, 0.5, rank)[:, None] / np.sqrt(rank)
    colour = np.linalg.qr(model.normal(size=(dim, dim)))[0] * np.linspace(0.4, 1.2, dim)[:, None]
    labels = np.repeat(np.arange(count), rng.choice(clips, count) if isinstance(clips, range) else clips)
    noise = rng.normal(size=(len(labels), dim)) @ colour
    if dof:
        noise /= np.sqrt(rng.gamma(dof / 2, 2 / dof, (len(labels), 1)))
    x = model.normal(size=dim) + (rng.normal(size=(count, rank)) @ loading)[labels] + noise
    order = rng.permutation(len(labels))
    return x[order].astype(np.float32), labels[order]


def error_rate(backend, x, labels):
    """The equal error rate over all pairs, by brute force."""
    rows, columns = np.triu_indices(len(x), 1)
    is_target = (labels[rows] == labels[columns])[np.argsort(backend.score(x, x)[rows, columns])]
    misses, accepts = is_target.cumsum() / is_target.sum(), 1 - (~is_target).cumsum() / (~is_target).sum()
    return np.maximum(misses, accepts).min()
