"""What every embedding network has in common."""

import torch
from torch import Tensor, nn

VARIANCE_FLOOR = 1e-10  # Keeps the gradient of the deviation finite on a constant channel.


class Network(nn.Module):
    """Frame layers, then the mean and deviation over time, then a map to the embedding.

    It trains on a batch of clips, and is exported to run on a tape: clips end to end, with empty frames between them.
    """

    stride: int  # Input frames per output frame. A clip starts on a multiple of it.
    gap: int  # Empty input frames that keep any one convolution from reaching the next clip.
    segment = 0  # Output frames per segment, if `frames` pools over segments. It then takes the tape's matrices too.
    block = 1  # Output frames that a tape averages before it pools segments. Clips start on whole blocks.
    unbiased = False  # Whether the deviation divides by frames - 1.
    embedding: nn.Module  # (B, 2C) -> (B, D)

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map features (B, F, T) to (B, C, ceil(T / stride)).

        `mask` (B, 1, T) is 0 on empty frames, where the features are 0 too. Multiply by it before every later
        convolution over time, so that each clip sees exactly its own zero padding.
        """
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        """Embed clips of one length: (B, F, T) -> (B, D)."""
        x = self.frames(features).float()
        mean = x.mean(2)
        return self._embed(mean, (x - mean.unsqueeze(2)).square().sum(2) / (x.shape[2] - int(self.unbiased)))

    def on_tape(self, features: Tensor, mask: Tensor, clips: Tensor, *segments: Tensor) -> Tensor:
        """Embed the K clips of one tape as (K, D). Row k of `clips` averages the output frames of clip k."""
        x = self.frames(features, mask, *segments).flatten(0, 1)
        mean = (x @ clips.T).T
        variance = ((x * x) @ clips.T).T - mean * mean
        if self.unbiased:
            variance = variance / (1 - (clips * clips).sum(1, keepdim=True))  # The sum is 1 / frames.
        return self._embed(mean, variance)

    def _embed(self, mean: Tensor, variance: Tensor) -> Tensor:
        return self.embedding(torch.cat([mean, variance.clamp(min=VARIANCE_FLOOR).sqrt()], dim=1))
