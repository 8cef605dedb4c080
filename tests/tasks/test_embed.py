import io
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import earmark
from earmark.audio.reading import read
from earmark.extractors.campplus import FEATURES
from earmark.tasks import speech
from earmark.tasks.speech import Speech

RATE = 16000


@pytest.fixture(scope="module")
def clip(examples):
    return read(examples / "john-1.flac", RATE)


def saved(samples):
    soundfile.write(file := io.BytesIO(), samples, RATE, "PCM_16", format="WAV")
    file.seek(0)
    return file


def silence(seconds):
    return np.zeros(int(seconds * RATE), np.float32)


CHANGES = {
    "a silent channel": lambda x: saved(np.c_[0 * x, x]),
    "opposite phase": lambda x: saved(np.c_[x, -x]),
    "50 dB quieter": lambda x: (x * 10**-2.5, RATE),
    "on the 16-bit scale": lambda x: (x * 32768, RATE),
    "30 s of silence": lambda x: saved(np.r_[silence(15), x, silence(15)]),
    "five minutes of silence": lambda x: (np.r_[silence(300), x], RATE),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_same_speech_gives_the_same_answer(campplus, clip, change):
    verdict = campplus.verify((clip, RATE), CHANGES[change](clip))
    a, b = campplus.embed((clip, RATE)).vector, campplus.embed(CHANGES[change](clip)).vector
    assert a @ b / np.linalg.norm(a) / np.linalg.norm(b) > 0.995
    assert verdict.same and verdict.speech_seconds[0] == pytest.approx(verdict.speech_seconds[1], abs=0.1)


@pytest.mark.parametrize("detect", [True, False])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: silence(3),
        lambda x: silence(3) + 0.25,
        lambda x: x[RATE : RATE + 100],
        lambda x: x[RATE : RATE + 4000],
        lambda x: np.r_[silence(2), x[RATE : RATE + 3500], silence(2)],
    ],
)
def test_too_little_speech_gives_no_features(clip, make, detect):
    with pytest.raises(earmark.NoSpeechError, match=r"needs 0\.3 s"):
        next(Speech(FEATURES, detect=detect).pieces((make(clip), RATE)))


@pytest.mark.parametrize(("seconds", "whole"), [(55, True), (65, False), (250, False)])
def test_long_speech_comes_in_pieces_with_nothing_lost(clip, seconds, whole):
    lengths = [len(piece) for piece in Speech(FEATURES, detect=False).pieces((np.resize(clip, seconds * RATE), RATE))]
    assert sum(lengths) == pytest.approx(100 * seconds, abs=5)
    assert (len(lengths) == 1) == whole
    assert min(lengths) >= speech.PIECE_FRAMES and max(lengths) <= speech.WHOLE_FRAMES


def test_a_long_recording_is_its_speaker_to_the_end(campplus, clip, examples):
    other = read(examples / "ljspeech-1.flac", RATE)
    long = campplus.embed((np.r_[np.resize(other, RATE), np.resize(clip, 75 * RATE)], RATE))
    assert long.speech_seconds > 60
    assert campplus.verify(long, examples / "john-2.flac") and not campplus.verify(long, examples / "ljspeech-2.flac")


def test_many_threads_can_make_the_first_call_together(examples):
    code = f"""
import threading, earmark
from concurrent.futures import ThreadPoolExecutor
model, start = earmark.load("builtin"), threading.Barrier(8)
def embed(_):
    start.wait()
    return model.embed({str(examples / "john-1.flac")!r}).vector.tobytes()
assert len(set(ThreadPoolExecutor(8).map(embed, range(8)))) == 1
"""
    assert subprocess.run([sys.executable, "-c", code], timeout=300).returncode == 0
