"""SincNet (Ravanelli and Bengio, 2018), and that paper's baseline, whose first filters are free.

Its layer norms have a gain for each channel here, where the original has one for each channel and time.
Options that make it learn much sooner on a processor: pre-emphasis, strides in the first layer, batch norms in place
of the layer norms, and a mean over time before the dense layers.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, layer_norm

from earmark.frontend.spectrum import band_centres
from earmark.networks.pooling import PoolOverTime

TAPS = 251
LEAST_HZ = 50  # Of a band's lower edge, and of its width.
LEAK = 0.2


class SincFilters(nn.Module):
    """Band-pass filters of which only the edges are learned. They start evenly spaced in mel."""

    time: Tensor
    taper: Tensor

    def __init__(self, count: int, rate: int, stride: int) -> None:
        super().__init__()
        self.nyquist, self.stride = rate / 2, stride
        top = self.nyquist - 2 * LEAST_HZ
        edges = torch.tensor(np.r_[30, band_centres(count - 1, 30, top), top], dtype=torch.float32)
        self.low, self.band = nn.Parameter(edges[:-1].clone()), nn.Parameter(edges.diff())
        self.register_buffer("time", torch.arange(1, TAPS // 2 + 1) * (2 * torch.pi / rate), persistent=False)
        self.register_buffer("taper", torch.hamming_window(TAPS, periodic=False), persistent=False)

    def kernels(self) -> Tensor:
        """(count, TAPS), each 1 at its centre."""
        low = LEAST_HZ + self.low.abs().unsqueeze(1)
        high = (low + LEAST_HZ + self.band.abs().unsqueeze(1)).clamp(max=self.nyquist)
        right = (torch.sin(high * self.time) - torch.sin(low * self.time)) / (self.time * (high - low))
        return torch.cat([right.flip(1), torch.ones_like(low), right], dim=1) * self.taper

    def forward(self, x: Tensor) -> Tensor:
        kernels = self.kernels()[:, None, :, None].permute(0, 3, 1, 2)  # Channels last, and so is the result.
        return conv2d(x.unsqueeze(3).permute(0, 3, 1, 2), kernels, stride=(1, self.stride)).flatten(2)


class LayerNorm(nn.Module):
    """Over the channels and the time of (B, C, T)."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.GroupNorm(1, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(x.transpose(1, 2).unsqueeze(1).permute(0, 3, 1, 2)).flatten(2)


class SincNet(nn.Module):
    """Samples (B, N, 1) -> (B, size), for a dense layer with an output for each speaker."""

    def __init__(
        self,
        samples: int,
        rate: int,
        *,
        hidden: int,
        stride: int,
        pre_emphasis: float,
        batch_norm: bool,
        mean_over_time: bool,
        free_filters: bool,
    ) -> None:
        super().__init__()
        self.samples, self.size, self.pre_emphasis, self.mean_over_time = samples, hidden, pre_emphasis, mean_over_time
        self.filters = nn.Conv1d(1, 80, TAPS, stride, bias=False) if free_filters else SincFilters(80, rate, stride)
        self.blocks, norm = nn.Sequential(), nn.BatchNorm1d if batch_norm else LayerNorm
        for before, channels in ([], 80), ([nn.Conv1d(80, 60, 5)], 60), ([nn.Conv1d(60, 60, 5)], 60):
            self.blocks.extend([*before, PoolOverTime(3), norm(channels), nn.LeakyReLU(LEAK)])
        frames = 1 if mean_over_time else ((((samples - 1 - TAPS) // stride + 1) // 3 - 4) // 3 - 4) // 3
        self.dense = nn.Sequential(nn.LayerNorm(60 * frames))
        for inputs in (60 * frames, hidden, hidden):
            self.dense.extend([nn.Linear(inputs, hidden, bias=False), nn.BatchNorm1d(hidden), nn.LeakyReLU(LEAK)])

    @staticmethod
    def least_samples(stride: int) -> int:
        return 1 + TAPS + stride * (3 * (4 + 3 * (4 + 3)) - 1)

    def forward(self, windows: Tensor) -> Tensor:
        x = (windows[:, 1:] - self.pre_emphasis * windows[:, :-1]).transpose(1, 2)
        x = self.blocks(self.filters(layer_norm(x, [self.samples - 1], eps=1e-10)).abs())
        return self.dense(x.mean(2) if self.mean_over_time else x.flatten(1))
