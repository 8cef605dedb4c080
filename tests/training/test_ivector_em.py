import pickle
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from earmark.extractors.gmm import DiagonalGmm, FullGmm, Ubm
from earmark.extractors.variability import Variability
from earmark.training.ivector.blocks import Block, sample_frames
from earmark.training.ivector.steps import Stage
from earmark.training.ivector.ubm import train_diagonal, train_full
from earmark.training.ivector.variability import alignment, statistics_of, train_variability

SIZE, DIM, RANK = 6, 4, 3
RNG = np.random.default_rng(0)
MEANS = 6 * RNG.standard_normal((SIZE, DIM))
ROOTS = np.eye(DIM) + 0.25 * RNG.standard_normal((SIZE, DIM, DIM))  # A frame is its mean plus noise @ root.
LOADINGS = 0.3 * RNG.standard_normal((SIZE, DIM, RANK))
EVEN = np.full(SIZE, 1 / SIZE)
PLANTED = Ubm(DiagonalGmm(EVEN, MEANS, np.square(ROOTS).sum(axis=1)), FullGmm(EVEN, MEANS, np.linalg.inv(ROOTS)), 4)


def draw(rng, frames, vector=(0,) * RANK):
    owners = rng.integers(SIZE, size=frames)
    white = rng.standard_normal((frames, DIM)) + (LOADINGS @ vector)[owners]
    return (MEANS[owners] + np.einsum("td,tde->te", white, ROOTS[owners])).astype(np.float32)


def pickling(work, jobs, ahead):
    """As on a cluster, nothing is shared with the work."""
    return (pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(work))(pickle.loads(pickle.dumps(j))))) for j in jobs)


@pytest.fixture
def stage(tmp_path):
    return Stage(pickling, 2, tmp_path / "stage")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Three blocks of 100 clips, and the vectors that made them."""
    rng, folder = np.random.default_rng(1), tmp_path_factory.mktemp("blocks")
    vectors, lengths, blocks = rng.standard_normal((3, 100, RANK)), rng.integers(100, 300, (3, 100)), []
    for number in range(3):
        frames = np.concatenate([draw(rng, *each) for each in zip(lengths[number], vectors[number], strict=True)])
        arrays = {"frames": frames, "lengths": lengths[number]}
        block = Block({}).extended(folder / f"frames{number}", lambda _, arrays=arrays: arrays)
        blocks.append(block.extended(folder / f"aligned{number}", lambda each: alignment(PLANTED, each)))
    return blocks, vectors


def densities(frames, gmm):
    shapes = zip(gmm.means, np.linalg.inv(gmm.whiteners @ gmm.whiteners.mT), strict=True)
    return np.column_stack([multivariate_normal(*shape).logpdf(frames) for shape in shapes]) + np.log(gmm.weights)


@pytest.mark.parametrize("full", [PLANTED.full, None])
def test_scores_and_posteriors_agree_with_scipy(full):
    frames, ubm = 5 * np.random.default_rng(2).standard_normal((5000, DIM), np.float32), replace(PLANTED, full=full)
    chosen, scores = ubm.score(frames)
    best = np.argsort(-densities(frames, FullGmm.of(ubm.diagonal)), axis=1)[:, :4]
    assert np.mean(np.sort(chosen) == np.sort(best)) > 0.999
    np.testing.assert_allclose(scores, np.take_along_axis(densities(frames, ubm.gaussians), chosen, 1), rtol=1e-4)
    shares, expected = softmax(scores, axis=1), np.zeros((len(frames), SIZE))
    np.put_along_axis(expected, chosen, np.where(shares < 0.025, 0, shares), axis=1)
    np.testing.assert_allclose(ubm.align(frames).toarray(), expected / expected.sum(axis=1, keepdims=True), atol=1e-4)


def test_the_ubm_s_likelihood_never_falls_and_reaches_that_of_the_planted_mixture(stage):
    frames = draw(np.random.default_rng(3), 40_000)
    diagonal, first = train_diagonal(frames, 8, 10, stage.then("diagonal"))
    full, second = train_full(frames, Ubm(diagonal, None, 3), 8, stage.then("full"))
    assert np.diff(first).min() > -1e-5 and np.diff(second).min() > -1e-5 and second[-1] > second[0] + 0.1
    found, wanted = (logsumexp(densities(frames, gmm), axis=1).mean() for gmm in (full, PLANTED.full))
    assert found == pytest.approx(wanted, abs=0.02) and found == pytest.approx(second[-1], abs=0.01)


def test_repeated_frames_a_constant_column_and_spare_components_do_no_harm(stage):
    rng = np.random.default_rng(4)
    frames = rng.permutation(np.vstack([draw(rng, 300), np.ones((300, DIM), np.float32)]))
    frames[:, 0] = 0
    diagonal, first = train_diagonal(frames, 48, 6, stage.then("diagonal"))
    full, second = train_full(frames, Ubm(diagonal, None, 5), 5, stage.then("full"))
    assert len(full.weights) == 48 and np.isfinite(full.whiteners).all()
    assert np.diff(first).min() > -1e-3 and np.diff(second).min() > -1e-3


def test_a_planted_subspace_is_recovered_and_the_likelihood_never_falls(planted, stage):
    blocks, vectors = planted
    loadings, gains = train_variability(blocks, PLANTED.full, RANK, 10, stage)
    assert np.diff(gains).min() > -1e-6 and gains[-1] > gains[0]
    found, wanted = loadings.reshape(-1, RANK), LOADINGS.reshape(-1, RANK)
    assert np.degrees(subspace_angles(found, wanted)).max() < 5
    assert np.linalg.norm(found @ found.T - wanted @ wanted.T) < 0.2 * np.linalg.norm(wanted @ wanted.T)
    extracted = Variability.of(loadings, PLANTED.full).extract(statistics_of(blocks[0], MEANS))
    assert np.linalg.lstsq(extracted, vectors[0])[1].sum() < 0.1 * np.square(vectors[0]).sum()


def test_an_i_vector_is_the_ridge_solution_over_its_frames(planted):
    block = planted[0][0]
    frames = block.pieces("frames")[1]
    roots = np.sqrt(PLANTED.align(frames).toarray())[..., None]
    white = np.einsum("tcd,cde->tce", frames[:, None] - MEANS, PLANTED.full.whiteners)
    design = np.vstack([(roots[..., None] * LOADINGS).reshape(-1, RANK), np.eye(RANK)])
    expected = np.linalg.lstsq(design, np.append(roots * white, np.zeros(RANK)))[0]
    vectors = Variability.of(LOADINGS.astype(np.float32), PLANTED.full).extract(statistics_of(block, MEANS))
    np.testing.assert_allclose(vectors[1], expected, atol=1e-4)


def test_a_stopped_fit_resumes_to_the_same_result_without_repeating_a_step(planted, stage):
    def stop(title, done, total):
        if done == 2:
            raise KeyboardInterrupt

    expected = train_variability(planted[0], PLANTED.full, RANK, 3, replace(stage.then("other"), workers=1))
    with pytest.raises(KeyboardInterrupt):
        train_variability(planted[0], PLANTED.full, RANK, 3, replace(stage, progress=stop))
    steps = count()
    resumed = train_variability(planted[0], PLANTED.full, RANK, 3, replace(stage, progress=lambda *_: next(steps)))
    assert next(steps) == 1
    np.testing.assert_allclose(resumed[0], expected[0], atol=1e-5)
    np.testing.assert_allclose(resumed[1], expected[1], atol=1e-6)


def test_a_sample_of_frames_mixes_all_the_blocks(planted):
    sample = sample_frames(planted[0], 3000, np.random.default_rng(0))
    assert 2997 <= len(sample) <= 3000
    for block in planted[0]:
        own = set(map(bytes, block["frames"].astype(np.float16)))
        assert 60 < sum(bytes(row) in own for row in sample[:300]) < 140


@pytest.mark.parametrize("dim", [31, 32, 70])
def test_whiteners_wider_than_a_strip_give_the_same_densities(dim):
    rng = np.random.default_rng(dim)
    whiteners = np.linalg.qr(rng.standard_normal((3, dim, dim)))[0] * rng.uniform(0.2, 5, (3, 1, dim))
    gmm, frames = FullGmm(np.full(3, 1 / 3), rng.standard_normal((3, dim)), whiteners), rng.standard_normal((50, dim))
    chosen = rng.permuted(np.tile(np.arange(3, dtype=np.int16), (50, 1)), axis=1)[:, :2]
    expected = np.take_along_axis(densities(frames, gmm), chosen, axis=1)
    np.testing.assert_allclose(gmm.score(frames.astype(np.float32), chosen), expected, rtol=1e-5)
