import numpy as np
import pytest
from nara_wpe.utils import istft, stft
from nara_wpe.wpe import wpe_v8

from earmark.audio.reading import read
from earmark.frontend import wpe as module
from earmark.frontend.wpe import dereverberate, wpe

RATE = 8000


@pytest.fixture(scope="module")
def speech(examples):
    return read(examples / "john-1.flac", RATE)


def in_room(speech, channels):
    """What the microphones hear, and the same with only the first 30 ms of each response."""
    rng, decay = np.random.default_rng(0), np.exp(-np.arange(4000) / 600)
    responses = np.column_stack([np.ones(channels), 0.06 * rng.standard_normal((channels, 4000)) * decay])
    wet, early = (
        np.column_stack([np.convolve(speech, each[:size])[: len(speech)] for each in responses]) for size in (None, 240)
    )
    return (wet + 1e-4 * rng.standard_normal(wet.shape)).astype(np.float32), early


def decibels(got, wanted):
    return 20 * np.log10(np.linalg.norm(got - wanted) / np.linalg.norm(wanted) + 1e-20)


@pytest.mark.parametrize(
    ("channels", "options"), [(1, {}), (2, {}), (3, {"taps": 4, "delay": 2}), (4, {"taps": 5}), (5, {"taps": 3})]
)
def test_spectra_match_nara_wpe(speech, channels, options):
    spectra = stft(in_room(speech, channels)[0].T, 256, 64).transpose(2, 0, 1)[::3]
    got, expected = wpe(spectra, **options), wpe_v8(spectra, **options)
    assert np.median([decibels(*pair) for pair in zip(got, expected, strict=True)]) < -90
    # With so little noise, the bin of the steady fundamental is at the limit of 32 bits, and decides the total.
    assert decibels(got, expected) < -35 < -20 < decibels(spectra, expected)


@pytest.mark.parametrize("channels", [1, 2])
def test_samples_match_nara_wpe(speech, channels):
    wet = in_room(speech, channels)[0]
    expected = istft(wpe_v8(stft(wet.T, 256, 64).transpose(2, 0, 1)).transpose(1, 2, 0), 256, 64).T[: len(wet)]
    assert decibels(dereverberate(wet, RATE), expected) < -45


def test_more_microphones_remove_more_of_the_late_reverberation(speech):
    wet, early = in_room(np.tile(speech, 2), 4)
    left = [decibels(dereverberate(wet[:, :count], RATE)[:, 0], early[:, 0]) for count in (1, 4)]
    assert left[1] + 1 < left[0] < decibels(wet[:, 0], early[:, 0]) - 0.3


def test_blocks_join_without_a_seam(speech, monkeypatch):
    wet, early = in_room(np.tile(speech, 3), 2)
    monkeypatch.setattr(module, "BLOCK_SECONDS", len(speech) // RATE + 1)
    result, middle = dereverberate(wet, RATE), len(wet) // 2
    for span in (slice(None), slice(middle, middle + 400), slice(middle - 400, middle)):
        assert decibels(result[span], early[span]) < decibels(wet[span], early[span]) - 1


def test_gain_copies_of_a_channel_and_digital_silence_change_little(speech):
    wet = in_room(speech, 1)[0][:, 0]
    expected = dereverberate(wet, RATE)
    for gain in (1e-5, 2.0**31):
        assert decibels(dereverberate(wet * gain, RATE) / gain, expected) < -45
    assert decibels(dereverberate(np.column_stack([wet, -wet / 2]), RATE)[:, 0], expected) < -45
    padded = dereverberate(np.pad(wet, 125 * 64), RATE)[125 * 64 : -125 * 64]
    assert decibels(padded, expected) < decibels(wet, expected) - 10


@pytest.mark.parametrize("channels", [1, 12])
@pytest.mark.parametrize("size", [0, 1, 700, 9000])
def test_odd_sounds_never_grow_and_short_ones_survive(size, channels):
    noise = np.random.default_rng(0).standard_normal((size, channels)).astype(np.float32)
    tone = np.sin(np.arange(size)[:, None] * 0.3 + np.arange(channels))
    for samples in (0 * noise, 1 + 0 * noise, tone, noise * (np.arange(size) == 500)[:, None]):
        result = dereverberate(samples, RATE)
        assert result.shape == samples.shape and np.linalg.norm(result) <= 1.5 * np.linalg.norm(samples)
    assert not size or decibels(dereverberate(noise, RATE), noise) < -6
