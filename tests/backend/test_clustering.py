import itertools

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage

from earmark.backend import clustering
from earmark.backend.arrays import unit_length
from earmark.backend.clustering import Tree, in_order
from earmark.backend.speakers import find_speakers, nested_groups
from earmark.backend.vbx import Vbx, forward_backward
from earmark.formats.kaldi_archive import read_ark_vectors
from earmark.formats.kaldi_objects import read_plda
from earmark.formats.rttm import read_rttm
from earmark.metrics.diarization import diarization_errors


def talk(people, turns=24, steps=12):
    """Unit vectors of turns that go round, the first step of every other turn, and the truth."""
    rng = np.random.default_rng(people)
    truth = np.repeat(np.arange(turns) % people, steps)
    vectors = rng.normal(size=(people, 64))[truth] + rng.normal(size=(len(truth), 64))
    return unit_length(vectors).astype(np.float32), np.arange(0, len(truth), 2 * steps), truth


@pytest.mark.parametrize("size", [2, 3, 60])
def test_the_tree_is_scipys(size):
    x = unit_length(np.random.default_rng(size).normal(size=(size, 5)))
    tree, theirs = Tree.grow(x), linkage(x, "average", "cosine")
    assert 1 - tree.scores == pytest.approx(theirs[:, 2])
    for count in range(1, min(size, 8)):
        assert (tree.cut(count) == in_order(fcluster(theirs, count, "maxclust"))).all()


def test_a_long_run_is_thinned_and_keeps_its_groups(monkeypatch):
    monkeypatch.setattr(clustering, "MOST_LEAVES", 60)
    vectors, _, truth = talk(5)
    tree = Tree.grow(vectors)
    assert len(tree.scores) < 60 and (tree.cut(5) == truth).all()


def test_forward_backward_sums_over_every_path():
    fits, priors, stay = np.random.default_rng(0).normal(size=(6, 3)), np.array([0.5, 0.3, 0.2]), 0.7
    posteriors = np.zeros_like(fits)
    for path in itertools.product(range(3), repeat=6):
        moves = [
            priors[now] if step in (0, 2) else stay * (now == path[step - 1]) + (1 - stay) * priors[now]
            for step, now in enumerate(path)
        ]
        posteriors[range(6), path] += np.prod(moves) * np.exp(fits[range(6), path].sum())
    found, _, evidence = forward_backward(fits, priors, stay, np.array([0, 2]))
    assert found == pytest.approx(posteriors / posteriors[0].sum())
    assert evidence == pytest.approx(np.log(posteriors[0].sum()))


def test_vbx_gives_the_published_error_rate(data):
    folder = data / "vbx"
    ids, vectors = read_ark_vectors(folder / "ES2005a.ark")
    # Where the three plain arrays lie in this HDF5 file.
    mean1, mean2, lda = (
        np.fromfile(folder / "transform.h5", "<f8", count, offset=offset)
        for count, offset in [(256, 2048), (128, 4096), (256 * 128, 5120)]
    )
    x = unit_length(unit_length(vectors - mean1) @ lda.reshape(256, 128) - mean2)
    scores = (x @ x.T).ravel()[::7]
    weights, means, variance = np.full(2, 0.5), scores.mean() + scores.std() * np.array([-1, 1]), scores.var()
    for _ in range(20):  # Two Gaussians with one variance. The tree is cut a little under where they cross.
        shares = weights * np.exp(-((scores[:, None] - means) ** 2) / 2 / variance)
        shares /= shares.sum(axis=1, keepdims=True)
        weights, means = shares.mean(axis=0), scores @ shares / shares.sum(axis=0)
        variance = np.mean(scores**2) - weights @ means**2
    crossing = means.mean() + variance * np.log(weights[0] / weights[1]) / (means[1] - means[0])
    tree = Tree.grow(x)
    first = tree.cut(1 + np.count_nonzero(tree.scores < crossing - 0.015))
    shares = np.exp(5 * np.eye(first.max() + 1)[first])
    mean, transform, psi = read_plda(folder / "plda")
    labels = Vbx(0.3, 17, 0.99).refine((x - mean) @ transform.T, psi, shares / shares.sum(axis=1)[:, None]).argmax(1)

    times = {row[0]: row[2:] for row in map(str.split, (folder / "ES2005a.seg").read_text().splitlines())}
    starts, ends = np.array([times[name] for name in ids], float).T
    shared = np.flatnonzero(ends[:-1] > starts[1:])
    ends[shared] = starts[shared + 1] = (ends[shared] + starts[shared + 1]) / 2
    turns = list(zip(starts, ends, labels, strict=True))
    reference, theirs = (read_rttm(folder / f"ES2005a.{kind}.rttm")["ES2005a"] for kind in ("reference", "vbx"))
    assert diarization_errors(reference, turns, overlap=False).der == pytest.approx(7.06, abs=0.2)
    assert diarization_errors(theirs, turns, collar=0).der < 0.5


@pytest.mark.parametrize("method", ["vbx", "ahc"])
@pytest.mark.parametrize("people", [1, 2, 6])
def test_the_number_of_speakers_is_found_whatever_all_voices_share(method, people):
    vectors, starts, truth = talk(people)
    for shared in (0, 0.2):
        assert (find_speakers(unit_length(vectors + shared), starts, method=method) == truth).all()


@pytest.mark.parametrize("method", ["vbx", "ahc"])
@pytest.mark.parametrize(("least", "most", "count"), [(5, 5, 5), (2, 2, 2), (1, 1, 1), (4, None, 4), (2, 9, 3)])
def test_bounds_hold(method, least, most, count):
    vectors, starts, _ = talk(3)
    assert len(set(find_speakers(vectors, starts, method=method, least=least, most=most))) == count


@pytest.mark.parametrize("steps", [1, 2, 3, 7, 13, 40])
@pytest.mark.parametrize("least", [1, 3])
def test_a_few_equal_steps_are_no_trouble(steps, least):
    vectors, starts = np.tile(np.float32([0.6, 0.8]), (steps, 1)), np.zeros(1, int)
    assert len(set(find_speakers(vectors, starts, least=least))) == min(steps, least)
    assert nested_groups(vectors, starts, 4)[0].all()


def test_four_cuts_give_seven_groups_that_include_each_person():
    vectors, starts, truth = talk(4)
    groups = nested_groups(vectors, starts, 4)
    assert len(groups) == 7
    assert all(any((group == (truth == person)).all() for group in groups) for person in range(4))
