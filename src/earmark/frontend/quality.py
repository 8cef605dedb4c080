"""Measures of a clip's channel, from the 80-band filter bank of its speech at 16 kHz.

Voiceprints store them by name, so a definition never changes: a better measure gets a new name.
"""

import numpy as np

DECIBELS = 10 / np.log(10)
BASS, VOICE, TREBLE = slice(1, 7), slice(12, 55), slice(64, 74)  # About 60-200 Hz, 400-3,200 Hz and 4.5-6.3 kHz.


def measure_quality(fbank: np.ndarray) -> dict[str, float]:
    """Measure (T, 80) log energies, in decibels.

    `bass` and `treble` are relative to the band that every channel passes; a telephone line takes both away.
    `contrast` is how far the quiet moments within speech lie under the loud ones; noise and reverberation fill them.
    """
    bass, voice, treble = (DECIBELS * fbank[:, band].mean(axis=1) for band in (BASS, VOICE, TREBLE))
    ranked = np.sort(voice)
    quiet, middle, high = ranked[[len(voice) // 10, len(voice) // 2, len(voice) * 9 // 10]]
    loud = voice >= middle
    return {
        "bass": float((bass - voice)[loud].mean()),
        "treble": float((treble - voice)[loud].mean()),
        "contrast": float(high - quiet),
    }
