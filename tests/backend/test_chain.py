import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark.backend import chain
from earmark.backend.chain import Backend
from earmark.backend.cohort import Cohort
from earmark.backend.store import from_data, to_data
from earmark.backend.training import BackendSettings, train_backend
from earmark.backend.transforms import Affine, Centre
from earmark.errors import EarmarkError, FitError, ModelError
from tests.backend.synthetic import speakers

CLOSE = {"rtol": 1e-4, "atol": 1e-4}
X, LABELS = speakers(20, range(1, 5), seed=1)


@pytest.fixture(scope="module", params=["cosine", "plda", "heavy-tailed"])
def plain(request):
    return train_backend(*speakers(), BackendSettings(request.param, lda=9, whiten=True))


@pytest.fixture(scope="module", params=[False, True], ids=["raw", "normalised"])
def backend(request, plain):
    return replace(plain, cohort=Cohort.fit(*speakers(seed=2), top=10)) if request.param else plain


def test_the_default_is_cosine():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    assert_allclose(Backend().score(X, X), unit @ unit.T, atol=1e-6)


def test_a_loud_clip_does_not_outweigh_the_others_in_a_cosine_model():
    backend = Backend()
    model = backend.enrol(np.array([[100.0, 0], [0, 1]]), [0, 0])
    assert_allclose(backend.matrix(model, backend.test(np.array([[1.0, 1]]))), 1, atol=1e-6)


def test_scores_are_symmetric(backend):
    scores = backend.score(X, X)
    assert_allclose(scores, scores.T, **CLOSE)


@pytest.mark.parametrize("trials", [0, 5, 3000], ids=["none", "sparse", "dense"])
def test_pairs_in_any_order_are_cells_of_the_matrix(backend, trials):
    rng = np.random.default_rng(0)
    models, tests = backend.enrol(X, LABELS), backend.test(X)
    rows, columns = rng.integers(len(models), size=trials), rng.integers(len(tests), size=trials)
    assert_allclose(backend.pairs(models, tests, rows, columns), backend.matrix(models, tests)[rows, columns], **CLOSE)


@pytest.mark.parametrize("pooling", ["exact", "mean", "kaldi"])
def test_a_score_depends_on_neither_blocks_nor_other_rows(backend, pooling, monkeypatch):
    backend = replace(backend, pooling=pooling)
    alone = [backend.matrix(backend.enrol(X[k == LABELS], 0 * LABELS[k == LABELS]), backend.test(X)) for k in range(20)]
    monkeypatch.setattr(chain, "BLOCK_ROWS", 3)
    monkeypatch.setattr(chain, "BLOCK_SCORES", 150)
    assert_allclose(backend.matrix(backend.enrol(X, LABELS), backend.test(X)), np.concatenate(alone), **CLOSE)


def test_mean_pooling_scores_the_mean_as_one_clip(plain):
    backend = replace(plain, pooling="mean")
    scores = backend.matrix(backend.enrol(X[:3], [0, 0, 0]), backend.test(X))
    assert_allclose(scores, plain.score(X[:3].mean(axis=0, keepdims=True), X), **CLOSE)


def test_saving_and_loading_changes_no_score(backend):
    data, arrays = to_data(backend, "system")
    loaded = from_data(Backend, json.loads(json.dumps(data)), arrays, "model")
    assert (loaded.score(X, X) == backend.score(X, X)).all()


@pytest.mark.parametrize("top", [None, 7, 10_000])
def test_normalisation_follows_its_formula(plain, top):
    others, _ = speakers(10, 3, seed=3)
    models, tests = plain.enrol(X, LABELS), plain.test(X)
    raw = plain.matrix(models, tests)
    e = np.sort(plain.matrix(models, plain.test(others)))[:, -(top or 30) :]
    t = np.sort(plain.score(others, X), axis=0)[-(top or 30) :]
    expected = ((raw - e.mean(1, keepdims=True)) / e.std(1, keepdims=True) + (raw - t.mean(0)) / t.std(0)) / 2
    backend = replace(plain, cohort=Cohort(others, top))
    assert_allclose(backend.matrix(backend.enrol(X, LABELS), backend.test(X)), expected, **CLOSE)


def test_empty_sides_and_zero_vectors_are_scored(backend):
    assert backend.score(X[:0], X).shape == (0, len(X))
    assert backend.score(X, X[:0]).shape == (len(X), 0)
    assert np.isfinite(backend.score(0 * X, X)).all()


@pytest.mark.parametrize("count", [10, 14, 23])
def test_every_member_of_a_cohort_is_five_or_more_people(count):
    cohort = Cohort.fit(np.eye(count), np.arange(count))  # Each speaker has an axis of their own.
    assert len(cohort.vectors) == count // 5
    assert (np.count_nonzero(cohort.vectors, axis=1) >= 5).all()
    assert (np.count_nonzero(cohort.vectors, axis=0) == 1).all()


def test_a_cohort_groups_like_voices():
    x = np.tile(np.eye(3), (5, 1)) + np.random.default_rng(0).normal(0, 0.01, (15, 3))
    assert (Cohort.fit(x, np.arange(15)).vectors.max(axis=1) > 0.95).all()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: Backend((Centre(np.zeros(5)),)).test(X), ModelError, "12 dimensions, but the back end takes 5"),
        (lambda: Backend((Affine(np.eye(3), np.ones(3)), Centre(np.ones(4)))), ModelError, "gives 3 dimensions"),
        (lambda: Backend().test(np.array([[1, 2], [1, np.nan]])), EarmarkError, "Vector 2 holds NaN"),
        (lambda: Backend().test(X[0]), EarmarkError, "one vector per row"),
        (lambda: Backend().enrol(X[:2], [0, 2]), EarmarkError, "none left out"),
        (lambda: Cohort.fit(X[:9], np.arange(9)), FitError, "at least 10 speakers"),
    ],
)
def test_misuse_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
