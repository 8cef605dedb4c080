"""dlib's face embedder, a ResNet of 29 convolutions, as an OpenVINO graph.

dlib's wheels come without a BLAS, so their own code takes some twenty times as long, and holds Python's lock meanwhile.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from earmark.extractors.engine import ops, ov

SIDE = 150
MEAN = np.array([122.782, 117.001, 104.298], np.float32)
# Each stage's filters and residual blocks. All but the first start by halving the size.
STAGES = [(32, 3), (64, 4), (128, 3), (256, 3), (256, 1)]


def build(weights: bytes) -> Any:
    """From RGB faces (1, 150, 150, 3) of 0 to 255 to vectors (1, 128). `weights` is the publisher's file."""
    tensors = _tensors(weights)

    def convolve(x: Any, filters: int, size: int, stride: int) -> Any:
        kernel, bias = np.split(next(tensors), [-filters])
        gain, shift = next(tensors).reshape(2, filters, 1, 1)  # What was batch norm in training.
        kernel = kernel.reshape(filters, -1, size, size) * gain[..., None]
        pads = [size // 2 if stride == 1 else 0] * 2
        x = ops.convolution(x, kernel, [stride] * 2, pads, pads, [1, 1])
        return ops.add(x, (bias[:, None, None] * gain + shift)[None])

    face = ops.parameter([1, SIDE, SIDE, 3], np.float32)
    x = ops.transpose(ops.divide(ops.subtract(face, MEAN), np.float32(256)), [0, 3, 1, 2])
    x = ops.max_pool(ops.relu(convolve(x, 32, 7, 2)), [2, 2], [1, 1], [0, 0], [0, 0], [3, 3]).output(0)
    for stage, (filters, blocks) in enumerate(STAGES):
        for block in range(blocks):
            halve = stage > 0 and block == 0
            y = convolve(ops.relu(convolve(x, filters, 3, 1 + halve)), filters, 3, 1)
            if halve:
                x, y = _to_one_shape(ops.avg_pool(x, [2, 2], [0, 0], [0, 0], [2, 2], True), y)
            x = ops.relu(ops.add(x, y))
    vector = ops.matmul(ops.reduce_mean(x, [2, 3]), next(tensors).reshape(-1, 128).copy(), False, False)
    return ov.Model([vector], [face])


def _to_one_shape(*nodes: Any) -> list[Any]:
    """dlib adds tensors of unlike shapes as if zeros followed on each axis."""
    shapes = np.array([list(node.shape) for node in nodes])
    ends = shapes.max(axis=0) - shapes
    return [
        ops.pad(node, [0] * 4, end.tolist(), "constant") if end.any() else node
        for node, end in zip(nodes, ends, strict=True)
    ]


def _tensors(weights: bytes) -> Iterator[np.ndarray]:
    """Each layer's numbers, from the input on. The file is known by its hash, so its layers' names can be sought.

    A tensor is a version and four sizes, then the floats. An integer is its count of bytes, then those bytes.
    """
    for layer in re.finditer(rb"con_4|affine_|fc_2", weights):
        place, integers = layer.end(), []
        for _ in range(7 if layer[0] == b"fc_2" else 5):  # A dense layer first gives its outputs and inputs.
            end = place + 1 + weights[place]
            integers.append(int.from_bytes(weights[place + 1 : end], "little"))
            place = end
        yield np.frombuffer(weights, "<f4", math.prod(integers[-4:]), place)
