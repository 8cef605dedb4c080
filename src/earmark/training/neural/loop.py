"""The training loop: a softmax stage, a margin stage or both, with checkpoints."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.nn.parallel import DistributedDataParallel

from earmark.networks.base import Network
from earmark.networks.ftdnn import SemiOrthogonal
from earmark.tasks.speech import FRAME_RATE
from earmark.training.descent import Descent
from earmark.training.job import Progress
from earmark.training.neural.batches import Batches, Crops
from earmark.training.neural.objectives import Adversary, AngularMargin, Softmax, pair_loss
from earmark.training.neural.settings import NeuralSettings
from earmark.training.optimisers import make_optimisers
from earmark.training.processes import Place
from earmark.training.speedups import channels_last, keep_freed_memory, lower_precision

MARGIN_RAMP_STEPS = 1000


@dataclass(frozen=True, eq=False)
class History:
    loss: np.ndarray  # (steps,) Of the speaker objective.
    eer: np.ndarray  # (steps + 1,) Percent, after so many steps. NaN where it was not measured.


class Learner(nn.Module):
    """A network with the heads of one stage."""

    def __init__(
        self, network: Network, heads: nn.ModuleDict, pair_weight: float, precision: torch.dtype | None
    ) -> None:
        super().__init__()
        self.network, self.heads, self.pair_weight, self.precision = network, heads, pair_weight, precision

    def forward(self, features: Tensor, labels: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        """Return the whole loss and its speaker part. Both domains share the batch, or its norms would tell them."""
        with torch.autocast(features.device.type, self.precision, enabled=self.precision is not None):
            embeddings = self.network(features).float()
        source, target = embeddings[: len(labels)], embeddings[len(labels) :]
        loss = cross_entropy(self.heads["speaker"](source, labels, progress), labels)
        domain_loss = self.heads["domain"](source, target, progress) if len(target) else 0
        return loss + self.pair_weight * pair_loss(source, labels) + domain_loss, loss.detach()


def stage_steps(settings: NeuralSettings, seconds: float, processes: int) -> dict[str, int]:
    epoch = seconds * FRAME_RATE / (settings.batch * processes * settings.crop_frames)
    epochs = {"softmax": settings.softmax_epochs, "margin": settings.margin_epochs}
    return {stage: math.ceil(count * epoch) for stage, count in epochs.items() if count}


def fit(
    network: Network,
    batches: Batches,
    validate: Callable[[Network], float],
    checkpoint: Path,
    place: Place,
    progress: Progress,
    *,
    pretrained: bool = False,
) -> History:
    """Train `network` in place, from `checkpoint` if that exists."""
    settings, device = batches.source.settings, place.device
    stages = stage_steps(settings, batches.source.corpus.seconds, place.processes)
    total = sum(stages.values())
    heads = make_heads(network.to(device), batches, stages, device)
    descent = Descent(nn.ModuleDict({"network": network, "heads": heads}), total, checkpoint)
    history = History(descent.losses, descent.curves.setdefault("eer", np.full(total + 1, np.nan)))
    if not (descent.done or place.rank):
        history.eer[0] = validate(network)

    keep_freed_memory()
    precision = lower_precision(device) if settings.mixed_precision else None
    constrained = [module for module in network.modules() if isinstance(module, SemiOrthogonal)]
    span = range(0)
    for stage, steps in stages.items():
        span = range(span.stop, span.stop + steps)
        own, tuning = heads[stage], bool(span.start or pretrained)
        assert isinstance(own, nn.ModuleDict)
        rate = settings.rate / (10 if tuning else 1)
        optimisers = make_optimisers(settings.optimiser, network, own, rate, settings.weight_decay)
        if not (left := descent.stage(optimisers, rate, span)):
            continue
        if isinstance(own["speaker"], AngularMargin) and tuning and left == span:
            place_centres(own["speaker"], network, batches.source)
        learner: nn.Module = Learner(network, own, settings.pair_weight, precision).train()
        if place.processes > 1:
            warnings.filterwarnings("ignore", "Grad strides do not match")  # They differ only on axes of length 1.
            learner = DistributedDataParallel(learner)
        with channels_last(network):
            for step, (features, labels) in zip(left, batches.load(left, place), strict=True):
                descent.step(*learner(features, labels, (step - span.start) / steps))
                for module in constrained if step % 4 == 0 else ():
                    module.constrain()
                if place.rank:
                    continue
                if due := descent.done * settings.validations // total > step * settings.validations // total:
                    history.eer[descent.done] = validate(network)
                descent.save(now=due)
                progress(f"Training (held-out EER {history.eer[~np.isnan(history.eer)][-1]:.1f}%)", step + 1, total)
    network.eval()
    return history


@torch.no_grad()
def dimension_of(network: Network, settings: NeuralSettings) -> int:
    """Of its embeddings."""
    device = next(network.parameters()).device
    return network.eval()(torch.zeros(1, settings.features.size, 32, device=device)).shape[1]


def make_heads(network: Network, batches: Batches, stages: dict[str, int], device: torch.device) -> nn.ModuleDict:
    """For each stage, a head that tells speakers and, with target audio, one that tells domains."""
    settings, classes = batches.source.settings, batches.source.classes
    dimension = dimension_of(network, settings)
    torch.manual_seed(settings.seed)
    heads = nn.ModuleDict()
    for stage, steps in stages.items():
        heads[stage] = own = nn.ModuleDict()
        if stage == "softmax":
            own["speaker"] = Softmax(dimension, classes)
        else:
            ramp = min(0.4, MARGIN_RAMP_STEPS / steps)
            own["speaker"] = AngularMargin(dimension, classes, settings.margin, settings.margin_scale, ramp)
        if batches.target is not None:
            own["domain"] = Adversary(dimension, settings.adversary, settings.adversary_weight)
    return heads.to(device)


@torch.no_grad()
def place_centres(head: AngularMargin, network: Network, crops: Crops) -> None:
    """Start each class where a trained network puts two of its crops. Random centres would undo what it knows."""
    rng, sums = np.random.default_rng(crops.settings.seed), torch.zeros_like(head.centres)
    network.eval()
    for _ in range(2):
        order = rng.permutation(len(crops.labels))
        picks = order[np.unique(crops.labels[order], return_index=True)[1]]  # One entry of each class, in order.
        for first in range(0, len(picks), crops.settings.batch):
            span = slice(first, first + crops.settings.batch)
            sums[span] += normalize(network(crops.crops(picks[span], rng).to(sums.device)))
    head.centres.copy_(normalize(sums - sums.mean(dim=0)))
