import platform
from dataclasses import replace

import numpy as np
import pytest
import torch

from earmark.extractors.neural import Extractor
from earmark.extractors.rounding import write_roundings
from earmark.frontend.features import FeatureSettings
from earmark.networks.tdnn import Tdnn
from earmark.training.export import export
from earmark.training.quantise import fit_roundings, watch


@pytest.mark.skipif(platform.machine().lower() not in ("x86_64", "amd64"), reason="8 bits are used only on x86")
def test_a_rounded_network_keeps_its_vectors_and_the_nudges_help():
    torch.manual_seed(0)
    rng, network, settings = np.random.default_rng(0), Tdnn(23, 0.125).eval(), FeatureSettings()
    mixing = rng.normal(size=(4, 23))  # Features move together, which is what the nudges use.
    clips = [((rng.normal(size=(150, 4)) + rng.normal(size=4)) @ mixing).astype(np.float32) for _ in range(208)]
    roundings = fit_roundings(watch(network, clips[8:], lambda name: True))
    spec = export(network, settings)
    exact = Extractor(spec).embed(clips[:8])

    def error(table):
        parts = replace(spec.parts(), rounding=write_roundings(table))
        rounded = Extractor(replace(spec, parts=lambda: parts)).embed(clips[:8])
        return np.linalg.norm(rounded - exact) / np.linalg.norm(exact - exact.mean(axis=0))

    nearest = {name: replace(one, nudges=0 * one.nudges) for name, one in roundings.items()}
    assert 0 < error(roundings) < min(0.05, error(nearest))
