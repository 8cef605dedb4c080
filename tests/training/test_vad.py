from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from earmark.audio.reading import read
from earmark.extractors import vad
from earmark.training import vad as training
from earmark.training.augment import Augmenter, AugmentSettings
from earmark.training.vad_scenes import RATE, UNKNOWN, Scenes, speech_labels

EXAMPLES = Path(__file__).parents[2] / "examples"


def scenes_of(speaker, seed, count):
    clips = [read(path, RATE) for path in sorted(EXAMPLES.glob(f"{speaker}-*.flac"))]
    return Scenes.simulate(np.random.default_rng(seed), clips, Augmenter(AugmentSettings()), count)


@pytest.fixture(scope="module")
def network():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "BATCH_FRAMES", 4000)
        return training.train_detector(scenes_of("john", 0, 25), steps=80)


@pytest.fixture(scope="module")
def held_out():
    scenes, rng = scenes_of("ljspeech", 1, 15), np.random.default_rng(1)
    return [scenes.example(rng, 300) for _ in range(60)]


def test_labels_follow_loudness_and_span_short_pauses():
    levels = np.repeat([0, 1, 0, 1, 0, 1, 0], [50, 40, 20, 40, 60, 5, 50])  # A short pause, a long one and a click.
    clean = (levels.repeat(160) + 1e-3) * np.random.default_rng(0).standard_normal(160 * len(levels))
    assert vad.runs(speech_labels(clean)).tolist() == [[50, 150]]


def test_it_learns_and_the_saved_file_works_on_another_voice(network, held_out, tmp_path):
    training.save_detector(network, tmp_path / "vad.npz")
    weights = vad.load_weights(tmp_path / "vad.npz")
    scores = np.concatenate([vad.speech_probabilities(fbank, weights) for fbank, _ in held_out])
    labels = np.concatenate([labels for _, labels in held_out])
    assert roc_auc_score(labels[labels != UNKNOWN], scores[labels != UNKNOWN]) > 0.85


@pytest.mark.parametrize("frames", [4, 48, 300])
def test_numpy_matches_torch(network, held_out, frames):
    fbank = held_out[0][0][:frames]
    with torch.no_grad():
        expected = network(torch.from_numpy(vad.network_input(fbank[None])))[0].sigmoid()
    np.testing.assert_allclose(vad.speech_probabilities(fbank, network.arrays()), expected, atol=1e-4)
