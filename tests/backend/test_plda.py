from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from earmark.backend.chain import Backend
from earmark.backend.heavy_plda import HeavyTailedPlda
from earmark.backend.plda import Plda
from tests.backend.synthetic import error_rate, speakers


def model_scores(scorer, x, labels):
    backend = Backend(scorer=scorer)
    return backend.matrix(backend.enrol(x, labels), backend.test(x))


@pytest.mark.parametrize("clips", [1, 2, 5])
def test_the_score_is_the_ratio_of_joint_gaussian_densities(clips):
    x, labels = speakers(dim=4)
    plda = Plda.fit(x, labels)
    between, within = plda.covariances()

    def log_density(rows):
        n = len(rows)
        covariance = np.kron(np.ones((n, n)), between) + np.kron(np.eye(n), within)
        return multivariate_normal(np.tile(plda.mean, n), covariance).logpdf(rows.ravel())

    enrol, test = x[:clips], x[-1:]
    expected = log_density(np.concatenate([enrol, test])) - log_density(enrol) - log_density(test)
    backend = Backend(scorer=plda)
    assert_allclose(backend.matrix(backend.enrol(enrol, [0] * clips), backend.test(test)), expected, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_training_recovers_the_covariances_at_any_scale(scale):
    rng = np.random.default_rng(0)
    between, within = np.array([[2, 1], [1, 1.5]]), np.array([[1, -0.3], [-0.3, 0.5]])
    labels = np.repeat(np.arange(4000), rng.integers(1, 8, 4000))
    x = rng.multivariate_normal([3, 4], between, 4000)[labels] + rng.multivariate_normal([0, 0], within, len(labels))
    found = Plda.fit(x * scale, labels, iterations=20).covariances()
    assert_allclose(np.divide(found, scale**2), [between, within], atol=0.08)


def test_heavy_tailed_scores_become_gaussian_as_the_degrees_of_freedom_grow():
    x, labels = speakers(30, range(1, 5), rank=4)
    heavy = HeavyTailedPlda.fit(*speakers(rank=4, seed=1), rank=4)
    gaussian = Plda.fit(x, labels).with_covariances(heavy.mean, *heavy.covariances())
    expected = model_scores(gaussian, x, labels)
    gaps = [np.abs(model_scores(replace(heavy, dof=dof), x, labels) - expected).max() for dof in (2, 1e2, 1e4, 1e9)]
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[0] > 1
    assert gaps[-1] < 1e-3


def test_heavy_tailed_training_becomes_gaussian_too():
    x, labels = speakers(3000, 8, dim=6, rank=2)
    assert_allclose(
        HeavyTailedPlda.fit(x, labels, rank=2, dof=1e9).covariances(),
        Plda.fit(x, labels, iterations=100).covariances(),
        atol=0.02,
    )


def test_heavy_tailed_plda_wins_on_heavy_tailed_data():
    train, test = speakers(500, 8, 30, rank=6, dof=2), speakers(80, 8, 30, rank=6, dof=2, seed=1)
    heavy = error_rate(Backend(scorer=HeavyTailedPlda.fit(*train, rank=6)), *test)
    gaussian = error_rate(Backend(scorer=Plda.fit(*train)), *test)
    assert heavy < 0.7 * gaussian
