import numpy as np

from earmark.backend.arrays import unit_length
from earmark.training.denoiser import train_denoiser


def test_it_removes_a_channel_from_speakers_that_it_never_saw():
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(6000, 16)) * (np.arange(16) < 12)
    noisy = clean + rng.normal(size=(6000, 16)) * 3 * (np.arange(16) >= 12)
    denoiser = train_denoiser(noisy[:5000], clean[:5000], hidden=64)

    def likeness(vectors):
        return (unit_length(vectors) * unit_length(clean[5000:])).sum(axis=1).mean()

    assert likeness(noisy[5000:]) < 0.6 and likeness(denoiser.apply(noisy[5000:])) > 0.9
