"""CAM++ (Wang, Zheng, Chen, Cheng and Chen, 2023), with the tensor names of 3D-Speaker's checkpoint.

It differs from the original in taking a tape's mask and pooling matrices as inputs. Its sequences are images of one
row, (B, C, 1, T), which OpenVINO keeps in one memory layout from end to end.
"""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, conv2d, linear, relu

from earmark.networks.base import Network
from earmark.networks.layers import masked, scaled, strided


def named(**layers: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(layers))


def norm_relu(channels: int) -> nn.Sequential:
    return named(batchnorm=nn.BatchNorm2d(channels), relu=nn.ReLU())


class RowConv(nn.Conv1d):
    def forward(self, x: Tensor) -> Tensor:
        padding, dilation = (0, int(self.padding[0])), (1, self.dilation[0])
        return conv2d(x, self.weight.unsqueeze(2), self.bias, 1, padding, dilation)


class Residual(nn.Module):
    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, channels, 3, (stride, 1), 1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.conv2 = nn.Conv2d(channels, channels, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend([nn.Conv2d(channels, channels, 1, (stride, 1), bias=False), nn.BatchNorm2d(channels)])

    def forward(self, x: Tensor, mask: Tensor | None) -> Tensor:
        inner = masked(x, mask)
        hidden = masked(relu(self.bn1(self.conv1(inner))), mask)
        # Either input is right. This choice lets the runtime share a copy, or add in place.
        return relu(self.bn2(self.conv2(hidden)) + (self.shortcut(inner) if self.shortcut else x))


class Head(nn.Module):
    """Two-dimensional layers that shrink frequency eightfold: (B, F, T) -> (B, channels, F / 8, T)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, channels, 3, 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(channels)
        self.layer1 = nn.ModuleList([Residual(channels, 2), Residual(channels, 1)])
        self.layer2 = nn.ModuleList([Residual(channels, 2), Residual(channels, 1)])
        self.conv2 = nn.Conv2d(channels, channels, 3, (2, 1), 1, bias=False)
        self.bn2 = nn.BatchNorm2d(channels)

    def forward(self, features: Tensor, mask: Tensor | None) -> Tensor:
        x = relu(self.bn1(self.conv1(features.unsqueeze(1))))
        for block in (*self.layer1, *self.layer2):
            x = block(x, mask)
        return masked(relu(self.bn2(self.conv2(masked(x, mask)))), mask)


class ContextGate(nn.Module):
    """A convolution, gated by the mean of the clip plus the mean of the frame's segment."""

    def __init__(self, channels: int, growth: int, dilation: int) -> None:
        super().__init__()
        self.linear_local = RowConv(channels, growth, 3, padding=dilation, dilation=dilation, bias=False)
        self.linear1 = nn.Conv1d(channels, channels // 2, 1)
        self.linear2 = nn.Conv1d(channels // 2, growth, 1)

    def forward(self, x: Tensor, block: int, pool: Tensor, spread: Tensor) -> Tensor:
        # With channels last, as they lie in memory, the products need no copy. The context is (B, 1, segments, C).
        context = pool.T @ (avg_pool2d(x, (1, block)) if block > 1 else x).permute(0, 2, 3, 1)
        hidden = relu(linear(context, self.linear1.weight.squeeze(2), self.linear1.bias))
        gate = torch.sigmoid(linear(hidden, self.linear2.weight.squeeze(2), self.linear2.bias))
        return self.linear_local(x) * (spread.T @ gate).permute(0, 3, 1, 2)


class DenseLayer(nn.Module):
    def __init__(self, channels: int, growth: int, dilation: int) -> None:
        super().__init__()
        self.nonlinear1 = norm_relu(channels)
        self.linear1 = RowConv(channels, 4 * growth, 1, bias=False)
        self.nonlinear2 = norm_relu(4 * growth)
        self.cam_layer = ContextGate(4 * growth, growth, dilation)

    def forward(self, x: Tensor, mask: Tensor | None, block: int, pool: Tensor, spread: Tensor) -> Tensor:
        hidden = masked(self.nonlinear2(self.linear1(self.nonlinear1(x))), mask)
        return torch.cat([x, self.cam_layer(hidden, block, pool, spread)], dim=1)


class CamPlusPlus(Network):
    stride, gap, segment, block, unbiased = 2, 4, 100, 4, True

    def __init__(self, inputs: int = 80, width: float = 1.0) -> None:
        super().__init__()
        growth = scaled(32, width)
        self.head = Head(growth)
        channels = 4 * growth
        first = nn.Conv1d(growth * -(-inputs // 8), channels, 5, bias=False)
        self.xvector: Any = nn.ModuleDict({"tdnn": named(linear=first, nonlinear=norm_relu(channels))})
        for number, (depth, dilation) in enumerate([(12, 1), (24, 2), (16, 2)], 1):
            layers = {f"tdnnd{i + 1}": DenseLayer(channels + i * growth, growth, dilation) for i in range(depth)}
            self.xvector[f"block{number}"] = nn.ModuleDict(layers)
            channels += depth * growth
            halve = RowConv(channels, channels // 2, 1, bias=False)
            self.xvector[f"transit{number}"] = named(nonlinear=norm_relu(channels), linear=halve)
            channels //= 2
        self.xvector["out_nonlinear"] = norm_relu(channels)
        last = nn.Conv1d(2 * channels, 192, 1, bias=False)
        self.xvector["dense"] = named(linear=last, nonlinear=named(batchnorm=nn.BatchNorm1d(192, affine=False)))
        self.first_kernel = (4 * growth, growth, -1, 5)

    def embedding(self, statistics: Tensor) -> Tensor:  # type: ignore[override]
        dense = self.xvector.dense
        return dense.nonlinear(statistics @ dense.linear.weight.flatten(1).T)

    def frames(
        self, features: Tensor, mask: Tensor | None = None, pool: Tensor | None = None, spread: Tensor | None = None
    ) -> Tensor:
        """For U output frames in S segments, `pool` (U / block, S) gives each context and `spread` is (S, U)."""
        # A kernel as tall as the image equals the original's flattening, and spares a copy to another layout.
        kernel = self.xvector.tdnn.linear.weight.view(self.first_kernel)
        x = conv2d(self.head(features, mask), kernel, stride=(1, 2), padding=(0, 2))
        x = self.xvector.tdnn.nonlinear(x)
        mask, block = strided(mask, 2), self.block
        if pool is None or spread is None:
            segments = torch.arange(x.shape[3], device=x.device) // self.segment
            spread = (segments == segments[:: self.segment, None]).float()
            pool, block = (spread / spread.sum(1, keepdim=True) + 1 / x.shape[3]).T, 1
        for number in (1, 2, 3):
            for layer in self.xvector[f"block{number}"].values():
                x = layer(x, mask, block, pool, spread)
            x = self.xvector[f"transit{number}"](x)
        return self.xvector.out_nonlinear(x).flatten(1, 2)
