import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import numpy as np
import pytest
import scipy.fft
import soundfile
import soxr

from earmark.errors import ModelError
from earmark.frontend import cepstra, spectrum, trajectories
from earmark.frontend.energy_vad import energy_vad
from earmark.frontend.features import PRESETS, FeatureSettings, analyse, features, finish
from tests.conftest import ROOT

pytestmark = pytest.mark.filterwarnings("error")

SPEECH = soundfile.read(ROOT / "examples/john-1.flac", dtype="float32")[0]
CAMPPLUS = FeatureSettings(bands=80, scale=1)


def clip(rate):
    """Speech with a noise floor and a DC offset, exact in 16 bits."""
    samples = soxr.resample(SPEECH, 16000, rate)
    return (np.round(samples * 32768 + np.random.default_rng(0).normal(300, 20, len(samples))) / 32768).astype("f4")


def parse(text):
    return np.loadtxt(text[text.index("[") + 1 : text.index("]")].splitlines())


@pytest.fixture
def kaldi_features(kaldi, tmp_path):
    def compute(samples, settings):
        soundfile.write(tmp_path / "a.wav", (samples * 32768).astype(np.int16), settings.rate)
        (tmp_path / "wav.scp").write_text(f"a {tmp_path / 'a.wav'}\n")
        options = {
            "dither": 0,
            "sample-frequency": settings.rate,
            "num-mel-bins": settings.bands,
            "low-freq": settings.low_hz,
            "high-freq": settings.high_hz,
            "window-type": settings.window,
            "snip-edges": str(settings.snip_edges).lower(),
        }
        if settings.kind != "fbank":
            options["num-ceps"] = settings.cepstra
        if settings.kind == "plp":
            options["lpc-order"] = max(12, settings.cepstra - 1)
        flags = [f"--{name}={value}" for name, value in options.items()]
        return parse(kaldi(f"compute-{settings.kind}-feats", *flags, f"scp:{tmp_path / 'wav.scp'}", "ark,t:-"))

    return compute


@pytest.fixture
def kaldi_filter(kaldi, tmp_path):
    def run(program, values, *flags):
        np.savetxt(tmp_path / "a.ark", values, header="a [", footer="]", comments="")
        return parse(kaldi(program, *flags, f"ark,t:{tmp_path / 'a.ark'}", "ark,t:-"))

    return run


LIKE_KALDI = {name: settings for name, settings in PRESETS.items() if settings.kind != "htk"} | {
    "fbank": FeatureSettings(),
    "mfcc": FeatureSettings("mfcc"),
    "plp": FeatureSettings("plp"),
    "80 bands": FeatureSettings(bands=80),
    "hamming": FeatureSettings(bands=80, window="hamming", high_hz=-400),
    "22.05 kHz": FeatureSettings("mfcc", 22050, snip_edges=False),
    "44.1 kHz": FeatureSettings("plp", 44100, cepstra=5, low_hz=0),
}


@pytest.mark.parametrize("settings", LIKE_KALDI.values(), ids=LIKE_KALDI)
def test_features_match_kaldi(settings, kaldi_features):
    samples = clip(settings.rate)
    np.testing.assert_allclose(analyse(samples, settings).values, kaldi_features(samples, settings), atol=1e-3, rtol=0)


@pytest.mark.parametrize("size", [80, 130, 399, 400, 560])
def test_mirrored_edges_of_tiny_clips_match_kaldi(size, kaldi_features):
    samples, settings = clip(16000)[9000 : 9000 + size], FeatureSettings(snip_edges=False)
    np.testing.assert_allclose(features(samples, settings), np.atleast_2d(kaldi_features(samples, settings)), atol=1e-3)


@pytest.mark.parametrize("frames", [2, 7, 299, 301, 5000])
def test_deltas_and_sliding_normalisation_match_kaldi(frames, kaldi_filter):
    values = np.random.default_rng(0).normal(20, 3, (frames, 4)).astype(np.float32)
    for order in (1, 2):
        expected = kaldi_filter("add-deltas", values, f"--delta-order={order}")
        np.testing.assert_allclose(finish(values, FeatureSettings(deltas=order)), expected, atol=1e-4)
    for normalise, window, variance in [("sliding", 300, "false"), ("sliding-variance", 201, "true")]:
        flags = ["--center=true", f"--cmn-window={window}", f"--norm-vars={variance}"]
        result = finish(values, FeatureSettings(normalise=normalise, sliding_frames=window))
        np.testing.assert_allclose(result, kaldi_filter("apply-cmvn-sliding", values, *flags), atol=1e-4)


@pytest.mark.parametrize(
    ("threshold", "context", "proportion"), [(5.5, 2, 0.12), (5, 0, 0.6), (9, 2, 0.6), (9, 12, 0.28)]
)
def test_energy_vad_matches_kaldi(threshold, context, proportion, kaldi_features, kaldi_filter):
    samples = clip(16000)
    expected = kaldi_filter(
        "compute-vad",
        kaldi_features(samples, FeatureSettings("mfcc")),
        f"--vad-energy-threshold={threshold}",
        f"--vad-frames-context={context}",
        f"--vad-proportion-threshold={proportion}",
    )
    assert 0 < expected.mean() < 1
    log_energy = analyse(samples, CAMPPLUS).log_energy
    np.testing.assert_array_equal(
        energy_vad(log_energy, threshold=threshold, context=context, proportion=proportion), expected
    )


def plain_spectrum(samples, window):
    """The recipe step by step, frame by frame and in doubles, for 16 kHz."""
    rows = []
    for start in range(0, len(samples) - 399, 160):
        frame = samples[start : start + 400].astype(np.float64)
        frame -= frame.mean()
        frame -= 0.97 * np.concatenate([frame[:1], frame[:-1]])
        rows.append(np.abs(np.fft.rfft(frame * window, 512))[:256])
    return np.array(rows)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.003, 0), (0.003, 0.5)])
def test_nearly_empty_bands_of_telephone_audio_are_accurate(gain, offset):
    samples = gain * soxr.resample(soxr.resample(SPEECH, 16000, 8000), 8000, 16000) + offset
    power = plain_spectrum(samples, np.hanning(400) ** 0.85) ** 2
    expected = np.log(np.maximum(power @ spectrum.mel_filters(16000, 80, 20, 8000), cepstra.FLOOR))
    np.testing.assert_allclose(features(samples, CAMPPLUS), expected, atol=1e-3, rtol=0)


def test_htk_follows_its_formulas():
    samples = np.concatenate([np.zeros(1000, np.float32), clip(16000)])
    magnitudes = plain_spectrum(samples * 32768, np.hamming(400)) @ spectrum.mel_filters(16000, 24, 20, 7600)
    static = scipy.fft.dct(np.log(np.maximum(magnitudes, 1)))[:, :20] / np.sqrt(2 * 24)
    columns = [(static * (1 + 11 * np.sin(np.pi * np.arange(20) / 22)))[:, [*range(1, 20), 0]]]
    times = np.arange(len(static))
    for _ in range(2):
        columns.append(sum(k * columns[-1][np.clip(times + k, 0, times[-1])] for k in range(-2, 3)) / 10)
    result = features(samples, replace(PRESETS["htk-16k"], normalise="none"))
    np.testing.assert_allclose(result, np.hstack(columns), atol=1e-3)


def test_the_size_of_blocks_changes_nothing(monkeypatch):
    expected = features(SPEECH, PRESETS["plp-16k"])
    monkeypatch.setattr(spectrum, "BLOCK", 7)
    monkeypatch.setattr(cepstra, "PLP_BLOCK", 11)
    monkeypatch.setattr(trajectories, "BLOCK", 13)
    np.testing.assert_allclose(features(SPEECH, PRESETS["plp-16k"]), expected, atol=1e-4)


def test_threads_do_not_share_buffers():
    clips = [np.roll(SPEECH, 5000 * n) for n in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda samples: features(samples, CAMPPLUS), clips))
    np.testing.assert_array_equal(results, [features(samples, CAMPPLUS) for samples in clips])


def test_level_and_mean_normalisation():
    values = features(clip(16000), FeatureSettings())
    for normalise, expected in [("level", values - values.mean()), ("mean", values - values.mean(axis=0))]:
        np.testing.assert_allclose(features(clip(16000) / 8, FeatureSettings(normalise=normalise)), expected, atol=1e-4)


@pytest.mark.parametrize(
    "settings", [*PRESETS.values(), replace(CAMPPLUS, normalise="mean")], ids=[*PRESETS, "campplus"]
)
def test_hard_signals_give_finite_features(settings):
    tone = np.sin(np.arange(4000, dtype=np.float32))
    for samples in (tone[:0], tone[:1], tone[:400], tone, tone * 0, tone * 0 + 0.3, tone * 1e-30, tone * 2.0**32):
        result = features(samples, settings)
        assert result.dtype == np.float32 and result.shape[1] == settings.size
        assert np.isfinite(result).all()
        assert energy_vad(analyse(samples, settings).log_energy).shape == (len(result),)


def test_equal_settings_are_stored_alike():
    stored = json.dumps(asdict(FeatureSettings(low_hz=20, scale=1)))
    assert stored == json.dumps(asdict(FeatureSettings(low_hz=20.0, scale=1.0)))
    assert FeatureSettings(**json.loads(stored)) == FeatureSettings(scale=1)


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "lpcc"},
        {"rate": 0},
        {"rate": "16000"},
        {"bands": 200},
        {"bands": 10**9},
        {"kind": "mfcc", "cepstra": 24},
        {"high_hz": 9000},
        {"low_hz": 8000},
        {"low_hz": float("nan")},
        {"snip_edges": "false"},
        {"scale": 0},
        {"deltas": True},
        {"kind": "plp", "normalise": "level"},
        {"sliding_frames": 0},
    ],
)
def test_bad_settings_are_named(fields):
    with pytest.raises(ModelError, match=f"setting {list(fields)[-1]} is"):
        FeatureSettings(**fields)
