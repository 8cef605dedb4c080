import numpy as np
import onnx
import pytest
import torch

from earmark.audio.reading import read
from earmark.extractors import campplus as published
from earmark.extractors.neural import Extractor
from earmark.extractors.spec import extractor_id
from earmark.frontend.features import features
from earmark.networks.campplus import CamPlusPlus
from earmark.training.export import tape_graph


@pytest.fixture(scope="module")
def network(checkpoint):
    network = CamPlusPlus().eval().requires_grad_(False)
    network.load_state_dict(torch.load(checkpoint, weights_only=True))
    return network


@pytest.fixture(scope="module")
def exact(campplus):
    return Extractor(campplus.data.systems[0].extractor, float32=True)


@pytest.fixture(scope="module")
def fast(campplus):
    return campplus.embedders[0].extractor


@pytest.fixture(scope="module")
def clips(examples):
    return [features(read(path, 16000), published.FEATURES) for path in sorted(examples.glob("*.flac"))]


def cosines(a, b):
    return np.vecdot(a, b) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def waves(frames):
    return np.sin(0.01 * np.outer(np.arange(frames), np.arange(1, 81))).astype(np.float32)


def test_the_publishers_network_gives_these_values(exact):
    vectors = exact.embed([waves(50), waves(250)])
    np.testing.assert_allclose(vectors[:, :3], [[-0.7904, -0.1849, -0.1534], [-0.6828, 0.0122, 0.4274]], atol=2e-4)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [7.7103, 10.8040], atol=2e-4)


def test_a_tape_equals_torch_at_awkward_lengths(network, exact, clips):
    cut = [clips[0][:frames] for frames in (30, 31, 199, 200, 201, 203, 204, 377)]
    wanted = [network(torch.from_numpy(clip.T[None]))[0] for clip in cut]
    np.testing.assert_allclose(exact.embed(cut), np.stack(wanted), atol=2e-3)


def test_the_shipped_graph_is_that_of_the_torch_definition(network):
    made = onnx.load_from_string(tape_graph(network, published.LAYOUT, 80))
    assert made.graph == onnx.load_from_string((published.FILES / "campplus.onnx").read_bytes()).graph


def test_the_id_is_the_hash_of_the_weights_that_torch_reads(network, checkpoint):
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items() if tensor.is_floating_point()}
    ours = published.parts_of(checkpoint.read_bytes()).weights
    assert extractor_id(weights, published.FEATURES) == extractor_id(ours, published.FEATURES) == published.ID
    assert published.ID == "3cca5506dea6a14b"  # Users' galleries hold it.


@pytest.mark.parametrize("frames", [148, 350])
def test_eight_bits_keep_the_vector_whatever_shares_the_tape(fast, exact, clips, frames):
    cut = [clip[20 : 20 + frames] for clip in clips]
    together = fast.embed(cut)
    assert cosines(together, exact.embed(cut)).min() > 0.999
    assert cosines(together[::-1], fast.embed(cut[::-1])).min() > 0.9999
    assert cosines(together[2], fast.embed(cut[2:3])[0]) > 0.9999


def test_a_full_tape_gives_the_same_vectors_as_a_short_one(fast, clips):
    assert cosines(fast.embed([clips[2][:148]] * 16), fast.embed([clips[2][:148]])).min() > 0.9995


def test_a_clip_past_the_eight_bit_ranges_is_run_again(fast, exact, clips):
    cut = [clips[0][:350], 4 * clips[1][:350]]
    assert cosines(fast.embed(cut), exact.embed(cut))[1] > 0.99999
