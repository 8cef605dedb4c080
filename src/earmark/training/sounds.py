"""Synthetic rooms, noises and music, for training without recordings of them. All are float32, at any level."""

import numpy as np
from scipy import fft

TABLE = 2048  # Samples in one period of an oscillator's wave.


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def wander(rng: np.random.Generator, size: int, knots: float) -> np.ndarray:
    """A line through about `knots` standard normal points."""
    points = rng.standard_normal(int(knots) + 2)
    return np.interp(np.linspace(0, len(points) - 1, size), np.arange(len(points)), points).astype(np.float32)


def room(rng: np.random.Generator, rate: int) -> np.ndarray:
    """A room response: the direct sound, a few echoes, then a noise tail whose high frequencies die sooner."""
    rt60 = log_uniform(rng, 0.15, 0.9)
    size = int(rt60 * rate)
    time = np.arange(size, dtype=np.float32) / rate
    tail = rng.standard_normal(size, dtype=np.float32)
    low = np.convolve(tail, np.hanning(9) / 4, "same")
    fall = -np.log(1000) * time / rt60
    response = low * np.exp(fall) + (tail - low) * np.exp(fall * rng.uniform(1, 2))
    response[rng.integers(int(0.05 * rate), size=12)] *= 4
    response[: int(rng.uniform(0.002, 0.01) * rate)] = 0
    response *= 10 ** (-rng.uniform(-8, 12) / 20) / np.linalg.norm(response)  # The direct-to-reverberant ratio.
    response[0] = 1
    return response.astype(np.float32)


def coloured_noise(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Steady noise from brown to blue, often with bumps in its spectrum."""
    length = fft.next_fast_len(max(size, 2), real=True)
    hertz = fft.rfftfreq(length, 1 / rate).astype(np.float32)
    bumps = wander(rng, len(hertz), int(rng.integers(30))) * rng.choice([0, 3, 8])
    gain = (hertz + 30) ** np.float32(rng.uniform(-1.2, 0.3)) * 10 ** (bumps / 20)
    spectrum = rng.standard_normal(2 * len(hertz), dtype=np.float32).view(np.complex64)
    return fft.irfft(spectrum * gain.astype(np.float32), length)[:size]


def surging_noise(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Noise that swells and fades, like wind, traffic or rustling."""
    decibels = wander(rng, size, size / rate * log_uniform(rng, 0.5, 20)) * rng.uniform(3, 12)
    return coloured_noise(rng, size, rate) * 10 ** (decibels / 20)


def knocks(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Sharp sounds that die away, like keys, steps and doors."""
    envelope, decay = np.zeros(size, np.float32), log_uniform(rng, 0.002, 0.12) * rate
    shape = np.exp(-np.arange(int(8 * decay), dtype=np.float32) / decay)
    for start in rng.integers(size, size=1 + int(size / rate * log_uniform(rng, 0.5, 10))):
        envelope[start : start + len(shape)] += shape[: size - start] * log_uniform(rng, 0.1, 1)
    return envelope * (coloured_noise if rng.random() < 0.7 else hum)(rng, size, rate)


def oscillate(rng: np.random.Generator, hertz: np.ndarray, rate: int, overtones: np.ndarray) -> np.ndarray:
    """A wave that follows the pitch `hertz`, whose k-th harmonic has the amplitude `overtones[k - 1]`."""
    overtones = overtones[: max(1, int(rate / 2 / hertz.max()))]  # Higher ones would alias.
    wave = fft.irfft(np.r_[0, overtones * np.exp(2j * np.pi * rng.random(len(overtones)))], TABLE) * TABLE / 2
    phase = np.cumsum(hertz, dtype=np.float64) * (TABLE / rate)
    return wave.astype(np.float32)[phase.astype(np.int64) % TABLE]


def timbre(rng: np.random.Generator) -> np.ndarray:
    count = int(log_uniform(rng, 2, 100))
    return np.arange(1, count + 1) ** -rng.uniform(0.3, 2.5) * rng.lognormal(0, 0.8, count)


def hum(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Mains hum, or a motor whose speed drifts."""
    if rng.random() < 0.4:
        return oscillate(rng, np.full(size, rng.choice([50, 60, 100, 120])), rate, timbre(rng))
    drift = wander(rng, size, size / rate * log_uniform(rng, 0.2, 2)) * log_uniform(rng, 0.002, 0.2)
    return oscillate(rng, log_uniform(rng, 30, 900) * np.exp(drift), rate, timbre(rng))


def tones(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Test tones, sweeps, sirens, ringing and key-pad beeps."""
    time = np.arange(size) / rate
    step = (time / log_uniform(rng, 0.06, 1.5)).astype(int)
    bends = [
        np.zeros(size),
        time / time[-1:].clip(1e-3) * rng.uniform(-4, 4),
        np.sin(2 * np.pi * time * log_uniform(rng, 0.2, 8)) * rng.uniform(0.02, 0.5),
        rng.uniform(-0.4, 0.4, step[-1] + 1)[step],
    ]
    bend = np.exp(bends[rng.integers(len(bends))])
    overtones = np.ones(1) if rng.random() < 0.6 else timbre(rng)
    pitches = [log_uniform(rng, 80, 4000) for _ in range(rng.integers(1, 3))]
    sound = np.sum([oscillate(rng, (pitch * bend).clip(20, 0.48 * rate), rate, overtones) for pitch in pitches], axis=0)
    return sound * (step % 2 == 0) if rng.random() < 0.5 else sound


def noise(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Any one of the noises above."""
    kinds = (coloured_noise, coloured_noise, surging_noise, knocks, hum, tones)
    return kinds[rng.integers(len(kinds))](rng, size, rate)


def music(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """One to four instruments, plucked or bowed, in one key and tempo, often with a drum."""
    beat, key = int(rng.uniform(0.12, 0.4) * rate), log_uniform(rng, 55, 110)
    scale = np.array([0, 2, 4, 5, 7, 9, 11])
    mix = np.zeros(size, np.float32)
    for _ in range(rng.integers(1, 5)):
        lengths = beat * rng.choice([1, 1, 2, 4], size // beat + 1) * rng.integers(1, 3)
        note = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[:size]
        age = ((np.arange(size) - (np.cumsum(lengths) - lengths)[note]) / rate).astype(np.float32)
        pitches = key * 2 ** (rng.integers(4) + rng.choice(scale, len(lengths)) / 12)
        vibrato = 1 + rng.choice([0, 0, 0.005, 0.02]) * np.sin(age * np.float32(2 * np.pi * rng.uniform(4, 7)))
        loudness = (rng.uniform(0.3, 1, len(lengths)) * (rng.random(len(lengths)) < 0.9)).astype(np.float32)
        envelope = np.minimum(age / log_uniform(rng, 0.003, 0.1), 1) * np.exp(-age / log_uniform(rng, 0.1, 3))
        wave = oscillate(rng, pitches[note] * vibrato, rate, timbre(rng))
        mix += wave / (wave.std() + 1e-9) * envelope * loudness[note]
    if rng.random() < 0.5:
        drum = coloured_noise(rng, size, rate)
        age = (np.arange(size) % (beat * rng.integers(1, 3)) / rate).astype(np.float32)
        mix += drum / (drum.std() + 1e-9) * np.exp(-age / log_uniform(rng, 0.01, 0.1)) * rng.uniform(0.5, 3)
    return mix


def cries(rng: np.random.Generator, size: int, rate: int) -> np.ndarray:
    """Calls pitched above a speaking voice, that rise and fall, like those of infants, birds and dogs."""
    sound, start = np.zeros(size, np.float32), 0
    pitch, seconds, overtones = log_uniform(rng, 380, 1400), log_uniform(rng, 0.12, 1.5), timbre(rng)
    while start < size:
        length = int(seconds * log_uniform(rng, 0.5, 1.5) * rate)
        arch = np.sin(np.linspace(0, np.pi, length, dtype=np.float32)).clip(0)
        bend = (arch - 0.7) * rng.uniform(0, 0.4) + wander(rng, length, 6 * seconds) * rng.uniform(0, 0.1)
        rasp = wander(rng, length, 300 * seconds) * log_uniform(rng, 0.002, 0.08)
        call = oscillate(rng, pitch * np.exp(bend + rasp), rate, overtones * rng.lognormal(0, 0.4, len(overtones)))
        sound[start : start + length] = (call * arch ** rng.uniform(0.2, 1.5))[: size - start]
        start += length + int(log_uniform(rng, 0.03, 1) * rate)
    return sound
