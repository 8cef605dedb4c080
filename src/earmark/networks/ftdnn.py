"""The factorised TDNN of Povey et al. (2018), with the layers of Villalba et al. (2019)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from earmark.networks.base import Network
from earmark.networks.layers import TdnnLayer, masked, scaled

# By layer number: how far each factor reaches, and whose bottlenecks join the second factor's input.
LAYERS = {
    2: (2, ()),
    3: (0, ()),
    4: (3, ()),
    5: (0, (3,)),
    6: (3, ()),
    7: (3, (2, 4, 6)),
    8: (3, ()),
    9: (0, (4, 6, 8)),
}


class SemiOrthogonal(nn.Conv1d):
    """A linear map whose rows training keeps orthonormal."""

    def reset_parameters(self) -> None:
        nn.init.normal_(self.weight, std=self.weight[0].numel() ** -0.5)

    @torch.no_grad()
    def constrain(self) -> None:
        """One step of M <- M - (MM' - I)M / 2, which converges quadratically near the answer."""
        m = self.weight.flatten(1)
        product = m @ m.T
        # The step diverges once an eigenvalue passes 5, so it is shortened by a bound on the largest.
        step = 0.5 * (3 / torch.linalg.matrix_norm(product @ product).sqrt()).clamp(max=1)
        self.weight -= (step * (product @ m - m)).view(self.weight.shape)


class FactorisedLayer(nn.Module):
    """Offsets (-reach, 0) into a bottleneck, then offsets (0, reach) out of it."""

    def __init__(self, inputs: int, bottleneck: int, outputs: int, reach: int, skips: int) -> None:
        super().__init__()
        self.reach = reach
        taps, dilation = (2, reach) if reach else (1, 1)
        self.narrow = SemiOrthogonal(inputs, bottleneck, taps, dilation=dilation, bias=False)
        self.widen = nn.Conv1d(bottleneck, outputs, taps, dilation=dilation)
        self.skip = nn.Conv1d(skips * bottleneck, outputs, 1, bias=False) if skips else None
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, skips: list[Tensor], mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the output and the bottleneck."""
        if self.reach:
            bottleneck = self.narrow(pad(masked(x, mask), (self.reach, 0)))
            x = self.widen(pad(masked(bottleneck, mask), (0, self.reach)))
        else:
            bottleneck = self.narrow(x)
            x = self.widen(bottleneck)
        if self.skip is not None:
            x = x + self.skip(torch.cat(skips, dim=1))
        return self.norm(x.relu()), bottleneck


class FactorisedTdnn(Network):
    stride = 1
    gap = 3

    def __init__(self, inputs: int, width: float = 1.0) -> None:
        super().__init__()
        first, bottleneck, hidden, pooled = (scaled(channels, width) for channels in (512, 256, 1024, 2048))
        self.first = TdnnLayer(inputs, first, 5)
        self.layers = nn.ModuleList(
            FactorisedLayer(first if number == 2 else hidden, bottleneck, hidden, reach, len(skips))
            for number, (reach, skips) in LAYERS.items()
        )
        self.last = TdnnLayer(hidden, pooled)
        self.embedding = nn.Linear(2 * pooled, scaled(512, width))

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        x = self.first(features, mask)
        bottlenecks: dict[int, Tensor] = {}
        for layer, (number, (_, skips)) in zip(self.layers, LAYERS.items(), strict=True):
            x, bottlenecks[number] = layer(x, [bottlenecks[skip] for skip in skips], mask)
        return self.last(x)
