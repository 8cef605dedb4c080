import copy

import pytest
import torch

from earmark.networks.catalogue import NETWORKS
from earmark.training.optimisers import orthogonalised
from earmark.training.speedups import channels_last


@pytest.mark.parametrize("name", sorted(NETWORKS.keys() - {"campplus"}))  # Its pooling takes no 64-bit floats.
def test_fast_layout_changes_neither_outputs_nor_gradients_nor_statistics(name):
    torch.manual_seed(0)
    plain = NETWORKS[name](11, 0.06).double()
    fast = copy.deepcopy(plain)
    features = torch.randn(3, 11, 19, dtype=torch.float64)
    expected = plain.frames(features)
    direction = torch.randn_like(expected)
    expected.backward(direction)
    with channels_last(fast):
        found = fast.frames(features)
        found.backward(direction)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close([p.grad for p in fast.parameters()], [p.grad for p in plain.parameters()])
    torch.testing.assert_close(*([b for b in n.buffers() if b.is_floating_point()] for n in (fast, plain)))
    assert not any("forward" in vars(module) or module._forward_hooks for module in fast.modules())


@pytest.mark.parametrize("shape", [(16, 48), (48, 16)])
def test_muon_update_keeps_the_singular_vectors_and_levels_the_values(shape):
    torch.manual_seed(0)
    matrix = 100 * torch.randn(shape)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    levels = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(levels, levels.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < levels.diag().min() < levels.diag().max() < 1.3


def test_a_narrow_strided_shortcut_neither_crashes_nor_changes():
    conv, x = torch.nn.Conv2d(8, 16, 1, 2), torch.randn(64, 8, 40, 127)
    (expected,) = torch.autograd.grad(conv(x).square().mean(), conv.weight)
    with channels_last(conv):
        for _ in range(2):
            (found,) = torch.autograd.grad(conv(x.to(memory_format=torch.channels_last)).square().mean(), conv.weight)
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=1e-3)
