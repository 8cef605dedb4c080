"""Fit an 8-bit rounding of a network's convolutions that keeps its embeddings.

Inputs get a step for each channel. Kernels are rounded one column at a time, and later columns make up for the error
of earlier ones (GPTQ; Frantar, Ashkboos, Hoefler and Alistarh, 2022).
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import unfold
from torch.overrides import TorchFunctionMode

from earmark.extractors.rounding import Rounding
from earmark.networks.base import Network

HEADROOM = 0.3  # Past a channel's highest peak, as a share of the gap between that and its usual peaks.
CLIP_WEIGHT = 4.0  # An error that is steady over a clip survives the pooling, so it counts this much more.
INPUT_WEIGHT = 1.0  # The cost of noise from the input codes, against that from the kernel's.
DAMPING = 0.003


@dataclass
class Seen:
    """What one convolution took as input. A patch is the C * taps values under the kernel."""

    weights: np.ndarray  # (O, C, taps...)
    padded: bool
    twin: str | None  # An earlier convolution of the same input.
    lows: list[np.ndarray] = field(default_factory=list)  # Each clip's least value in each channel.
    highs: list[np.ndarray] = field(default_factory=list)
    scatter: np.ndarray | float = 0.0  # The sum over clips of each one's covariance of patches.
    means: list[np.ndarray] = field(default_factory=list)  # Each clip's mean patch.


class _Watcher(TorchFunctionMode):
    def __init__(self, names: dict[int, str]) -> None:
        super().__init__()
        self.names = names
        self.seen: dict[str, Seen] = {}
        self.inputs: dict[str, Tensor] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (torch.conv1d, torch.conv2d) and (name := self.names.get(args[1].data_ptr())):
            self.note(name, *args, **kwargs or {})
        return func(*args, **kwargs or {})

    def note(
        self,
        name: str,
        x: Tensor,
        kernel: Tensor,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> None:
        if name not in self.seen:
            twin = next((other for other, taken in self.inputs.items() if taken is x), None)
            self.seen[name], self.inputs[name] = Seen(kernel.numpy(), bool(np.any(padding)), twin), x
        if x.dim() == 3:
            x, kernel = x.unsqueeze(2), kernel.unsqueeze(2)
            stride, padding, dilation = (1, *stride), (0, *padding), (1, *dilation)
        patches = unfold(x, kernel.shape[2:], dilation, padding, stride)[0]
        mean = patches.mean(1)
        patches = patches[:, :: 1 + patches.shape[1] // 600] - mean[:, None]
        seen = self.seen[name]
        seen.lows.append(x.amin((0, 2, 3)).numpy())
        seen.highs.append(x.amax((0, 2, 3)).numpy())
        seen.scatter += (patches @ (patches.T / patches.shape[1])).numpy()
        seen.means.append(mean.numpy())


def watch(network: Network, clips: Iterable[np.ndarray], wanted: Callable[[str], bool]) -> dict[str, Seen]:
    """Run (T, F) clips through `network`, and note the inputs of the convolutions whose kernels are `wanted`."""
    names = {kernel.data_ptr(): name for name, kernel in network.named_parameters() if wanted(name)}
    with torch.no_grad(), _Watcher(names) as watcher:
        for clip in clips:
            network.eval().frames(torch.from_numpy(clip.T[None]))
    return watcher.seen


def fit_roundings(seen: dict[str, Seen]) -> dict[str, Rounding]:
    roundings: dict[str, Rounding] = {}
    for name, one in seen.items():
        if not (one.padded and np.min(one.lows) < 0):  # Padding is code 0, so that code must mean zero.
            roundings[name] = _fit(one, roundings.get(one.twin or ""))
    return roundings


def _fit(seen: Seen, twin: Rounding | None) -> Rounding:
    weights = seen.weights.reshape(*seen.weights.shape[:2], -1)  # (O, C, taps)
    means = np.array(seen.means, np.float64)
    covariance = seen.scatter / len(means) + CLIP_WEIGHT * np.cov(means, rowvar=False)
    mean = means.mean(axis=0).reshape(weights.shape[1:])
    low, step = (twin.low, twin.step) if twin else _input_codes(seen, weights, covariance)
    scale = np.abs(weights * step[:, None]).max(axis=(1, 2)).clip(min=1e-20) / np.float32(127)
    rounding = Rounding(low, step, scale, np.zeros_like(scale), np.zeros(seen.weights.shape, np.int8))
    exact, steps = rounding.exact(weights), step.repeat(weights.shape[2])
    codes = _round_with_feedback(exact.reshape(len(exact), -1), covariance / np.outer(steps, steps)).reshape(
        exact.shape
    )
    bias = (weights * mean).sum(axis=(1, 2)) - scale * (codes * (mean - low[:, None]) / step[:, None]).sum(axis=(1, 2))
    nudges = (codes - np.rint(exact)).astype(np.int8).reshape(seen.weights.shape)
    return replace(rounding, bias=bias.astype(np.float32), nudges=nudges)


def _input_codes(seen: Seen, weights: np.ndarray, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Choose each channel's lowest value and step. A coarser step makes its weights larger, and so more exact."""
    low, high = -_reach(-np.array(seen.lows)), _reach(np.array(seen.highs))
    low = np.zeros_like(low) if seen.padded else np.where(np.min(seen.lows, axis=0) >= 0, low.clip(min=0), low)
    needed = (high - low).clip(min=1e-3 * np.median(high - low)) / 255
    rows = weights.reshape(len(weights), -1)
    weights = weights / np.sqrt(((rows @ covariance) * rows).sum(axis=1) + 1e-20)[:, None, None]  # To unit outputs.
    power = np.square(weights).sum(axis=2).mean(axis=0) + 1e-20
    variance = covariance.diagonal().reshape(len(needed), -1).sum(axis=1) + 1e-20

    def noise(step: np.ndarray) -> float:
        scales = np.abs(weights * step[:, None]).max(axis=(1, 2)) / 127
        return INPUT_WEIGHT * power @ step**2 + np.mean(scales**2) * variance @ step**-2

    balanced = (variance / power) ** 0.25  # The best steps, up to a factor, if the largest weights are given.
    balanced *= np.median(needed / balanced)
    step = min((np.maximum(needed, factor * balanced) for factor in np.geomspace(0.25, 16, 25)), key=noise)
    return low.astype(np.float32), step.astype(np.float32)


def _reach(peaks: np.ndarray) -> np.ndarray:
    """How high each channel may go, from its peak in each clip. A clipped spike costs far more than a coarse step."""
    highest = peaks.max(axis=0)
    return highest + HEADROOM * (highest - np.quantile(peaks, 0.99, axis=0))


def _round_with_feedback(exact: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """Round (O, N) weights to codes with the least error in the output, for inputs of this (N, N) covariance."""
    order = np.argsort(-covariance.diagonal())
    covariance = covariance[np.ix_(order, order)] + DAMPING * covariance.diagonal().mean() * np.eye(len(order))
    factor = np.linalg.cholesky(np.linalg.inv(covariance))
    columns = exact.T[order].astype(np.float64)
    codes, errors = np.zeros((2, *columns.shape))
    for index, column in enumerate(columns):
        wanted = column - factor[index, :index] @ errors[:index]
        codes[index] = np.rint(wanted).clip(-127, 127)
        errors[index] = (wanted - codes[index]) / factor[index, index]
    return codes[np.argsort(order)].T
