"""Pieces that several networks share."""

from torch import Tensor, nn


def scaled(channels: int, width: float) -> int:
    """Scale a channel count, to a multiple of the eight floats in a vector register."""
    return max(8, 8 * round(channels * width / 8))


def masked(x: Tensor, mask: Tensor | None) -> Tensor:
    """Zero the empty frames of x, (B, C, T) or (B, C, F, T), by a mask (B, 1, T)."""
    if mask is None:
        return x
    return x * (mask if x.dim() == 3 else mask.unsqueeze(2))


def strided(mask: Tensor | None, stride: int) -> Tensor | None:
    """The mask of a convolution's output."""
    return mask if mask is None or stride == 1 else mask[:, :, ::stride]


class TdnnLayer(nn.Module):
    """A dilated convolution over time, ReLU and batch norm, in Kaldi's order."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, dilation: int = 1) -> None:
        super().__init__()
        self.reach = kernel // 2 * dilation
        self.conv = nn.Conv1d(inputs, outputs, kernel, dilation=dilation, padding=self.reach)
        self.norm = nn.BatchNorm1d(outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.norm(self.conv(masked(x, mask) if self.reach else x).relu())


class ImageLayer(nn.Module):
    """A convolution over frequency and time, then batch norm. `stride` is (frequency, time)."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.reach = kernel // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, self.reach, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        return self.norm(self.conv(masked(x, mask) if self.reach else x))
