"""What a network is trained to do. `progress` runs from 0 to 1 over a stage."""

import math

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, linear, normalize, softplus


class Softmax(nn.Module):
    """The layers that follow an x-vector while it trains. Gives logits (B, speakers)."""

    def __init__(self, dimension: int, speakers: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.ReLU(), nn.BatchNorm1d(dimension), nn.Linear(dimension, dimension)),
            *(nn.ReLU(), nn.BatchNorm1d(dimension), nn.Linear(dimension, speakers)),
        )

    def forward(self, embeddings: Tensor, labels: Tensor, progress: float) -> Tensor:
        return self.layers(embeddings)


class AngularMargin(nn.Module):
    """Additive angular margin (Deng et al., 2019), raised from zero over the share `ramp` of the stage."""

    def __init__(self, dimension: int, speakers: int, margin: float, scale: float, ramp: float = 0.4) -> None:
        super().__init__()
        self.margin, self.scale, self.ramp = margin, scale, ramp
        self.centres = nn.Parameter(0.3 * normalize(torch.randn(speakers, dimension)))

    def forward(self, embeddings: Tensor, labels: Tensor, progress: float) -> Tensor:
        margin = self.margin * min(1.0, progress / self.ramp)
        cosines = linear(normalize(embeddings), normalize(self.centres))
        own = cosines.gather(1, labels[:, None])
        turned = own * math.cos(margin) - (1 - own**2).clamp(min=1e-7).sqrt() * math.sin(margin)
        # Past pi, cos(angle + margin) would rise again.
        turned = torch.where(own > -math.cos(margin), turned, own - 1 + math.cos(margin))
        return self.scale * cosines.scatter(1, labels[:, None], turned)


def pair_loss(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Each crop must find its partner in the other half of the batch (Chung et al., 2020).

    A class's weights say nothing until it has been drawn many times. This teaches from the first step.
    """
    (first, second), classes = normalize(embeddings).chunk(2), labels.chunk(2)[0]
    same = (classes[:, None] == classes).float()
    logits, wanted = 12 * first @ second.T, same / same.sum(dim=1, keepdim=True)
    return (cross_entropy(logits, wanted) + cross_entropy(logits.T, wanted)) / 2


class Adversary(nn.Module):
    """A critic that tells source from target embeddings, and the loss that makes the network defeat it.

    One backward pass gives each side the gradient of its own loss, so both move at every step.
    """

    def __init__(self, dimension: int, form: str, weight: float) -> None:
        super().__init__()
        self.form, self.weight = form, weight
        self.critic = nn.Sequential(  # The logit of "source".
            nn.Linear(dimension, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 1)
        )

    def forward(self, source: Tensor, target: Tensor, progress: float) -> Tensor:
        # At a fixed length, or the network would win by making its embeddings ever larger.
        both = normalize(torch.cat([source, target])) * source.shape[1] ** 0.5
        is_source = (torch.arange(len(both), device=both.device) < len(source)).float()[:, None]
        balance = len(both) / 2 * (is_source / len(source) + (1 - is_source) / len(target))
        if self.form == "reversal":
            strength = self.weight * math.tanh(5 * progress)  # 2 sigmoid(10 p) - 1
            reversed_gradient = (1 + strength) * both.detach() - strength * both
            return binary_cross_entropy_with_logits(self.critic(reversed_gradient), is_source, balance)
        frozen = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        fooling = softplus(-functional_call(self.critic, frozen, both[len(source) :])).mean()
        return binary_cross_entropy_with_logits(self.critic(both.detach()), is_source, balance) + self.weight * fooling
