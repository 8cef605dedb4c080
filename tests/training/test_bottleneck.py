from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch

from earmark.audio.reading import read
from earmark.errors import EarmarkWarning, FitError
from earmark.formats.clip import Clip
from earmark.frontend.features import PRESETS
from earmark.training import descent
from earmark.training.ivector import bottleneck as training
from earmark.training.ivector.blocks import store_speech
from earmark.training.ivector.frame_labels import aligned, match_alignments
from earmark.training.ivector.settings import BottleneckSettings
from earmark.training.ivector.steps import Stage

SETTINGS = BottleneckSettings(hidden=24, size=4, epochs=12, rate=0.03)


@pytest.fixture
def stage(tmp_path):
    return Stage(lambda work, jobs, ahead: map(work, jobs), 1, tmp_path / "stage")


def piece(rng):
    """Runs of three sounds, each too faint to tell from one frame, in columns far from unit scale."""
    labels = np.repeat(rng.integers(3, size=20), 30)
    return (100 + 20 * (np.eye(3, 5)[labels] + rng.standard_normal((600, 5)))).astype(np.float16), 7 * labels


def trained(stage):
    pieces = [piece(np.random.default_rng(seed)) for seed in range(8)]
    return training.train_bottleneck(pieces, SETTINGS, stage, torch.device("cpu"), 0)


def test_the_features_tell_unseen_frames_apart_and_see_31_frames(stage):
    bottleneck, _ = trained(stage)
    values, labels = piece(np.random.default_rng(99))
    features = bottleneck.apply(values := values.astype(np.float32))

    def accuracy(x):
        x = np.column_stack([x, np.ones(len(x))])
        return np.mean(7 * (x @ np.linalg.lstsq(x, np.eye(3)[labels // 7])[0]).argmax(axis=1) == labels)

    assert accuracy(features) > 0.9 > 0.7 > accuracy(values)
    np.testing.assert_allclose(np.cov(features.T), np.eye(4), atol=0.5)
    values[300] += 50
    moved = np.flatnonzero(np.abs(bottleneck.apply(values) - features).max(axis=1) > 1e-5)
    assert (moved[0], moved[-1]) == (285, 315)


def test_a_stopped_network_resumes_to_the_same_weights(stage, monkeypatch):
    def stop(title, done, total):
        assert done > 20 or "second" not in title or not seen, "a step was repeated"
        if "second" in title and done == 20:
            seen.append(done)
            raise KeyboardInterrupt

    expected, seen = trained(stage.then("unbroken")), []
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        trained(replace(stage, progress=stop))
    resumed = trained(replace(stage, progress=stop))
    assert np.array_equal(resumed[0].second[2], expected[0].second[2]) and np.array_equal(resumed[1], expected[1])


def test_alignments_follow_the_frames_that_the_voice_detector_keeps(examples, stage, tmp_path, monkeypatch):
    monkeypatch.setattr("earmark.tasks.speech.SPAN_SECONDS", 4)
    speech = read(examples / "john-1.flac", 8000)[: 3 * 8000]
    soundfile.write(tmp_path / "a.wav", np.tile(np.pad(speech, (16000, 0)), 3), 8000)
    clips = [Clip("x/a.wav", tmp_path / "a.wav"), Clip("b.flac", examples / "john-2.flac")]
    blocks, _ = store_speech(clips, PRESETS["sbn-8k"], 1, stage)
    (tmp_path / "ali").write_text(f"other 1 2\nx/a {' '.join(map(str, range(1498)))}\n")
    with pytest.warns(EarmarkWarning, match="aligns 1 of 2"):
        alignments = match_alignments(tmp_path / "ali", clips)
    ((inputs, labels),) = aligned(blocks, alignments, clips, 10**6, 0)
    assert inputs.shape == (len(labels), 26) and 700 < len(labels) < 1000 and (labels >= 190).all()
    _, first, last = np.intersect1d(labels, labels - 1000, return_indices=True)
    assert np.corrcoef(inputs[first, 5], inputs[last, 5])[0, 1] > 0.98  # Frames 10 s apart are the same sound.
    with pytest.raises(FitError, match="has 1500 frames, but its alignment has 500"):
        list(aligned(blocks, {0: np.zeros(500)}, clips, 10**6, 0))
    with pytest.raises(FitError, match=r"no alignment of any training clip.*b\.flac"):
        match_alignments(tmp_path / "ali", clips[1:])
