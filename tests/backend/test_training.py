import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from earmark.backend.training import BackendSettings, train_backend
from earmark.backend.transforms import fit_lda, fit_whitening
from earmark.errors import EarmarkWarning, FitError
from tests.backend.synthetic import error_rate, speakers

SUPERVISED = [
    BackendSettings("cosine", lda=30),
    BackendSettings("plda"),
    BackendSettings("plda", lda=30, whiten=True),
    BackendSettings("heavy-tailed", length_norm=False),
]


def test_whitening_gives_zero_mean_and_unit_covariance():
    x, _ = speakers()
    white = fit_whitening(x).apply(x)
    assert_allclose(white.mean(axis=0), 0, atol=1e-9)
    assert_allclose(np.cov(white.T, bias=True), np.eye(12), atol=1e-9)


def test_lda_finds_the_directions_that_scikit_learn_finds():
    x, labels = speakers(clips=range(2, 9))
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(x.astype(float), labels).scalings_[:, :5]
    assert_allclose(np.abs(fit_lda(x, labels, 5).matrix), np.abs(theirs), atol=1e-6)


@pytest.mark.filterwarnings("ignore:12 speakers cannot show")
@pytest.mark.parametrize("settings", [*SUPERVISED, BackendSettings("cosine", whiten=True)])
def test_fewer_speakers_and_clips_than_dimensions_still_give_a_useful_back_end(settings):
    backend = train_backend(*speakers(12, 3, 60), settings)
    assert error_rate(backend, *speakers(40, 5, 60, seed=1)) < 0.15


def test_shrinkage_is_what_saves_a_small_fit():
    train, test = speakers(12, 3, 60), speakers(40, 5, 60, seed=1)
    shrunk, raw = (train_backend(*train, BackendSettings(shrinkage=s)) for s in (None, 0))
    assert error_rate(shrunk, *test) < error_rate(raw, *test) / 2


@pytest.mark.parametrize("settings", SUPERVISED)
def test_dead_and_repeated_dimensions_do_no_harm(settings):
    def padded(x, labels):
        return np.column_stack([x, np.ones(len(x)), x[:, :3]]), labels

    backend = train_backend(*padded(*speakers(300, 4, 40)), settings)
    assert error_rate(backend, *padded(*speakers(40, 5, 40, seed=1))) < 0.1


@pytest.mark.parametrize("settings", SUPERVISED)
@pytest.mark.parametrize(
    ("count", "clips", "copies", "words"),
    [(50, 1, 1, "two different clips"), (50, 1, 3, "two different clips"), (1, 9, 1, "1 speaker")],
)
def test_data_that_cannot_show_a_speaker_is_refused(settings, count, clips, copies, words):
    x, labels = speakers(count, clips, 40)
    with pytest.raises(FitError, match=words):
        train_backend(np.tile(x, (copies, 1)), np.tile(labels, copies), settings)


@pytest.mark.parametrize("settings", SUPERVISED)
def test_the_order_of_the_clips_does_not_matter(settings):
    x, labels = speakers(60, range(1, 6), 40)
    scores = [train_backend(x[::step], labels[::step], settings).score(x[:9], x[:9]) for step in (1, -1)]
    assert_allclose(*scores, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"lda": 13}, "from 1 to 12"),
        ({"lda": 8, "shrinkage": 0}, "only 4 directions"),
        ({"scorer": "heavy-tailed", "rank": 12}, "below its 12 dimensions"),
        ({"shrinkage": 2}, "from 0 to 1"),
        ({"iterations": -1}, "from 1 to 1000"),
        ({"scorer": "gplda"}, "no scorer named"),
    ],
)
def test_impossible_settings_are_named(settings, words):
    with pytest.raises(FitError, match=words):
        train_backend(*speakers(5), BackendSettings(**settings))


def test_heavy_tailed_plda_says_when_it_lacks_speakers():
    with pytest.warns(EarmarkWarning, match="5 speakers cannot show the 8 directions"):
        train_backend(*speakers(5), BackendSettings("heavy-tailed"))


def test_vectors_saved_by_column_are_refused_at_once():
    with pytest.raises(FitError, match="50,000 dimensions"):
        train_backend(np.random.default_rng(0).normal(size=(8, 50_000)), np.arange(8) // 2)
