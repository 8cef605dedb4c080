from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from earmark.audio.reading import read
from earmark.extractors import vad
from earmark.frontend.features import analyse
from earmark.training import augment, sounds

RATE = 16000
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.flac"))


def detect(samples):
    return vad.speech_frames(analyse(samples.astype(np.float32), vad.SETTINGS).values)


def marks(text):
    return np.array([letter == "#" for letter in text], bool)


@pytest.fixture(params=EXAMPLES, ids=lambda path: path.stem)
def speech(request):
    return augment.match_power(read(request.param, RATE), 0.05**2)


def test_the_weights_are_small():
    assert vad.WEIGHTS.stat().st_size < 500_000


def test_loud_frames_of_clean_speech_are_kept(speech):
    energy = analyse(speech, vad.SETTINGS).log_energy
    assert detect(speech)[energy > np.percentile(energy, 95) - np.log(100)].mean() > 0.99


@pytest.mark.parametrize("decibels", [-30, 30])
def test_level_changes_little(speech, decibels):
    assert np.mean(detect(speech * 10 ** (decibels / 20)) == detect(speech)) > 0.95


@pytest.mark.parametrize("hiss", [0, 1e-4, 1e-3])
@pytest.mark.parametrize("frames", [3000, 3001])
def test_padding_adds_and_takes_next_to_nothing(speech, hiss, frames):
    padding = np.random.default_rng(0).normal(0, hiss, frames * 160)
    alone, padded = detect(speech), detect(np.concatenate([padding, speech, padding]))
    assert np.sum(padded != np.pad(alone, frames)) <= 20


def test_speech_survives_calls_rooms_and_noise(speech):
    rng, clean = np.random.default_rng(0), detect(speech)
    distant = augment.reverberate(speech, sounds.room(rng, RATE))
    for changed in (
        augment.narrowband(speech, RATE),
        augment.telephone(speech, RATE),
        augment.add(distant, sounds.coloured_noise(rng, len(speech), RATE), 5),
    ):
        assert detect(changed)[clean].mean() > 0.9


def test_a_voice_in_another_room_is_left_out_but_the_quiet_side_of_a_call_is_not(speech):
    faint, pause = speech * 10 ** (-35 / 20), np.zeros(RATE)

    def share_of_faint(before, hiss):
        samples = np.concatenate([before, pause, faint, pause])
        found = detect(samples + np.random.default_rng(0).normal(0, hiss, len(samples)))
        return found[(len(before) + RATE // 2) // 160 :].sum() / detect(speech).sum()

    assert share_of_faint(speech, hiss=4e-4) == 0
    assert share_of_faint(pause, hiss=4e-4) > 0.7
    assert share_of_faint(speech, hiss=1e-5) > 0.9


def test_half_a_second_is_enough(speech):
    clean = detect(speech)
    starts = [start for start in range(0, len(clean) - 50, 10) if clean[start : start + 50].all()]
    assert np.mean([detect(speech[start * 160 :][: RATE // 2]).sum() >= 30 for start in starts]) > 0.85


@pytest.mark.parametrize("level", [0, 1e-3, 0.5])
def test_tones_and_white_noise_are_never_speech(level):
    time = np.arange(3 * RATE) / RATE
    for hertz in (50, 120, 220, 440, 1000, 3000):
        assert not detect(level * np.sin(2 * np.pi * hertz * time)).any()
        assert not detect(level * np.sign(np.sin(2 * np.pi * hertz * time))).any()
    assert not detect(level * np.random.default_rng(0).standard_normal(60 * RATE)).any()


@pytest.mark.parametrize("kind", [sounds.noise, sounds.music])
def test_synthetic_sounds_are_refused(kind):
    made = [augment.match_power(kind(np.random.default_rng(seed), 4 * RATE, RATE), 0.05**2) for seed in range(50)]
    assert sum(detect(sound).sum() >= 30 for sound in made) <= 1


def test_real_noises_are_refused(data):
    assert np.mean([detect(read(path, RATE)).sum() < 30 for path in (data / "noise/dev").iterdir()]) >= 0.95


@pytest.mark.parametrize("count", [*range(10), 63, 130, 30_001])
def test_every_length_gives_one_answer_a_frame(count):
    fbank = np.random.default_rng(0).normal(-5, 3, (count, 80))
    before, probabilities, speech = fbank.copy(), vad.speech_probabilities(fbank), vad.speech_frames(fbank)
    assert probabilities.shape == speech.shape == (count,) and speech.dtype == bool
    assert np.all((probabilities >= 0) & (probabilities <= 1))
    assert np.array_equal(fbank, before)


def test_threads_do_not_disturb_each_other():
    fbanks = [analyse(read(path, RATE), vad.SETTINGS).values for path in EXAMPLES] * 10
    with ThreadPoolExecutor(4) as pool:
        for fbank, together in zip(fbanks, pool.map(vad.speech_probabilities, fbanks), strict=True):
            np.testing.assert_allclose(together, vad.speech_probabilities(fbank), atol=1e-5)


def test_runs_span_short_pauses_only():
    assert vad.runs(marks("##..#...##.")).tolist() == [[0, 2], [4, 5], [8, 10]]
    assert vad.runs(marks(".#..#...###"), pause=2).tolist() == [[1, 5], [8, 11]]
    assert vad.runs(marks("...")).shape == vad.runs(marks("")).shape == (0, 2)


def test_a_doubtful_stretch_counts_only_near_sure_speech():
    probabilities = np.zeros(5000)
    probabilities[500:540] = probabilities[4000:4040] = 0.8
    probabilities[700:740] = 0.5
    assert not vad.decide(probabilities).any()
    probabilities[90:100], probabilities[100:150], probabilities[170:200] = 0.8, 1, 0.8
    assert vad.runs(vad.decide(probabilities)).tolist() == [[90, 200], [500, 540]]
