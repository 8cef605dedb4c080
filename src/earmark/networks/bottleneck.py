"""One of the two stacked bottleneck networks. `frontend/bottleneck.py` runs it without torch."""

from torch import Tensor, nn


class BottleneckNetwork(nn.Module):
    """Tanh stands in for the sigmoid, of which it is a rescaling that the next layer absorbs."""

    def __init__(self, inputs: int, hidden: int, size: int, classes: int) -> None:
        super().__init__()
        self.front = nn.Sequential(
            nn.Linear(inputs, hidden), nn.Tanh(), nn.Linear(hidden, hidden), nn.Tanh(), nn.Linear(hidden, size)
        )
        self.head = nn.Sequential(nn.Linear(size, hidden), nn.Tanh(), nn.Linear(hidden, classes))

    def forward(self, frames: Tensor) -> Tensor:
        """From (N, inputs) to the logits of the frames' labels."""
        return self.head(self.front(frames))
