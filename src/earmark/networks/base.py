"""What every embedding network has in common."""

import torch
from torch import Tensor, nn

from earmark.networks import VARIANCE_FLOOR


class Network(nn.Module):
    """Frame layers, then the mean and deviation over time, then an affine map to the embedding.

    Only `frames` is exported as a graph. It runs on a tape: many clips end to end, with empty frames between them.
    """

    stride: int  # Input frames per output frame. A clip starts on a multiple of it.
    gap: int  # Empty input frames that keep any one convolution from reaching the next clip.
    unbiased: bool = False  # Whether the deviation divides by frames - 1.
    embedding: nn.Module  # (B, 2C) -> (B, D). Affine in evaluation mode.

    def frames(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map features (B, F, T) to (B, C, ceil(T / stride)).

        `mask` (B, 1, T) is 0 on empty frames, where the features are 0 too. Multiply by it before every later
        convolution over time, so that each clip sees exactly its own zero padding.
        """
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        """Embed clips of one length: (B, F, T) -> (B, D)."""
        variance, mean = torch.var_mean(self.frames(features).float(), dim=2, correction=int(self.unbiased))
        return self.embedding(torch.cat([mean, variance.clamp(min=VARIANCE_FLOOR).sqrt()], dim=1))
