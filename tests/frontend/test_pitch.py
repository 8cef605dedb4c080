import numpy as np
import pytest
import soundfile

from earmark.audio.reading import read
from earmark.formats.kaldi_archive import read_archive
from earmark.frontend.features import PRESETS, analyse, features
from earmark.frontend.pitch import RATE, pitch_features, track_pitch


@pytest.mark.parametrize("name", ["john-1", "ljspeech-2"])
def test_pitch_agrees_with_kaldi(kaldi, examples, tmp_path, name):
    soundfile.write(tmp_path / "a.wav", read(examples / f"{name}.flac", RATE), RATE)
    (tmp_path / "wav.scp").write_text(f"a {tmp_path}/a.wav\n")
    kaldi("compute-kaldi-pitch-feats", "--sample-frequency=8000", f"scp:{tmp_path}/wav.scp", f"ark:{tmp_path}/a.ark")
    ((_, expected),) = read_archive(tmp_path / "a.ark")
    hertz, correlation = track_pitch(read(tmp_path / "a.wav", RATE))
    voiced, errors = expected[:, 0] > 0.8, np.abs(np.log(hertz / expected[:, 1]))
    assert voiced.sum() > 100 and np.mean(errors[voiced] < 0.05) > 0.98 and np.median(errors[voiced]) < 0.005
    assert np.abs(correlation - expected[:, 0])[voiced].mean() < 0.01


@pytest.mark.parametrize("low", [60, 110, 250])
def test_a_glide_is_followed_without_its_fundamental(low):
    hertz = np.geomspace(low, 1.5 * low, RATE)
    samples = sum(np.sin(2 * np.pi * k * np.cumsum(hertz) / RATE) / k for k in range(2, 7))
    found = track_pitch(samples)[0]
    np.testing.assert_allclose(found[:-2], hertz[120::80][: len(found) - 2], rtol=0.025)


@pytest.mark.parametrize("size", [0, 199, 200, 279, 280])
def test_silence_has_finite_features(size):
    result = pitch_features(np.zeros(size, np.float32))
    assert result.shape == (max(0, 1 + (size - 200) // 80), 2) and np.isfinite(result).all()


def test_the_bottleneck_input_lies_beside_the_cepstra_at_any_rate(examples):
    wide, narrow = (read(examples / "john-1.flac", rate) for rate in (16000, RATE))
    joined = features(wide, PRESETS["sbn-16k"])
    np.testing.assert_allclose(joined[:, :60], features(wide, PRESETS["htk-16k"]), atol=1e-4)
    assert np.abs(joined[:, 60:] - features(narrow, PRESETS["sbn-8k"])[:, 60:]).mean() < 0.01
    np.testing.assert_allclose(joined[:, 60:].mean(axis=0), 0, atol=1e-4)
    for size in (399, 400, 559, 560):
        assert analyse(wide[:size], PRESETS["sbn-16k"]).values.shape == (1 + (size - 400) // 160, 46)
