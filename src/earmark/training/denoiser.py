"""A denoising autoencoder for embeddings: it moves those of degraded audio towards their speaker's clean mean."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cosine_similarity

from earmark.backend.transforms import Affine, Denoiser
from earmark.training.optimisers import descend, rate_factor

EPOCHS = 20
BATCH = 256


def train_denoiser(inputs: np.ndarray, targets: np.ndarray, *, hidden: int = 1024) -> Denoiser:
    """Fit `x + MLP(x)` to point from (N, D) `inputs` as `targets` do. Dimensions should have about unit variance."""
    torch.manual_seed(0)
    x, wanted = torch.tensor(inputs, dtype=torch.float32), torch.tensor(targets, dtype=torch.float32)
    layers = nn.Linear(x.shape[1], hidden), nn.Linear(hidden, hidden), nn.Linear(hidden, x.shape[1])
    nn.init.zeros_(layers[2].weight)  # It starts as the identity.
    nn.init.zeros_(layers[2].bias)
    network = nn.Sequential(layers[0], nn.ReLU(), nn.Dropout(0.2), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1, fused=True)
    batches = [rows for _ in range(EPOCHS) for rows in torch.randperm(len(x)).split(BATCH)]
    for step, rows in enumerate(batches):
        (1 - cosine_similarity(x[rows] + network(x[rows]), wanted[rows])).mean().backward()
        descend([optimiser], 1e-3 * rate_factor(step, len(batches)))
    return Denoiser(tuple(Affine(layer.weight.detach().numpy().T, layer.bias.detach().numpy()) for layer in layers))
