import numpy as np
import pytest

from earmark.audio import reading
from earmark.audio.reading import Part, read
from earmark.errors import AudioError
from tests.audio.media import OTHER, RATE, SPEECH, at_rate, ffmpeg, likeness, sndfile

pytestmark = pytest.mark.filterwarnings("error")


def mixed(*channels):
    return read((np.stack(channels, 1), RATE), RATE)


def hiss(size, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, size).astype(np.float32)


DEAD = {
    "silence": lambda speech: np.zeros_like(speech),
    "a DC offset": lambda speech: np.full_like(speech, 0.3),
    "dither": lambda speech: hiss(len(speech), 3e-5),
    "hiss": lambda speech: hiss(len(speech), 0.01),
    "hiss louder than the speech": lambda speech: hiss(len(speech), 0.3),
    "hiss with a click": lambda speech: hiss(len(speech), 0.003) + (np.arange(len(speech)) == 9000),
    "hum": lambda speech: 0.1 * np.sin(2 * np.pi * 50 / RATE * np.arange(len(speech))),
    "rumble": lambda speech: np.cumsum(hiss(len(speech), 1e-3)),
    "faint crosstalk": lambda speech: speech / 300,
    "opposite phase": lambda speech: -speech,
    "a copy": lambda speech: speech,
}


@pytest.mark.parametrize("second", DEAD)
@pytest.mark.parametrize("opening", [0, 40])
@pytest.mark.parametrize("gain", [1, 0.003])
def test_stereo_equals_the_mono_clip(second, opening, gain):
    silence = np.zeros(opening * RATE, np.float32)
    live, dead = (gain * np.concatenate([silence, side]) for side in (SPEECH, DEAD[second](SPEECH)))
    assert np.abs(mixed(live, dead) - live).max() < 1e-7
    assert np.abs(mixed(dead, live) - (dead if second == "opposite phase" else live)).max() < 1e-7


@pytest.mark.parametrize("gain", [1, 0.05])
def test_two_people_are_both_kept(gain):
    np.testing.assert_allclose(mixed(SPEECH, gain * OTHER), (SPEECH + gain * OTHER) / 2, atol=1e-7)


@pytest.mark.parametrize("rate", [8000, 48000])
def test_speech_in_loud_hiss_is_told_from_hiss(rate):
    speech, other = at_rate(SPEECH, rate), at_rate(OTHER, rate)
    noisy, noise = speech + hiss(len(speech), speech.std(), 1), hiss(len(speech), speech.std(), 2)
    np.testing.assert_array_equal(read((np.stack([noise, noisy]), rate), rate), noisy)
    np.testing.assert_allclose(read((np.stack([other, noisy]), rate), rate), (other + noisy) / 2, atol=1e-7)


def test_opposite_phase_in_noise():
    left, right = SPEECH + hiss(len(SPEECH), 0.03, 1), hiss(len(SPEECH), 0.03, 2) - 0.7 * SPEECH
    np.testing.assert_allclose(mixed(left, right), (left - right) / 2, atol=1e-7)


@pytest.mark.parametrize("frames", [2, 100, 20000])
def test_silence_stays_silence(frames):
    np.testing.assert_array_equal(mixed(np.zeros(frames), np.zeros(frames)), np.zeros(frames))


@pytest.mark.parametrize("channels", [6, 8])
def test_surround_sound_with_speech_in_the_centre(channels, saved):
    samples = np.zeros((len(SPEECH), channels), np.float32)
    samples[:, 2] = SPEECH
    result = read(saved(ffmpeg("mp4", "aac", samples=samples)), RATE)
    assert likeness(result, SPEECH) > 0.98
    assert result.std() == pytest.approx(SPEECH.std(), rel=0.05)


@pytest.mark.parametrize(
    "write", [lambda x: sndfile("FLAC", samples=x), lambda x: ffmpeg("matroska", "flac", samples=x)]
)
def test_a_recording_too_long_to_keep_is_decoded_twice(write, saved, monkeypatch):
    monkeypatch.setattr(reading, "KEPT_SAMPLES", 1000)
    np.testing.assert_allclose(read(saved(write(np.stack([SPEECH, -SPEECH], 1))), RATE), SPEECH, atol=1e-4)


@pytest.mark.parametrize(("subtype", "rate"), [("ULAW", 8000), ("ALAW", 8000), ("PCM_16", 8000), ("PCM_16", 16000)])
def test_a_telephone_call_asks_for_a_channel(subtype, rate, saved):
    path = saved(sndfile("NIST", subtype, rate, np.stack([SPEECH, OTHER], 1)))
    with pytest.raises(AudioError, match="--channel"):
        read(path, RATE)
    assert likeness(read(path, RATE, Part(channel=1)), SPEECH) > 0.9
    assert likeness(read(path, RATE, Part(channel=2)), OTHER) > 0.9
