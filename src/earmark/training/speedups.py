"""Changes that make a network train faster and leave its function as it is."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, conv2d


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It otherwise maps each activation afresh, and faults in every page, every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def lower_precision(device: torch.device) -> torch.dtype | None:
    """bf16 where the hardware has it. Emulated, it is far slower than 32 bits."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else None
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextmanager
def channels_last(network: nn.Module) -> Iterator[None]:
    """Within the block, keep activations in the layout that the convolution kernels use, so that none is reordered.

    Torch has that layout for images only, so a sequence goes through as an image one row high.
    """
    faster: dict[Any, Callable[..., Tensor]] = {
        nn.Conv1d: conv_over_time,
        nn.Conv2d: conv_over_image,
        nn.BatchNorm1d: norm_over_time,
    }
    changed = []
    for module in network.modules():
        for kind, forward in faster.items():
            if isinstance(module, kind) and type(module).forward is kind.forward:
                module.forward = partial(forward, module)
                changed.append(module)
    hooks = [module.register_forward_hook(match_gradient) for module in network.modules()]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
        for module in changed:
            del module.forward


def match_gradient(module: nn.Module, inputs: object, output: object) -> None:
    """Give an output's gradient the same layout. Pooling and flattening change it, and mixed layouts crawl."""
    if isinstance(output, Tensor) and output.requires_grad and output.dim() > 2:
        output.register_hook(lambda gradient: gradient.movedim(1, -1).contiguous().movedim(-1, 1))


def as_image(x: Tensor) -> Tensor:
    """(B, C, T) -> (B, C, 1, T), channels last."""
    return x.transpose(1, 2).contiguous().unsqueeze(1).permute(0, 3, 1, 2)


def conv_over_time(conv: nn.Conv1d, x: Tensor) -> Tensor:
    shape = (1, *conv.stride), (0, *conv.padding), (1, *conv.dilation)
    return conv2d(as_image(x), as_image(conv.weight), conv.bias, *shape, conv.groups).squeeze(2)


def conv_over_image(conv: nn.Conv2d, x: Tensor) -> Tensor:
    weight = conv.weight.to(memory_format=torch.channels_last)
    if conv.kernel_size == (1, 1) and conv.padding == (0, 0):
        # With a stride and under 16 channels, oneDNN's backward pass writes past its buffer on AVX-512.
        return conv2d(x[:, :, :: conv.stride[0], :: conv.stride[1]], weight, conv.bias, groups=conv.groups)
    return conv._conv_forward(x, weight, conv.bias)


def norm_over_time(norm: nn.BatchNorm1d, x: Tensor) -> Tensor:
    if x.dim() == 2 or norm.momentum is None:
        return nn.BatchNorm1d.forward(norm, x)
    statistics = norm.running_mean, norm.running_var, norm.weight, norm.bias
    return batch_norm(as_image(x), *statistics, norm.training, norm.momentum, norm.eps).squeeze(2)
