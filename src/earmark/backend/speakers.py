"""Find the speakers in a run of short windows, by the recording's own measure of how much one voice varies.

Distances are taken relative to that, so the same settings serve any extractor and any channel.
"""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from earmark.backend.arrays import group_means, group_sums, unit_length
from earmark.backend.clustering import Tree, in_order
from earmark.backend.vbx import Vbx

Method = Literal["vbx", "ahc"]
# From pairs of masks of steps to the LLR of each pair, if it can tell.
Judge = Callable[[Sequence[tuple[np.ndarray, np.ndarray]]], Sequence[float | None]]

APART = 4  # Windows this many steps apart share no frames.
BUNDLE = 3  # Steps that make one leaf of the tree.
FIRST_STEPS = 12  # The first cut gives a group at least this many steps on average,
MOST_GROUPS = 100  # and makes at most this many groups, unless more speakers are asked for.
BETWEEN = 0.7  # The variance between speakers, over that within one.
DIMENSIONS = 192  # VBx's scales are for vectors of this size.
SORTING = Vbx(0.12, 1.8, 0.95, iterations=10, least_gain=0.01)
POLISHING = Vbx(0.2, 0.5, 0.9, iterations=3)
FEWEST_STEPS = 6  # A smaller group is as likely a cough, or two people at once.
SHARED_STEPS = 3  # So many neighbouring windows count as one.
# For `_separations`.
FLOOR, BASE, CHANCE, DAMPING = 0.33, 0.1, 2.0, 5.0
UNLIKE = 0.4
# A judge is asked about groups whose separation is DOUBTFUL. At 1 they are joined from an LLR that rises with the steps
# in the smaller group, since long speech on one microphone scores high. Each further unit takes LLR_SLOPE more.
DOUBTFUL, SAME_LLR, LLR_SLOPE = (0.67, 1.6), ((6, 15, 45), (0.0, 1.5, 3.5)), 3.0


def find_speakers(
    vectors: np.ndarray,
    starts: np.ndarray,
    *,
    method: Method = "vbx",
    least: int = 1,
    most: int | None = None,
    judge: Judge | None = None,
) -> np.ndarray:
    """Label (N, D) unit vectors from 0, in order of appearance. `starts` has the first step after each pause.

    The steps are split into too many groups, which VBx sorts out, and groups that lie close together are joined.
    A `judge` that hears whole groups is slower than their means, but surer in noise.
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

    labels, enough = improved(SORTING), 1.0 if judge is None else DOUBTFUL[0]
    count = 0
    while count != labels.max() + 1:
        count = labels.max() + 1
        labels = _joined(vectors, labels, least, None, enough, None)
        labels = improved(POLISHING)
    labels = _joined(vectors, labels, least, most, enough, judge)
    return labels if labels.max() + 1 == count else improved(POLISHING)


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


def _joined(
    vectors: np.ndarray, labels: np.ndarray, least: int, most: int | None, enough: float, judge: Judge | None
) -> np.ndarray:
    """Join two groups, again and again, until all are `enough` apart and the judge would join none."""
    means, counts = group_means(vectors, labels), np.bincount(labels).astype(float)
    names = np.arange(len(means))  # Joined groups go by the larger one, so the judge hears each only once.
    owners = names.copy()
    verdicts: dict[tuple[int, int], float | None] = {}
    while len(means) > least:
        separations = _separations(means, counts)
        a, b = divmod(int(separations.argmin()), len(means))
        if separations[a, b] >= enough:
            margins = {(a, b): -np.inf}
            pairs = np.argwhere(np.triu(separations < DOUBTFUL[1])).tolist() if judge else []
            if judge and (new := [(names[i], names[j]) for i, j in pairs if (names[i], names[j]) not in verdicts]):
                verdicts.update(zip(new, judge([(labels == i, labels == j) for i, j in new]), strict=True))
            for i, j in pairs:
                needed = np.interp(min(counts[i], counts[j]), *SAME_LLR)
                surplus = 0 if (llr := verdicts[names[i], names[j]]) is None else llr - needed
                margins[i, j] = surplus - LLR_SLOPE * (separations[i, j] - 1)
            a, b = max(margins, key=margins.__getitem__)
            if margins[a, b] <= 0 and len(means) <= (most or len(means)):
                break
        a, b = (a, b) if counts[a] >= counts[b] else (b, a)
        means[a] = (counts[a] * means[a] + counts[b] * means[b]) / (counts[a] + counts[b])
        counts[a] += counts[b]
        owners[owners == names[b]] = names[a]
        means, counts, names = (np.delete(each, b, axis=0) for each in (means, counts, names))
    return in_order(owners[labels])


def _separations(means: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """How far apart each two groups lie, where 1 is just enough for two people.

    Their squared distance, over the variance within a group, must pass what the means of so few steps reach by chance,
    which is more where there were more steps to pick from. Noise swells that variance, so a cosine under `UNLIKE` is
    enough by itself.
    """
    products = means @ means.T
    squares = np.diag(products)
    within = max(counts @ (1 - squares) / np.maximum(counts - SHARED_STEPS, 1).sum(), 1e-4)
    stray = CHANCE * np.log(counts.sum()) / (counts + DAMPING)
    distances = (squares[:, None] + squares - 2 * products) / within / np.maximum(BASE + stray[:, None] + stray, FLOOR)
    cosines = products / np.sqrt(np.maximum(np.outer(squares, squares), 1e-12))
    smaller = np.minimum.outer(counts, counts)
    separations = np.maximum(distances, (1 - cosines) / (1 - UNLIKE))
    small = smaller < FEWEST_STEPS
    separations[small] = separations[small] / (1 + separations.max()) / 1000  # These join first.
    np.fill_diagonal(separations, np.inf)
    return separations
