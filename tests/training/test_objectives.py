import math

import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn.functional import cosine_similarity, cross_entropy

from earmark.training.neural.objectives import Adversary, AngularMargin, pair_loss


def test_margin_starts_as_a_scaled_cosine_softmax_and_ends_on_the_angle():
    torch.manual_seed(0)
    head, embeddings, labels = AngularMargin(8, 5, 0.3, 30), torch.randn(20, 8), torch.arange(20) % 5
    cosines = cosine_similarity(embeddings[:, None], head.centres[None], dim=2)
    torch.testing.assert_close(head(embeddings, labels, 0.0), 30 * cosines)
    angles = cosines.acos() + 0.3 * nn.functional.one_hot(labels)
    torch.testing.assert_close(head(embeddings, labels, 1.0), 30 * angles.cos(), atol=1e-4, rtol=0)


def test_true_logit_falls_all_the_way_round_with_a_finite_gradient():
    head = AngularMargin(2, 1, 0.5, 1)
    head.centres.data = torch.tensor([[1.0, 0.0]])
    angles = torch.linspace(0, math.pi, 100)
    embeddings = torch.stack([angles.cos(), angles.sin()], dim=1).requires_grad_()
    logits = head(embeddings, torch.zeros(100, dtype=torch.long), 1.0)[:, 0]
    logits.sum().backward()
    assert (logits.diff() < 0).all() and embeddings.grad.isfinite().all()


def test_pair_loss_is_chance_for_equal_embeddings_and_forgives_a_class_drawn_twice():
    labels = torch.tensor([0, 1, 2, 2]).repeat(2)
    assert pair_loss(torch.ones(8, 3), labels).item() == pytest.approx(math.log(4))
    assert pair_loss(torch.eye(3)[labels], labels).item() == pytest.approx(math.log(2) / 2, abs=1e-4)


def adapt(form, weight):
    """Train a linear map on four speakers, where one input tells the domain. Return how well each can be read."""

    def draw(domain, count):
        labels = torch.randint(4, (count,))
        x = 0.3 * torch.randn(count, 6)
        x[:, :4] += 2 * nn.functional.one_hot(labels, 4)
        x[:, 4] += 4 * domain
        return x, labels

    torch.manual_seed(0)
    network, head, adversary = nn.Linear(6, 8), AngularMargin(8, 4, 0.1, 10), Adversary(8, form, weight)
    groups = [{"params": [*network.parameters(), *head.parameters()], "lr": 0.01}, {"params": adversary.parameters()}]
    optimiser = torch.optim.Adam(groups, 0.0002, betas=(0.5, 0.99), fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, 200)
    for step in range(200):
        (source, labels), (target, _) = draw(0, 32), draw(1, 16)
        loss = cross_entropy(head(network(source), labels, 1), labels)
        (loss + adversary(network(source), network(target), step / 200)).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
    with torch.no_grad():
        (source, labels), (target, _) = draw(0, 500), draw(1, 500)
        both, domains = network(torch.cat([source, target])), torch.arange(1000) >= 500
        right = (head(both[:500], labels, 0).argmax(dim=1) == labels).float().mean()
    return LogisticRegression().fit(both[::2], domains[::2]).score(both[1::2], domains[1::2]), right


@pytest.mark.parametrize("form", ["gan", "reversal"])
def test_adversary_hides_the_domain_from_a_fresh_classifier_and_keeps_the_speakers(form):
    assert adapt(form, 0.0)[0] > 0.95
    domain, speakers = adapt(form, 1.0)
    assert domain < 0.8 and speakers > 0.98
