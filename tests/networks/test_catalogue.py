import pytest
import torch

from earmark.networks.catalogue import NETWORKS
from earmark.networks.ftdnn import SemiOrthogonal


def parameters(name, inputs):
    with torch.device("meta"):
        return sum(p.numel() for p in NETWORKS[name](inputs, 1.0).parameters())


def test_resnet34_has_the_size_that_wespeaker_publishes():
    assert round(parameters("resnet34", 80) / 1e6, 2) == 6.63


def test_tdnn_has_the_size_that_snyder_publishes():
    assert round(parameters("tdnn", 24) / 1e6, 1) == 4.2


@pytest.mark.parametrize(
    ("name", "pooled", "dimension"),
    [
        ("tdnn", 3000, 512),
        ("etdnn", 3000, 512),
        ("ftdnn", 4096, 512),
        ("retdnn", 3000, 768),
        ("resnet34", 2560, 256),
        ("resnet50", 10240, 256),
    ],
)
def test_pooled_and_embedding_sizes_are_the_papers(name, pooled, dimension):
    with torch.device("meta"):
        network = NETWORKS[name](40, 1.0).eval()
        features = torch.zeros(2, 40, 50)
        assert 2 * network.frames(features).shape[1] == pooled
        assert network(features).shape == (2, dimension)


@pytest.mark.parametrize(("name", "context"), [("tdnn", 7), ("etdnn", 11), ("retdnn", 11), ("ftdnn", 16)])
def test_context_is_the_papers(name, context):
    torch.manual_seed(0)
    features = torch.randn(1, 8, 61, requires_grad=True)
    NETWORKS[name](8, 0.125).eval().frames(features)[0, :, 30].sum().backward()
    reached = features.grad[0].abs().sum(dim=0).nonzero()
    assert (reached.min(), reached.max()) == (30 - context, 30 + context)


@pytest.mark.parametrize("spread", [0.1, 1, 10])
def test_semi_orthogonal_step_converges_from_any_scale(spread):
    torch.manual_seed(0)
    layer = SemiOrthogonal(64, 32, 2, bias=False)
    layer.weight.data *= spread
    for _ in range(40):
        layer.constrain()
    rows = layer.weight.flatten(1)
    torch.testing.assert_close(rows @ rows.T, torch.eye(32), atol=1e-4, rtol=0)
