"""The raw-waveform CNN (Muckenhirn, Magimai-Doss and Marcel, 2018), with 512 hidden units."""

from torch import Tensor, nn
from torch.nn.functional import layer_norm

from earmark.networks.layers import scaled
from earmark.networks.pooling import PoolOverTime

# Filters, taps, stride and the pool that follows.
FORMS = {
    "short": [(128, 30, 10, 2), (256, 10, 5, 3), (512, 4, 2, 1), (512, 3, 1, 1)],
    "long": [(128, 300, 100, 2), (256, 5, 2, 1), (512, 4, 2, 1), (512, 3, 1, 1)],
}


class RawCnn(nn.Module):
    """Samples (B, N, 1) -> (B, size), for a dense layer with an output for each speaker."""

    def __init__(self, samples: int, *, width: float, form: str) -> None:
        super().__init__()
        self.samples, self.blocks, size = samples, nn.Sequential(), 1
        for filters, taps, stride, pool in FORMS[form]:
            self.blocks.append(nn.Conv1d(size, size := scaled(filters, width), taps, stride))
            self.blocks.extend([PoolOverTime(pool), nn.ReLU()] if pool > 1 else [nn.ReLU()])
        self.size, self.hidden = size, nn.Sequential(nn.Linear(size, size), nn.ReLU())
        for module in (*self.blocks, *self.hidden):
            if isinstance(module, nn.Conv1d | nn.Linear):  # With no norms, torch's default start fades layer by layer.
                nn.init.kaiming_normal_(module.weight)

    @staticmethod
    def least_samples(form: str) -> int:
        samples = 1
        for _, taps, stride, pool in reversed(FORMS[form]):
            samples = (samples * pool - 1) * stride + taps
        return samples

    def forward(self, windows: Tensor) -> Tensor:
        x = self.blocks(layer_norm(windows.transpose(1, 2), [self.samples], eps=1e-10))
        return self.hidden(x.mean(2))
