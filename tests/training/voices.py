"""Made-up speakers. Each has a pitch and a vocal tract, and each session its own microphone and noise."""

import numpy as np
import soundfile
from scipy.signal import lfilter

RATE = 8000
VOWELS = np.array([[730, 1090, 2440], [270, 2290, 3010], [300, 870, 2240], [530, 1840, 2480], [570, 840, 2410]])


def utterance(rng, pitch, tract):
    syllables = []
    for _ in range(9):
        size = rng.integers(1200, 2000)
        hertz = pitch * np.exp(np.linspace(*rng.normal(0, 0.04, 2), size))
        sound = np.diff(np.floor(np.cumsum(hertz) / RATE), prepend=0)
        for formant in VOWELS[rng.integers(len(VOWELS))] * tract:
            sound = lfilter([1], [1, -2 * 0.95 * np.cos(2 * np.pi * formant / RATE), 0.95**2], sound)
        syllables.append((sound - sound.mean()) / sound.std() * np.hanning(size) * rng.uniform(0.5, 1))
    samples = lfilter([1, rng.uniform(-0.7, 0.7)], 1, np.concatenate(syllables))
    return 0.05 * (samples / samples.std() + rng.normal(0, 10 ** rng.uniform(-2.5, -0.7), len(samples)))


def write_speakers(folder, count, sessions=4, seed=0):
    rng = np.random.default_rng(seed)
    for speaker in range(count):
        pitch, tract = 90 * 3 ** rng.random(), rng.uniform(0.75, 1.25)
        for session in range(sessions):
            (place := folder / f"person{seed}-{speaker}" / f"day{session}").mkdir(parents=True)
            soundfile.write(place / "clip.wav", utterance(rng, pitch, tract), RATE)
    return folder
