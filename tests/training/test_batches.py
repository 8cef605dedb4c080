import numpy as np
import pytest

from earmark.training.neural.batches import Crops, random_curve
from earmark.training.neural.corpus import ENTRY, Corpus
from earmark.training.neural.settings import NeuralSettings
from earmark.training.settings import changed


def crops_of(tmp_path, speakers, **changes):
    """Each clip is 30 frames that all hold its own number."""
    table = {"features": {"bands": 4, "normalise": "none"}, "data": {"copies": 1, "speeds": [1]}, "mask": 0}
    settings = changed(NeuralSettings(), table | changes)
    np.arange(len(speakers), dtype=np.float16).repeat(30 * 4).tofile(tmp_path / "rows")
    entries = np.array([(30 * clip, 30, clip, 0, 0.3) for clip in range(len(speakers))], ENTRY)
    corpus = Corpus(tmp_path / "rows", entries, [], settings.features, settings.data)
    return Crops(corpus, np.array(speakers), settings, None)


@pytest.mark.parametrize("frames", [20, 30, 70])
def test_a_crop_stays_in_its_clip_and_is_paired_with_another_of_its_speaker(tmp_path, frames):
    speakers = np.array([1, 0, 1, 2, 0, 1])
    features, labels = crops_of(tmp_path, speakers, crop_frames=frames).draw(200, np.random.default_rng(0))
    assert features.shape == (200, 4, frames) and (features == features[:, :1, :1]).all()
    clips = features[:, 0, 0].long().numpy()
    assert (speakers[clips] == labels.numpy()).all() and (labels[:100] == labels[100:]).all()
    assert ((clips[:100] == clips[100:]) == (speakers[clips[:100]] == 2)).all()


@pytest.mark.parametrize(("balance", "share"), [(0, 0.9), (0.5, 0.75), (1, 0.5)])
def test_balance_sets_how_often_a_talkative_speaker_is_drawn(tmp_path, balance, share):
    crops = crops_of(tmp_path, [0] + 9 * [1], balance=balance, crop_frames=16)
    assert crops.draw(2000, np.random.default_rng(0))[1].float().mean() == pytest.approx(share, abs=0.04)


def test_a_random_curve_has_its_stated_size():
    rng = np.random.default_rng(0)
    decibels = 10 * np.log10(np.exp([random_curve(64, 3, rng) for _ in range(500)]))
    assert decibels.std() == pytest.approx(3, rel=0.1)
