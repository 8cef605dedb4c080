"""HWSTCNN (Ghezaiel, Brun and Lezoray, ICPR 2020): three small convolutions on a scattering map, and one dense layer.

The slides give neither the pool sizes nor the axis that the 1x3 kernels run along. Added here: each path is
standardised first, and a mean over time may come before the dense layer, which is otherwise huge.
"""

import math

from torch import Tensor, nn

from earmark.networks.layers import scaled


class Hwstcnn(nn.Module):
    """Log scattering (B, frames, paths) -> (B, size), for a dense layer with an output for each speaker."""

    def __init__(
        self, frames: int, paths: int, *, width: float, frame_step: int, along_time: bool, mean_over_time: bool
    ) -> None:
        super().__init__()
        self.frame_step, self.mean_over_time = frame_step, mean_over_time
        self.standardise = nn.BatchNorm1d(paths, affine=False)
        kernel, padding, pool = ((3, 1), (1, 0), (2, 1)) if along_time else ((1, 3), (0, 1), (1, 2))
        frames, inputs, self.blocks = math.ceil(frames / frame_step), 1, nn.Sequential()
        for channels in (16, 32, 64):
            outputs = scaled(channels, width)
            self.blocks.append(nn.Conv2d(inputs, outputs, kernel, padding=padding, bias=False))
            # Pooling before the ReLU gives the same values with half the work.
            self.blocks.extend([nn.BatchNorm2d(outputs), nn.MaxPool2d(pool, ceil_mode=True), nn.ReLU()])
            frames, paths, inputs = math.ceil(frames / pool[0]), math.ceil(paths / pool[1]), outputs
        self.size = (1 if mean_over_time else frames) * paths * inputs

    def forward(self, windows: Tensor) -> Tensor:
        x = self.standardise(windows[:, :: self.frame_step].transpose(1, 2)).transpose(1, 2)
        x = self.blocks(x.unsqueeze(3).permute(0, 3, 1, 2)).permute(0, 2, 3, 1)  # (B, frames, paths, channels)
        return (x.mean(1) if self.mean_over_time else x).flatten(1)
