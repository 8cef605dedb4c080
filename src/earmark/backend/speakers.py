"""Find the speakers in a run of short windows, by the recording's own measure of how much one voice varies.

Distances are taken relative to that, so the same settings serve any extractor and any channel.
"""

from typing import Literal

import numpy as np

from earmark.backend.arrays import group_means, group_sums, unit_length
from earmark.backend.clustering import Tree, in_order
from earmark.backend.vbx import Vbx

Method = Literal["vbx", "ahc"]

APART = 4  # Windows this many steps apart share no frames.
BUNDLE = 3  # Steps that make one leaf of the tree.
FIRST_STEPS = 12  # The first cut gives a group at least this many steps on average,
MOST_GROUPS = 100  # and makes at most this many groups, unless more speakers are asked for.
BETWEEN = 0.7  # The variance between speakers, over that within one.
DIMENSIONS = 192  # VBx's scales are for vectors of this size.
SORTING = Vbx(0.12, 2.2, 0.95, iterations=10, least_gain=0.01)
POLISHING = Vbx(0.2, 0.5, 0.9, iterations=3)
FEWEST_STEPS = 6  # A smaller group is as likely a cough, or two people at once.
SHARED_STEPS = 3  # So many neighbouring windows count as one.
# For `_separations`.
FLOOR, BASE, CHANCE, DAMPING, UNLIKE = 0.33, 0.1, 2.0, 5.0, 0.4


def find_speakers(
    vectors: np.ndarray, starts: np.ndarray, *, method: Method = "vbx", least: int = 1, most: int | None = None
) -> np.ndarray:
    """Label (N, D) unit vectors from 0, in order of appearance. `starts` has the first step after each pause.

    The steps are split into too many groups, which VBx sorts out, and groups that lie close together are joined.
    """
    if len(vectors) <= least:
        return np.arange(len(vectors))
    tree = _bundled_tree(vectors, starts) if len(vectors) >= 2 * BUNDLE * least else Tree.grow(vectors)
    groups = min(len(vectors) // FIRST_STEPS, round(len(vectors) ** 0.5), MOST_GROUPS)
    labels = tree.cut(max(groups, 2 * least))
    x = _standardised(vectors, starts)

    def improved(vbx: Vbx) -> np.ndarray:
        if method == "ahc":
            better = (vectors @ unit_length(group_sums(vectors, labels)).T).argmax(axis=1)
        else:
            better = vbx.refine(x, np.full(x.shape[1], BETWEEN), np.eye(labels.max() + 1)[labels], starts).argmax(
                axis=1
            )
        return in_order(better) if len(np.unique(better)) >= least else labels

    labels = improved(SORTING)
    while True:
        count, labels = labels.max(), _joined(vectors, labels, least, most or len(vectors))
        labels = improved(POLISHING)
        if labels.max() == count:
            return labels


def nested_groups(vectors: np.ndarray, starts: np.ndarray, most: int) -> list[np.ndarray]:
    """Masks of the distinct groups when one tree is cut into 1 to `most`. Groups too small for a voice do not count."""
    tree, masks = _bundled_tree(vectors, starts), [np.ones(len(vectors), bool)]
    large = masks[:1]
    for count in range(2, 5 * most):
        labels = tree.cut(count)
        found = [labels == label for label in np.flatnonzero(np.bincount(labels) >= FEWEST_STEPS)]
        if len(large) < len(found) and len(masks) < 2 * most - 1:
            masks += [mask for mask in found if not any(np.array_equal(mask, old) for old in large)]
        large = found
        if len(found) >= most:
            break
    return masks


def _bundled_tree(vectors: np.ndarray, starts: np.ndarray) -> Tree:
    """Cluster a few neighbouring steps at a time, since one step's vector is noisy."""
    places = np.arange(len(vectors)) - np.repeat(starts, np.diff(starts, append=len(vectors)))
    bundles = np.cumsum(places % BUNDLE == 0) - 1
    tree = Tree.grow(unit_length(group_sums(vectors, bundles)), np.bincount(bundles))
    return Tree(tree.leaves[bundles], tree.pairs, tree.scores)


def _standardised(vectors: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Centre and scale, so that one voice varies as much as unit noise in `DIMENSIONS`.

    Windows close together with no pause between are mostly of one voice.
    """
    stretches = np.searchsorted(starts, np.arange(len(vectors)), side="right")
    centred = vectors - vectors.mean(axis=0)
    distances = 1 - np.vecdot(vectors[APART:], vectors[:-APART])[stretches[APART:] == stretches[:-APART]]
    within = np.median(distances) if len(distances) >= FIRST_STEPS else np.vecdot(centred, centred).mean()
    return centred * np.float32(np.sqrt(DIMENSIONS / max(within, 1e-4)))


def _joined(vectors: np.ndarray, labels: np.ndarray, least: int, most: int) -> np.ndarray:
    """Join the two closest groups, again and again, until all are clearly apart."""
    means, counts = group_means(vectors, labels), np.bincount(labels).astype(float)
    owners = np.arange(len(means))
    while len(means) > least:
        distances = _separations(means, counts)
        a, b = sorted(divmod(int(distances.argmin()), len(means)))
        if distances[a, b] >= 1 and len(means) <= most:
            break
        means[a] = (counts[a] * means[a] + counts[b] * means[b]) / (counts[a] + counts[b])
        counts[a] += counts[b]
        means, counts = np.delete(means, b, axis=0), np.delete(counts, b)
        owners = np.where(owners == b, a, owners - (owners > b))
    return in_order(owners[labels])


def _separations(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far apart each two groups lie, where 1 is just enough for two people.

    Their squared distance, over the variance within a group, must pass what the means of so few steps reach by chance,
    which is more where there were more steps to pick from. A cosine under `UNLIKE` is enough by itself.
    """
    products = means @ means.T
    squares = np.diag(products)
    within = max(counts @ (1 - squares) / np.maximum(counts - SHARED_STEPS, 1).sum(), 1e-4)
    stray = CHANCE * np.log(counts.sum()) / (counts + DAMPING)
    distances = (squares[:, None] + squares - 2 * products) / within / np.maximum(BASE + stray[:, None] + stray, FLOOR)
    cosines = products / np.sqrt(np.maximum(np.outer(squares, squares), 1e-12))
    separations = np.maximum(distances, (1 - cosines) / (1 - UNLIKE))
    small = np.minimum.outer(counts, counts) < FEWEST_STEPS
    separations[small] = separations[small] / (1 + separations.max()) / 1000  # These join first.
    np.fill_diagonal(separations, np.inf)
    return separations
