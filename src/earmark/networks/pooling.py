"""Max pooling for networks on raw samples, where it would otherwise cost more than the convolutions."""

from torch import Tensor, nn
from torch.nn.functional import max_pool2d


class PoolOverTime(nn.Module):
    """As `MaxPool1d`, but (B, C, T) may stay channels last."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        return max_pool2d(x.transpose(1, 2).unsqueeze(1).permute(0, 3, 1, 2), (1, self.size)).flatten(2)
