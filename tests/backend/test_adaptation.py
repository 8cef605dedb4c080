import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh

from earmark.backend.adaptation import adapt_backend, adapt_unsupervised, align, coral_plus, excess, interpolate
from earmark.backend.chain import Backend
from earmark.backend.plda import Plda
from earmark.backend.training import BackendSettings, train_backend
from earmark.errors import FitError
from tests.backend.synthetic import error_rate, speakers

METHODS = ["centre", "kaldi", "coral+", "supervised"]
ALIGNMENTS = ["centre", "coral", "fda"]


def covariance(x):
    return np.cov(x.T, bias=True)


def abroad(count, clips, dim=20, seed=1):
    """The same kind of speakers, with a shifted mean and a strong new source of noise."""
    x, labels = speakers(count, clips, dim, seed=seed)
    shift, channel = np.split(np.random.default_rng(5).normal(size=(3, dim)), [1])
    return x + 2 * shift + np.random.default_rng(seed).normal(size=(len(x), 2)) @ channel, labels


def test_excess_agrees_with_the_generalised_eigenproblem():
    a, b = covariance(speakers()[0]), covariance(speakers(world=1)[0])
    values, vectors = eigh(a, b)
    back = np.linalg.inv(vectors)
    assert_allclose(excess(a, b), back.T @ np.diag(np.maximum(values - 1, 0)) @ back, atol=1e-9)


@pytest.mark.parametrize("method", ALIGNMENTS)
def test_aligned_vectors_have_the_promised_moments(method):
    old, new = speakers()[0], speakers(world=1)[0]
    c_old, c_new = covariance(old), covariance(new)
    moved = align(old, new, method).apply(old)
    assert_allclose(moved.mean(axis=0), new.mean(axis=0), atol=1e-5)
    expected = {"centre": c_old, "coral": c_new, "fda": c_old + excess(c_new, c_old)}[method]
    assert_allclose(covariance(moved), expected, atol=1e-8)
    assert_allclose(align(old, old, method).apply(old), old, atol=1e-8)
    assert_allclose(align(old, new, method, strength=0).apply(old), old, atol=1e-8)


@pytest.mark.parametrize("adapt", [adapt_unsupervised, coral_plus])
def test_data_that_fits_the_model_changes_nothing(adapt):
    x, labels = speakers()
    plda = Plda.fit(x, labels)
    white = (x - x.mean(axis=0, dtype=float)) @ np.linalg.inv(np.linalg.cholesky(covariance(x))).T
    fitting = plda.mean + white @ np.linalg.cholesky(sum(plda.covariances())).T
    assert_allclose(adapt(plda, fitting).covariances(), plda.covariances(), atol=1e-7)
    # Twice the spread is three times more variance, shared out by the method's weights.
    between, within = plda.covariances()
    extra = [2.4 * between, 2.4 * within] if adapt is coral_plus else np.multiply.outer([2.1, 0.9], between + within)
    wider = adapt(plda, 2 * fitting - plda.mean)
    assert_allclose(wider.covariances(), np.add(plda.covariances(), extra), atol=1e-6)


def test_interpolation_mixes_each_covariance_by_its_own_weight():
    old, new = Plda.fit(*speakers()), Plda.fit(*speakers(world=1))
    (b0, w0), (b1, w1) = old.covariances(), new.covariances()
    mixed = interpolate(old, new, between=0.25)
    assert_allclose(mixed.covariances(), [0.75 * b0 + 0.25 * b1, (w0 + w1) / 2], atol=1e-9)


@pytest.mark.parametrize("scorer", ["plda", "heavy-tailed"])
@pytest.mark.parametrize("method", METHODS)
def test_adaptation_helps_in_a_new_domain(scorer, method):
    backend = train_backend(*speakers(300, 5, 20), BackendSettings(scorer))
    x, labels = abroad(200, 4)
    test = abroad(60, 5, seed=2)
    assert error_rate(adapt_backend(backend, x, method, speakers=labels), *test) < 0.97 * error_rate(backend, *test)
    unchanged = adapt_backend(backend, x, method, speakers=labels, strength=0)
    assert_allclose(unchanged.score(x[:9], x[:9]), backend.score(x[:9], x[:9]), atol=1e-3)


@pytest.mark.parametrize("alignment", ALIGNMENTS)
def test_alignment_helps_in_a_new_domain(alignment):
    train, test = speakers(300, 5, 20), abroad(60, 5, seed=2)
    aligned = train_backend(*train, BackendSettings(alignment=alignment), in_domain=abroad(200, 4)[0])
    assert error_rate(aligned, *test) < 0.97 * error_rate(train_backend(*train), *test)


def test_centring_undoes_a_shift_whatever_the_chain():
    x, labels = speakers()
    for backend in train_backend(x, labels, BackendSettings(lda=8)), Backend(scorer=Plda.fit(x, labels)):
        moved = adapt_backend(backend, x + 5, "centre")
        assert_allclose(moved.score(x[:9] + 5, x[:9] + 5), backend.score(x[:9], x[:9]), atol=1e-3)


@pytest.mark.parametrize("method", [*METHODS, "coral", "fda"])
def test_37_vectors_from_the_same_domain_do_no_harm(method):
    train, test = speakers(500, 4, 100, rank=15), speakers(50, 5, 100, rank=15, seed=2)
    x, labels = (part[:37] for part in speakers(8, 5, 100, rank=15, seed=1))
    backend = train_backend(*train)
    if method in METHODS:
        adapted = adapt_backend(backend, x, method, speakers=labels if method == "supervised" else None)
    else:
        adapted = train_backend(*train, BackendSettings(alignment=method), in_domain=x)
    assert error_rate(adapted, *test) < error_rate(backend, *test) + 0.003


def test_what_is_missing_is_named():
    x, labels = speakers(dim=40)
    with pytest.raises(FitError, match="more in-domain vectors than the 40 dimensions"):
        align(x, x[:37], "coral")
    with pytest.raises(FitError, match="scores by cosine"):
        adapt_backend(Backend(), x, "kaldi")
    with pytest.raises(FitError, match="speaker of each vector"):
        adapt_backend(train_backend(x, labels), x, "supervised")
    with pytest.raises(FitError, match="two or more vectors"):
        adapt_backend(Backend(), x[:1], "centre")
