"""The x-vector networks of Snyder et al. (2018 and 2019), and the residual form of the extended one.

Kaldi's versions drop the frames at a clip's edges. These pad with zeros.
"""

from torch import Tensor, nn

from earmark.networks.base import Network
from earmark.networks.layers import TdnnLayer, scaled


class Tdnn(Network):
    stride = 1
    gap = 4
    shapes: tuple[tuple[int, int], ...] = ((5, 1), (3, 2), (3, 3), (1, 1))  # Kernel and dilation of each layer.
    dimension = 512

    def __init__(self, inputs: int, width: float = 1.0) -> None:
        super().__init__()
        hidden, pooled = scaled(512, width), round(1500 * width)
        self.layers = nn.ModuleList(
            TdnnLayer(hidden if depth else inputs, hidden, *shape) for depth, shape in enumerate(self.shapes)
        )
        self.last = TdnnLayer(hidden, pooled)
        self.embedding = nn.Linear(2 * pooled, scaled(self.dimension, width))

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        for layer in self.layers:
            features = layer(features, mask)
        return self.last(features)


class ExtendedTdnn(Tdnn):
    shapes = ((5, 1), (1, 1), (3, 2), (1, 1), (3, 3), (1, 1), (3, 4), (1, 1), (1, 1))


class ResidualTdnn(ExtendedTdnn):
    """Adds the input of each pair of a three-tap and a one-tap layer to its output."""

    dimension = 768

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        x = self.layers[1](self.layers[0](features, mask))
        for depth in (2, 4, 6):
            x = x + self.layers[depth + 1](self.layers[depth](x, mask))
        return self.last(self.layers[8](x))
