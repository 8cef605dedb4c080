"""The built-in model's network: a thin ResNet that shrinks its input early, under a short TDNN.

Convolutions shared across frequency need few speakers to learn from, and the layers that mix all bands run at a
quarter of the frame rate.
"""

from torch import Tensor, nn

from earmark.networks.base import Network
from earmark.networks.layers import ImageLayer, TdnnLayer, scaled, strided
from earmark.networks.resnet import BasicBlock


class Compact(Network):
    stride = 4
    gap = 12

    def __init__(self, inputs: int, width: float = 1.0) -> None:
        super().__init__()
        stem, low, high, hidden, pooled = (scaled(channels, width) for channels in (16, 32, 48, 192, 512))
        self.stem = ImageLayer(1, stem, 5, (2, 2))
        self.narrow = ImageLayer(stem, low, 3, (2, 1))
        self.low = BasicBlock(low, low)
        self.shorten = ImageLayer(low, high, 3, (2, 2))
        self.high = BasicBlock(high, high)
        self.mix = TdnnLayer(high * -(-inputs // 8), hidden)
        self.context = nn.ModuleList(TdnnLayer(hidden, hidden, 3, dilation) for dilation in (1, 2))
        self.last = TdnnLayer(hidden, pooled)
        self.embedding = nn.Sequential(
            nn.BatchNorm1d(2 * pooled), nn.Linear(2 * pooled, 192), nn.BatchNorm1d(192, affine=False)
        )

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        half, quarter = strided(mask, 2), strided(mask, 4)
        x = self.stem(features.unsqueeze(1)).relu_()
        x = self.low(self.narrow(x, half).relu_(), half)
        x = self.high(self.shorten(x, half).relu_(), quarter)
        x = self.mix(x.flatten(1, 2))
        for layer in self.context:
            x = x + layer(x, quarter)
        return self.last(x)
