"""ResNets over frequency and time, as in Zeinali et al. (2019): 32 channels at first, and no pooling in the stem."""

from torch import Tensor, nn

from earmark.networks.base import Network
from earmark.networks.layers import ImageLayer, scaled, strided


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.first = ImageLayer(inputs, channels, 3, (stride, stride))
        self.second = ImageLayer(channels, channels)
        self.shortcut = shortcut(inputs, channels, stride)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.second(self.first(x, mask).relu_(), strided(mask, self.stride)).add_(self.shortcut(x)).relu_()


class BottleneckBlock(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, channels: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.first = ImageLayer(inputs, channels, 1)
        self.second = ImageLayer(channels, channels, 3, (stride, stride))
        self.third = ImageLayer(channels, 4 * channels, 1)
        self.shortcut = shortcut(inputs, 4 * channels, stride)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.third(self.second(self.first(x).relu_(), mask).relu_()).add_(self.shortcut(x)).relu_()


def shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Identity() if (inputs, stride) == (outputs, 1) else ImageLayer(inputs, outputs, 1, (stride, stride))


class ResNet34(Network):
    stride = 8
    gap = 8
    kind: type[BasicBlock | BottleneckBlock] = BasicBlock

    def __init__(self, inputs: int, width: float = 1.0) -> None:
        super().__init__()
        channels = scaled(32, width)
        self.stem = ImageLayer(1, channels)
        blocks = []
        for stage, count in enumerate((3, 4, 6, 3)):
            inner = scaled(32 << stage, width)
            for place in range(count):
                blocks.append(self.kind(channels, inner, 2 if stage and not place else 1))
                channels = inner * self.kind.expansion
        self.strides = [block.stride for block in blocks]
        self.blocks = nn.ModuleList(blocks)
        self.embedding = nn.Linear(2 * channels * -(-inputs // 8), 256)

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        x = self.stem(features.unsqueeze(1)).relu_()
        for block, stride in zip(self.blocks, self.strides, strict=True):
            x = block(x, mask)
            mask = strided(mask, stride)
        return x.flatten(1, 2)


class ResNet50(ResNet34):
    kind = BottleneckBlock
