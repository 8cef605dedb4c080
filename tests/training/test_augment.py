import numpy as np
import pytest
import soundfile
from scipy import signal

from earmark.errors import EarmarkError
from earmark.training import augment, sounds
from earmark.training.augment import Augmenter, AugmentSettings
from earmark.training.codecs import CODECS, TELEPHONE_CODECS, transcode

RATE = 16000
HARD = {"reverb": 0.7, "equalise": 0.8, "clip": 0.3, "telephone": 0.4, "narrowband": 0.2, "codec": 0.3}


def only(**steps):
    return AugmentSettings(**dict.fromkeys(augment.STEPS, 0) | steps)


def voice(seed=0, size=2 * RATE + 7, rate=RATE):
    """A buzz with a wandering pitch and syllables, between 400 and 3,000 Hz, which every channel passes."""
    rng = np.random.default_rng(seed)
    buzz = signal.sawtooth(2 * np.pi * np.cumsum(140 * np.exp(0.2 * sounds.wander(rng, size, 8))) / rate)
    shaped = signal.sosfilt(signal.butter(6, [400, 3000], "bandpass", fs=rate, output="sos"), buzz)
    return (0.1 * shaped * np.sin(np.arange(size) / rate * 10) ** 2).astype(np.float32)


def white(size=4 * RATE):
    return 0.05 * np.random.default_rng(1).standard_normal(size, dtype=np.float32)


def snr(clean, changed):
    """Of the part of `changed` that is a multiple of `clean`, to the rest."""
    kept = clean * (clean @ changed) / (clean @ clean)
    return 10 * np.log10(np.sum(kept**2) / np.sum((changed - kept) ** 2))


def lag(clean, changed):
    return signal.correlate(changed, clean).argmax() - (len(clean) - 1)


def gain(clean, changed, hertz):
    grid, before = signal.welch(clean, RATE, nperseg=512)
    return np.interp(hertz, grid, 10 * np.log10(signal.welch(changed, RATE, nperseg=512)[1] / before))


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize("name", CODECS)
def test_a_codec_is_lossy_but_keeps_length_timing_and_level(name, rate):
    clean = voice(rate=rate) * np.float32(0.01)
    coded = transcode(clean, rate, name)
    assert (coded.shape, coded.dtype) == (clean.shape, np.float32)
    assert abs(lag(clean, coded)) <= 1
    assert 3 < snr(clean, coded) < 55
    assert coded.std() == pytest.approx(clean.std(), rel=0.25)


@pytest.mark.parametrize("name", ["mulaw", "alaw"])
def test_g711_has_its_textbook_snr(name):
    assert snr(voice(), transcode(voice(), RATE, name)) == pytest.approx(37.5, abs=1.5)


@pytest.mark.parametrize("name", TELEPHONE_CODECS)
def test_a_call_keeps_only_the_telephone_band(name):
    call = augment.telephone(white(), RATE, name)
    middle, low, high = gain(white(), call, [1000, 60, 5000])
    assert low < middle - 6 and high < middle - 30
    assert abs(lag(voice(), augment.telephone(voice(), RATE, name))) <= 1


def test_narrowband_drops_the_top_octave_and_nothing_else():
    low, high = gain(white(), augment.narrowband(white(), RATE), [3000, 4500])
    assert abs(low) < 0.1 and high < -60
    assert snr(voice(), augment.narrowband(voice(), RATE)) > 30


@pytest.mark.parametrize("kind", ["noise", "music", "babble"])
@pytest.mark.parametrize("wanted", [5, 15])
def test_an_added_sound_has_the_snr_that_was_asked_for(kind, wanted):
    settings = only(**{kind: 1, f"{kind}_snr": (wanted, wanted)})
    augmenter = Augmenter(settings, voices=lambda rng: voice(rng.integers(1, 99), RATE))
    for seed in range(6):
        clean = voice(size=5 * RATE)
        changed = augmenter(clean, np.random.default_rng(seed))
        assert snr(clean, changed) == pytest.approx(wanted, abs=0.5)
        assert lag(clean, changed) == 0
        assert changed.std() == pytest.approx(clean.std(), rel=0.01)


def test_reverberation_is_convolution_moved_back_to_the_direct_sound():
    response = np.pad(sounds.room(np.random.default_rng(0), RATE), (300, 0))
    wet = augment.reverberate(white(), response)
    assert snr(signal.fftconvolve(white(), response)[300:][: len(wet)], wet) > 80
    assert lag(white(), wet) == 0
    assert wet.std() == pytest.approx(white().std(), rel=0.01)


def test_synthetic_rooms_decay_like_real_ones():
    for seed in range(20):
        response = sounds.room(np.random.default_rng(seed), RATE)
        left = 10 * np.log10(np.cumsum(response[:0:-1] ** 2)[::-1])  # Schroeder's backward integral.
        assert 0.07 < 3 * (np.argmax(left < left[0] - 25) - np.argmax(left < left[0] - 5)) / RATE < 1
        assert np.abs(response).argmax() == 0


def test_equalisation_follows_its_curve_with_no_delay():
    shaped = augment.equalise(white(), RATE, [1000, 3000], [6, -6])
    low, middle, high = gain(white(), shaped, [500, 2000, 5000])
    assert (low - middle, high - middle) == pytest.approx((6, -6), abs=0.2)
    assert lag(white(), shaped) == 0


def test_microphones_differ():
    changed = [Augmenter(only(equalise=1))(white(), np.random.default_rng(seed)) for seed in range(20)]
    assert 3 < np.std([np.diff(gain(white(), one, [300, 3000])) for one in changed]) < 15
    assert {lag(white(), one) for one in changed} == {0}


def test_clipping_flattens_only_the_peaks():
    clean, clipped = voice(), augment.clip(voice(), 0.5)
    limit = np.abs(clean).max() / 2
    assert np.abs(clipped).max() == pytest.approx(limit)
    assert np.array_equal(clipped[np.abs(clean) < limit], clean[np.abs(clean) < limit])


@pytest.mark.parametrize("factor", [0.9, 1.1])
def test_speed_moves_pitch_and_length(factor):
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(RATE, dtype=np.float32) / RATE)
    changed = Augmenter(only(speeds=(factor,)))(tone, np.random.default_rng(0))
    assert len(changed) == pytest.approx(RATE / factor, abs=1)
    assert np.abs(np.fft.rfft(changed, RATE)).argmax() == round(1000 * factor)


@pytest.mark.parametrize("size", [0, 1, 399, 9001])
@pytest.mark.parametrize("level", [0, 0.3])
def test_any_chain_repeats_and_stays_in_range(size, level):
    clean = (white(size) * 20 * level).clip(-1, 1)
    before, augmenter = clean.copy(), Augmenter(AugmentSettings(**HARD))
    for seed in range(25):
        changed = augmenter(clean, np.random.default_rng(seed))
        assert (changed.shape, changed.dtype) == (clean.shape, np.float32)
        assert np.all(np.abs(changed) <= 1)
        assert np.array_equal(changed, augmenter(clean, np.random.default_rng(seed)))
    assert np.array_equal(clean, before)


def test_folders_supply_rooms_and_every_part_of_a_long_noise(tmp_path):
    (tmp_path / "rooms").mkdir(), (tmp_path / "noises/deep").mkdir(parents=True)
    soundfile.write(tmp_path / "rooms/echo.WAV", np.bincount([50, 850], [0.8, 0.4]), RATE)
    time = np.arange(6 * 8000) / 8000
    tones = np.concatenate([np.sin(2 * np.pi * hertz * time) for hertz in (500, 1500, 2500)])
    soundfile.write(tmp_path / "noises/deep/long.flac", 0.5 * tones, 8000)
    (tmp_path / "noises/._long.flac").write_text("A Mac leaves these.")

    wet = Augmenter(only(reverb=1, room_folder=str(tmp_path / "rooms")))(white(), np.random.default_rng(0))
    assert snr(white() + np.pad(white(), (800, 0))[:-800] / 2, wet) > 50
    noisy = Augmenter(only(noise=1, noise_folder=str(tmp_path / "noises")))
    heard = {np.abs(np.fft.rfft(noisy(white(RATE), np.random.default_rng(seed)))).argmax() for seed in range(20)}
    assert heard == {500, 1500, 2500}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reverb": 40}, "reverb is 40"),
        ({"noise": 0.9}, r"noise \+ music \+ babble is 1.15"),
        ({"noise_snr": (15, 0)}, "lowest, highest"),
        ({"codecs": ("amr",)}, "Choose from gsm"),
        ({"speeds": ()}, "factors"),
        ({"music_folder": "missing"}, "no such folder"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(EarmarkError, match=message):
        Augmenter(AugmentSettings(**settings))
