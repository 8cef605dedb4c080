"""Train a closed-set network on random windows of its speakers, and export it."""

import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from earmark.errors import FitError
from earmark.frontend.windows import Windows
from earmark.training.closed_set.settings import ClosedSetSettings
from earmark.training.descent import Descent
from earmark.training.export import traced
from earmark.training.optimisers import count_parameters, make_optimisers
from earmark.training.speedups import channels_last, keep_freed_memory, lower_precision

MOST_PARAMETERS = 400_000_000  # An ONNX file holds 2 GB.


def build(settings: ClosedSetSettings, speakers: int) -> nn.Sequential:
    """Windows (B, rows, columns) -> logits (B, speakers)."""

    def network() -> nn.Sequential:
        body = settings.body()
        head = nn.Sequential(nn.Dropout(settings.dropout), nn.Linear(body.size, speakers))
        return nn.Sequential(OrderedDict(body=body, head=head))

    with torch.device("meta"):  # Takes no memory.
        if (size := count_parameters(network())) > MOST_PARAMETERS:
            raise FitError(
                f"These settings give {size:,} weights, and a model holds {MOST_PARAMETERS:,}. "
                "Shorten the window, narrow the network, or set mean_over_time = true."
            )
    torch.manual_seed(settings.seed)
    return network()


def draw(tapes: Sequence[np.ndarray], settings: ClosedSetSettings, step: int) -> tuple[Tensor, Tensor]:
    """A batch that depends on the step alone. Speakers are drawn evenly, so the network favours none of them."""
    rng, length = np.random.default_rng([settings.seed, step]), settings.windows.shape[0]
    labels = rng.integers(len(tapes), size=settings.batch)
    rows = []
    for label, place in zip(labels, rng.random(settings.batch), strict=True):
        start = int(place * len(tape := tapes[label]))
        fits = start + length <= len(tape)  # Otherwise the window goes round to the start of the tape.
        rows.append(tape[start : start + length] if fits else tape[np.arange(start, start + length) % len(tape)])
    windows = torch.from_numpy(np.stack(rows)).float()
    if settings.windows.scattering is None:  # A voice is the same upside down, and microphones differ in that.
        windows *= torch.from_numpy(rng.choice(np.array([-1, 1], np.float32), (settings.batch, 1, 1)))
    return windows, torch.from_numpy(labels)


def fit(
    tapes: Sequence[np.ndarray],
    settings: ClosedSetSettings,
    checkpoint: Path,
    device: torch.device,
    progress: Callable[[int, int], None],
) -> tuple[nn.Sequential, np.ndarray]:
    """Train on each speaker's rows, from `checkpoint` if that exists. Returns the network and each step's loss."""
    epoch = sum(map(len, tapes)) / (settings.batch * settings.windows.shape[0])
    steps = max(math.ceil(settings.epochs * epoch), settings.least_steps)
    network = build(settings, len(tapes)).to(device)
    optimisers = make_optimisers(settings.optimiser, network[0], network[1], settings.rate, settings.weight_decay)
    descent = Descent(network, steps, checkpoint)
    precision = lower_precision(device) if settings.mixed_precision else None
    keep_freed_memory()
    with channels_last(network):
        for step in descent.stage(optimisers, settings.rate):
            torch.default_generator.manual_seed(settings.seed + step)  # A resumed run then drops the same units.
            windows, labels = draw(tapes, settings, step)
            with torch.autocast(device.type, precision, enabled=precision is not None):
                logits = network(windows.to(device))
            descent.step(cross_entropy(logits.float(), labels.to(device), label_smoothing=settings.smoothing))
            descent.save()
            progress(step + 1, steps)
    return network.cpu().eval(), descent.losses


def to_onnx(network: nn.Module, windows: Windows) -> bytes:
    """The graph with its weights, for batches of any size."""
    example = {"windows": np.zeros((2, *windows.shape), np.float32)}
    return traced(network, example, "logits", {"windows": [0], "logits": [0]}, weights=True)
