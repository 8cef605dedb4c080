"""Optimisers and their schedule."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


class Muon(torch.optim.Optimizer):
    """Nesterov momentum whose update is made orthogonal (Jordan et al., 2024), sized to match AdamW's.

    Torch's own takes no convolutions and always works in bf16, which is very slow on processors without it.
    """

    def __init__(self, weights: Iterable[Tensor], rate: float, decay: float) -> None:
        super().__init__(weights, {"lr": rate, "weight_decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                update = orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring every singular value near 1, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


def make_optimisers(
    name: str, network: nn.Module, heads: nn.Module, rate: float, decay: float
) -> list[torch.optim.Optimizer]:
    """Between them they cover every parameter. Biases and batch norms do not decay."""
    matrices = [p for p in network.parameters() if p.dim() > 1]
    head_matrices = [p for p in heads.parameters() if p.dim() > 1]
    vectors = [p for module in (network, heads) for p in module.parameters() if p.dim() <= 1]
    groups: list[dict[str, Any]] = [
        {"params": head_matrices + ([] if name == "muon" else matrices), "weight_decay": decay},
        {"params": vectors, "weight_decay": 0.0},
    ]
    if name == "sgd":
        return [torch.optim.SGD(groups, rate, momentum=0.9, nesterov=True, fused=True)]
    if name == "rmsprop":
        return [torch.optim.RMSprop(groups, rate, alpha=0.95)]
    adam = torch.optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True)
    return [adam, Muon(matrices, rate, decay)] if name == "muon" else [adam]


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


def rate_factor(step: int, steps: int) -> float:
    """Rise briefly, hold, and fall in a line to zero over the last 40% of the steps."""
    return min((step + 1) / min(0.05 * steps, 100), 1.0, (steps - step) / (0.4 * steps))


def descend(optimisers: list[torch.optim.Optimizer], rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate
        optimiser.step()
        optimiser.zero_grad()
