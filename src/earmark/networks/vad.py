"""The voice detector's network: two layers that turn four frames into one step, then dilated residual convolutions."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn


class Layer(nn.Module):
    """A linear map, batch norm and ReLU on (B, T, C). Channels come last, which trains fastest at this small size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)

    def forward(self, values: Tensor) -> Tensor:
        return self.norm(self.linear(values.flatten(0, 1))).relu().unflatten(0, values.shape[:2])

    def folded(self) -> tuple[Tensor, Tensor]:
        """The matrix (inputs, outputs) and the bias that do the same in evaluation mode."""
        assert self.norm.running_mean is not None and self.norm.running_var is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        return self.linear.weight.T * scale, self.norm.bias - self.norm.running_mean * scale


class VoiceDetector(nn.Module):
    def __init__(self, bands: int, step: int, dilations: Sequence[int], width: int = 64) -> None:
        super().__init__()
        self.dilations = dilations
        self.halves, self.join = Layer(bands * step // 2, width), Layer(2 * width, width)
        self.blocks = nn.ModuleList(Layer(3 * width, width) for _ in dilations)
        self.out = nn.Linear(width, step)

    def forward(self, steps: Tensor) -> Tensor:
        """Map (B, S, step * bands) to a logit for each frame, (B, S * step)."""
        batch, count, _ = steps.shape
        hidden = self.join(self.halves(steps.reshape(batch, 2 * count, -1)).reshape(batch, count, -1))
        for block, dilation in zip(self.blocks, self.dilations, strict=True):
            padded = nn.functional.pad(hidden, (0, 0, dilation, dilation))
            hidden = hidden + block(torch.cat([padded[:, :count], hidden, padded[:, -count:]], dim=2))
        return self.out(hidden).flatten(1)

    @torch.no_grad()
    def arrays(self) -> dict[str, np.ndarray]:
        """The weights as `extractors.vad` takes them."""
        layers = {"half": self.halves.folded(), "join": self.join.folded(), "out": (self.out.weight.T, self.out.bias)}
        for index, block in enumerate(self.blocks):
            assert isinstance(block, Layer)
            matrix, bias = block.folded()
            layers[f"block{index}"] = matrix.unflatten(0, (3, -1)), bias
        return {
            name + suffix: array.detach().contiguous().numpy()
            for name, pair in layers.items()
            for suffix, array in zip(("", "_bias"), pair, strict=True)
        }
