import numpy as np
import pytest
import soundfile
from kymatio.scattering1d.frontend.numpy_frontend import ScatteringNumPy1D

from earmark.errors import EarmarkError
from earmark.frontend.scattering import ScatteringSettings, log_scattering, scatter
from earmark.frontend.windows import Windows

USUAL = ScatteringSettings()


@pytest.fixture(scope="module")
def speech(examples):
    return soundfile.read(examples / "john-1.flac", dtype="float32")[0]


@pytest.mark.parametrize(
    ("octaves", "first", "second", "length"),
    [(9, 8, 1, 8000), (9, 8, 1, 32001), (8, 16, 1, 6000), (7, 4, 2, 15001), (6, 1, 1, 20000), (7, 12, 0, 4096)],
)
def test_it_matches_kymatio(speech, octaves, first, second, length):
    """The longer signals span several blocks."""
    samples = speech[8000 : 8000 + length]
    theirs = ScatteringNumPy1D(octaves, length, (first, second or 1), max_order=2 if second else 1)(samples).T
    ours = scatter(samples, ScatteringSettings(octaves, first, second))
    assert ours.shape == theirs.shape and ours.dtype == np.float32
    assert np.linalg.norm(ours - theirs) < 1e-5 * np.linalg.norm(theirs)
    # The faintest paths are millions of times below the strongest, and near the rounding of 32 bits.
    assert (np.linalg.norm(ours - theirs, axis=0) < 0.01 * np.linalg.norm(theirs, axis=0)).all()


def test_a_modulated_tone_gives_its_carrier_and_its_depth():
    """Wavelet 16 is two octaves under the first. A tone's S1 is pi/4 of its mean |x|."""
    time = np.arange(16000)
    carrier = 1 / (1 + 2 ** (3 / 8)) / 4
    steady = log_scattering(np.sin(2 * np.pi * carrier * time), USUAL)[15]
    assert steady[:62].argmax() == 16 and steady[16] == pytest.approx(np.log(np.pi / 4), abs=1e-3)
    beating = log_scattering(np.sin(2 * np.pi * carrier * time) * (1 + np.sin(2 * np.pi * 0.003 * time) / 2), USUAL)[15]
    assert beating[16] == pytest.approx(steady[16], abs=0.03)
    assert (beating[62:] - steady[62:]).max() > 5


def test_the_normalised_map_ignores_gain(speech):
    loud, quiet = (log_scattering(gain * speech[8000:24000], USUAL) for gain in (10, 1))
    assert loud.shape == (31, 299) and np.abs(loud - quiet).mean() < 0.01


@pytest.mark.parametrize("length", [0, 1, 2, 511, 513, 5000])
def test_any_length_of_silence_gives_finite_values(length):
    values = log_scattering(np.zeros(length, np.float32), USUAL)
    assert np.isfinite(values).all() and abs(len(values) - length / 512) <= 1


def test_settings_out_of_range_are_refused():
    with pytest.raises(EarmarkError, match="octaves is 20"):
        ScatteringSettings(octaves=20)


@pytest.mark.parametrize("count", [1, 99, 160, 161, 1000, 1234])
def test_windows_cover_every_row(count):
    windows, rows = Windows(0.01, 0.005), np.arange(count, dtype=np.float32)[:, None]
    cut = windows.cut(rows, starts := windows.starts(count))
    assert cut.shape[1:] == (160, 1) and set(cut.ravel()) == set(range(count))
    assert (np.diff(starts) <= 80).all()


def test_the_last_block_may_have_any_size():
    """A steady tone has the same coefficients in every frame, wherever the blocks end."""
    settings = ScatteringSettings(6, 1, 1)
    for frames in range(1, 240):
        values = scatter(np.cos(np.pi * np.arange(64 * frames + 1) / 4), settings)
        np.testing.assert_allclose(values[:, 1:3], np.tile(values[0, 1:3], (len(values), 1)), rtol=1e-4)
        assert len(values) in (frames, frames + 1)
