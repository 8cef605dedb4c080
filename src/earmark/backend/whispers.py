"""Chinese whispers (Biemann, 2006): group the tracks of one face, with no need to know how many people there are."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from earmark.backend.tracking import Track, directions

PASSES = 100
MOST_WAITING = 500  # Tracks. Then they are folded into clusters, so a long video needs no more memory than a short one.


def chinese_whispers(vectors: np.ndarray, link: float, weights: np.ndarray) -> np.ndarray:
    """Label (N, D) unit vectors from 0. Two are linked if their cosine is above `link`; (N,) `weights` are votes."""
    neighbours = [np.flatnonzero(vectors @ vector > link) for vector in vectors]
    labels, rng = np.arange(len(vectors)), np.random.default_rng(0)
    for _ in range(PASSES):
        before = labels.copy()
        for node in rng.permutation(len(vectors)):
            if len(others := neighbours[node][neighbours[node] != node]):
                labels[node] = np.bincount(labels[others], weights[others] * (vectors[others] @ vectors[node])).argmax()
        if (labels == before).all():
            break
    return np.unique(labels, return_inverse=True)[1]


def cluster(tracks: Iterable[Track], link: float) -> list[Track]:
    """One joined track for each person, the most prominent first."""
    held: list[Track] = []
    limit = MOST_WAITING
    for track in tracks:
        held.append(track)
        if len(held) >= limit:
            held = _folded(held, link)
            limit = 2 * len(held) + MOST_WAITING
    return sorted(_folded(held, link), key=lambda track: -track.area) if held else []


def _folded(tracks: list[Track], link: float) -> list[Track]:
    labels = chinese_whispers(directions(tracks), link, np.array([track.pieces for track in tracks]))
    groups: list[list[Track]] = [[] for _ in range(labels.max() + 1)]
    for label, track in zip(labels, tracks, strict=True):
        groups[label].append(track)
    return [reduce(Track.joined, group) for group in groups]
