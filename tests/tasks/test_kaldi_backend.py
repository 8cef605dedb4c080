"""Against Kaldi's own programs, on the same vectors."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from earmark.backend.adaptation import adapt_unsupervised
from earmark.backend.chain import Backend
from earmark.backend.plda import Plda
from earmark.backend.training import BackendSettings, train_backend
from earmark.backend.transforms import fit_lda
from earmark.errors import EarmarkError
from earmark.formats.embeddings import read_embeddings
from earmark.formats.kaldi_archive import write_archive
from earmark.formats.kaldi_objects import read_matrix, read_plda, write_array, write_plda
from earmark.formats.labels import write_map
from earmark.tasks.kaldi_backend import read_kaldi_backend, write_kaldi_backend
from tests.backend.synthetic import speakers

TRAIN = speakers(150, range(1, 9), 20)
TEST = speakers(12, range(1, 5), 20, seed=1)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, x, labels):
    ids = [f"u{row:04}" for row in range(len(x))]
    write_archive(f"{name}.ark", zip(ids, x, strict=True))
    write_map(f"{name}.utt2spk", {clip: f"s{k:04}" for clip, k in zip(ids, labels, strict=True)})
    write_map(f"{name}.spk2utt", {f"s{k:04}": np.array(ids)[labels == k].tolist() for k in np.unique(labels)})


def kaldi_scores(kaldi, programs, x, labels):
    """Each speaker, as the mean of their clips, against each clip. All `programs` but the last map vectors."""
    save("test", x, labels)
    kaldi("ivector-mean", "ark:test.spk2utt", "ark:test.ark", "ark:enrol0.ark", "ark,t:counts")
    kaldi("copy-vector", "ark:test.ark", "ark:test0.ark")
    for step, program in enumerate(programs[:-1]):
        for side in "enrol", "test":
            kaldi(*program.split(), f"ark:{side}{step}.ark", f"ark:{side}{step + 1}.ark")
    np.savetxt("trials", list(np.ndindex(labels.max() + 1, len(x))), "s%04d u%04d")
    sides = [f"ark:{side}{len(programs) - 1}.ark" for side in ("enrol", "test")]
    scorer, *options = programs[-1].split()
    if scorer == "ivector-plda-scoring":
        kaldi(scorer, "--num-utts=ark:counts", *options, *sides, "trials", "scores")
    else:
        kaldi(scorer, "trials", *sides, "scores")
    return np.loadtxt("scores", usecols=2).reshape(-1, len(x))


def our_scores(backend, x, labels):
    return backend.matrix(backend.enrol(x, labels), backend.test(x))


def assert_same_model(ours, path):
    theirs = Plda(*read_plda(path))
    assert_allclose(ours.mean, theirs.mean, atol=1e-5)
    assert_allclose(ours.psi, theirs.psi, rtol=1e-5)
    assert_allclose(ours.covariances(), theirs.covariances(), atol=1e-5)


def test_lda(kaldi):
    save("train", *TRAIN)
    kaldi("ivector-compute-lda", "--dim=8", "ark:train.ark", "ark:train.utt2spk", "lda")
    ours, theirs = fit_lda(*TRAIN, 8), read_matrix("lda")
    matrix = np.column_stack([ours.matrix.T, ours.offset])
    assert_allclose(matrix * np.sign(np.vecdot(matrix, theirs))[:, None], theirs, atol=1e-4)


@pytest.mark.parametrize(("count", "shrinkage"), [(150, None), (10, 0)])
def test_plda_training(kaldi, count, shrinkage):
    train = speakers(count, range(1, 9), 20)
    save("train", *train)
    kaldi("ivector-compute-plda", "ark:train.spk2utt", "ark:train.ark", "plda")
    assert_same_model(Plda.fit(*train, shrinkage=shrinkage), "plda")


@pytest.mark.parametrize(("count", "within", "between"), [(400, 0.3, 0.7), (400, 0.75, 0.25), (37, 0.3, 0.7)])
def test_unsupervised_adaptation(kaldi, count, within, between):
    plda = Plda.fit(*TRAIN)
    write_plda("plda", (plda.mean, plda.transform, plda.psi))
    x, labels = speakers(count, 1, 20, world=1)
    save("domain", x, labels)
    scales = f"--within-covar-scale={within}", f"--between-covar-scale={between}"
    kaldi("ivector-adapt-plda", *scales, "plda", "ark:domain.ark", "adapted")
    assert_same_model(adapt_unsupervised(plda, x, within=within, between=between), "adapted")


def test_the_whole_recipe_trained_on_either_side(kaldi):
    save("train", *TRAIN)
    steps = ["ivector-subtract-global-mean mean.vec", "transform-vec transform.mat", "ivector-normalize-length"]
    kaldi("ivector-mean", "ark:train.ark", "mean.vec")
    kaldi(*steps[0].split(), "ark:train.ark", "ark:1.ark")
    kaldi("ivector-compute-lda", "--dim=12", "ark:1.ark", "ark:train.utt2spk", "transform.mat")
    kaldi(*steps[1].split(), "ark:1.ark", "ark:2.ark")
    kaldi(steps[2], "ark:2.ark", "ark:3.ark")
    kaldi("ivector-compute-plda", "ark:train.spk2utt", "ark:3.ark", "plda")
    expected = kaldi_scores(kaldi, [*steps, "ivector-plda-scoring plda"], *TEST)
    imported = read_kaldi_backend(mean="mean.vec", transform="transform.mat", plda="plda")
    trained = train_backend(*TRAIN, BackendSettings(lda=12, pooling="kaldi"))
    for backend in imported, replace(trained, scorer=replace(trained.scorer, rescale=True)):
        assert_allclose(our_scores(backend, *TEST), expected, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "text"),
    [
        (BackendSettings(lda=12, whiten=True, pooling="kaldi"), False),
        (BackendSettings(length_norm=False, pooling="exact"), True),
        (BackendSettings("cosine", lda=12), False),
    ],
)
def test_kaldi_scores_an_export_as_we_do(kaldi, settings, text, monkeypatch):
    backend = train_backend(*TRAIN, settings)
    programs = write_kaldi_backend("out", backend, text=text)
    monkeypatch.chdir("out")
    assert_allclose(our_scores(backend, *TEST), kaldi_scores(kaldi, programs, *TEST), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("rescale", [True, False])
def test_a_published_plda_scores_as_in_kaldi(kaldi, data, rescale):
    x = read_embeddings(data / "vbx/ES2005a.ark").vectors[::25, :128]
    x, labels = x / np.linalg.norm(x, axis=1, keepdims=True), np.arange(len(x)) % 15
    program = f"ivector-plda-scoring --normalize-length={str(rescale).lower()} {data / 'vbx/plda'}"
    backend = read_kaldi_backend(plda=data / "vbx/plda", rescale=rescale)
    assert_allclose(our_scores(backend, x, labels), kaldi_scores(kaldi, [program], x, labels), rtol=1e-4, atol=1e-3)


def test_a_transform_is_read_with_or_without_its_offset():
    matrix = np.arange(6.0).reshape(2, 3)
    write_array("transform.mat", matrix)
    write_array("mean.vec", np.zeros(3))
    for options in {"mean": "mean.vec"}, {"dim": 3}, {}:
        backend = read_kaldi_backend(transform="transform.mat", length_norm=False, **options)
        assert_allclose(backend.transform(np.ones((1, 3 if options else 2))), [[3, 12]])


def test_files_that_do_not_belong_together_are_refused():
    write_array("mean.vec", np.zeros(5))
    write_array("transform.mat", np.eye(3))
    write_plda("plda", (np.zeros(2), np.eye(2), np.ones(2)))
    with pytest.raises(EarmarkError, match="has 3 columns, but the vectors have 5"):
        read_kaldi_backend(mean="mean.vec", transform="transform.mat")
    with pytest.raises(EarmarkError, match=r"plda: .* gives 5 dimensions, but the next takes 2"):
        read_kaldi_backend(mean="mean.vec", plda="plda")


def test_what_kaldi_cannot_hold_is_refused(tmp_path):
    with pytest.raises(EarmarkError, match="Gaussian PLDA"):
        write_kaldi_backend("out", train_backend(*TRAIN, BackendSettings("heavy-tailed")))
    with pytest.raises(EarmarkError, match="plain cosine"):
        write_kaldi_backend("out", Backend())
    assert not list(tmp_path.iterdir())
