"""Train the two stacked bottleneck networks, one after the other, to label frames."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from earmark.backend.arrays import spans
from earmark.backend.statistics import matrix_power, moments
from earmark.errors import FitError
from earmark.frontend import bottleneck
from earmark.frontend.bottleneck import REACH, Bottleneck
from earmark.networks.bottleneck import BottleneckNetwork
from earmark.training.descent import Descent
from earmark.training.ivector.frame_labels import Labelled
from earmark.training.ivector.settings import BottleneckSettings
from earmark.training.ivector.steps import Stage
from earmark.training.optimisers import make_optimisers

BATCH = 1024
DECAY = 0.01
SURVEYED = 20_000  # Frames that set the scale of a network's input and output.
MOST_CLASSES = 50_000


@dataclass(frozen=True, eq=False)
class _Task:
    rows: np.ndarray  # (N,) Where the labelled frames lie among the padded ones.
    labels: np.ndarray  # (N,) From 0.
    settings: BottleneckSettings
    device: torch.device
    seed: int


def train_bottleneck(
    pieces: Iterable[Labelled], settings: BottleneckSettings, stage: Stage, device: torch.device, seed: int
) -> tuple[Bottleneck, np.ndarray]:
    """Also returns the loss at each step: the first network's, then the second's."""
    inputs, labels = zip(*pieces, strict=True)
    values = np.concatenate([bottleneck.padded(each) for each in inputs])
    rows = np.flatnonzero(np.concatenate([np.pad(np.ones(len(each), bool), REACH) for each in inputs]))
    classes, numbers = np.unique(np.concatenate(labels), return_inverse=True)
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise FitError(f"The frames have {len(classes):,} different labels. Give 2 to {MOST_CLASSES:,}, by ali-to-pdf.")
    task = _Task(rows, numbers, settings, device, seed)
    first, first_losses = _fit(partial(bottleneck.first_input, values), task, stage.then("first"), "first")
    middle = np.zeros((len(values), settings.size), np.float16)
    reach = bottleneck.FIRST_OFFSETS[-1]
    for span in spans(len(values) - 2 * reach, BATCH):
        places = np.arange(span.start, span.stop) + reach
        middle[places] = bottleneck.run(first, bottleneck.first_input(values, places))
    second, second_losses = _fit(partial(bottleneck.second_input, middle), task, stage.then("second"), "second")
    return Bottleneck(first, second), np.append(first_losses, second_losses)


def _fit(
    inputs: Callable[[np.ndarray], np.ndarray], task: _Task, stage: Stage, name: str
) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns the layers up to the bottleneck. They take raw inputs and give uncorrelated outputs of unit variance."""
    settings = task.settings
    survey = inputs(np.random.default_rng(task.seed).choice(task.rows, SURVEYED)).astype(np.float32)
    mean, scale = survey.mean(axis=0), survey.std(axis=0) + np.float32(1e-5)
    torch.manual_seed(task.seed)
    network = BottleneckNetwork(len(mean), settings.hidden, settings.size, task.labels.max() + 1).to(task.device)
    optimisers = make_optimisers("muon", network.front, network.head, settings.rate, DECAY)
    steps = max(round(settings.epochs * len(task.rows) / BATCH), 1)
    descent = Descent(network, steps, stage.folder / "state.npz", "bottleneck.rate")
    for step in descent.stage(optimisers, settings.rate):
        drawn = np.random.default_rng([task.seed, step]).integers(len(task.rows), size=BATCH)
        batch = torch.from_numpy(inputs(task.rows[drawn])).float() - torch.from_numpy(mean)
        logits = network((batch / torch.from_numpy(scale)).to(task.device))
        descent.step(cross_entropy(logits, torch.from_numpy(task.labels[drawn]).to(task.device)))
        descent.save()
        stage.progress(f"Training the {name} bottleneck network", step + 1, steps)
    linear = (layer for layer in network.front if isinstance(layer, torch.nn.Linear))
    layers = [torch.vstack([layer.weight.T, layer.bias]).numpy(force=True) for layer in linear]
    layers[0][:-1] /= scale[:, None]
    layers[0][-1] -= mean @ layers[0][:-1]
    centre, covariance = moments(bottleneck.run(layers, survey))
    layers[-1][-1] -= centre
    layers[-1] = (layers[-1] @ matrix_power(covariance, -0.5)).astype(np.float32)
    return layers, descent.losses
