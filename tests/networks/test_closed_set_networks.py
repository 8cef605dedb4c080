import numpy as np
import pytest
import torch
from scipy.signal import firwin

from earmark.errors import EarmarkError
from earmark.extractors.closed_set import Classifier
from earmark.networks.sincnet import SincFilters
from earmark.training.closed_set.loop import build, to_onnx
from earmark.training.closed_set.settings import HwstcnnSettings, RawCnnSettings, SincNetSettings, preset
from earmark.training.settings import changed
from earmark.training.speedups import channels_last


def test_sinc_filters_are_scipys_band_passes():
    filters = SincFilters(80, 16000, 1)
    kernels, low = filters.kernels().detach().numpy(), 50 + filters.low.detach().numpy()
    high = low + 50 + filters.band.detach().numpy()
    assert (low[0], high[-1]) == pytest.approx((80, 8000), abs=0.01)
    for number in (0, 30, 78):
        theirs = firwin(251, [low[number], high[number]], pass_zero=False, fs=16000)
        np.testing.assert_allclose(kernels[number], theirs / theirs[125], atol=2e-4)


def test_the_published_hwstcnn_has_the_dense_layer_of_its_description():
    assert preset(HwstcnnSettings, "paper").body().size == 64 * 299 * 2


@pytest.mark.parametrize(
    ("kind", "scale", "changes"),
    [
        (HwstcnnSettings, "small", {}),
        (HwstcnnSettings, "small", {"window": 2, "hop": 1, "frame_step": 4}),
        (HwstcnnSettings, "paper", {}),
        (SincNetSettings, "small", {}),
        (SincNetSettings, "small", {"free_filters": True, "window": 0.053}),
        (SincNetSettings, "paper", {"hidden": 16, "hop": 0.2}),
        (RawCnnSettings, "small", {"window": 0.1575}),
        (RawCnnSettings, "small", {"form": "long"}),
    ],
)
def test_the_graph_gives_what_training_computes(kind, scale, changes):
    settings = changed(preset(kind, scale), changes)
    windows, network = settings.windows, build(settings, 3)
    rows = windows.rows(np.random.default_rng(0).normal(0, 0.1, 14000).astype(np.float32))
    batch = torch.from_numpy(windows.cut(rows, windows.starts(len(rows))))
    with torch.no_grad(), channels_last(network):
        network(torch.cat([batch, -batch]))  # Moves the batch norms off their start.
        wanted = network.eval()(batch).mean(0).numpy()
    np.testing.assert_allclose(Classifier(to_onnx(network, windows), windows).logits(rows), wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        (RawCnnSettings, {"window": 0.157}, "window is 0.157. Make it more than 0.158"),
        (SincNetSettings, {"stride": 64}, "lower the stride"),
        (HwstcnnSettings, {"hop": 0}, "hop is 0.0"),
        (HwstcnnSettings, {"stride": 2}, "no setting 'stride'"),
        (HwstcnnSettings, {"window": 10, "mean_over_time": False}, "weights, and a model holds"),
    ],
)
def test_settings_that_cannot_work_are_refused(kind, changes, message):
    with pytest.raises(EarmarkError, match=message):
        build(changed(kind(), changes), 2484)
