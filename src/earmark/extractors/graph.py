"""Build the OpenVINO graph of an extractor: bind its weights, and round its convolutions to 8 bits."""

import io
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from earmark.extractors.engine import core, ops, ov
from earmark.extractors.rounding import Rounding, read_roundings
from earmark.extractors.spec import Parts


def build(parts: Parts, tier: int | None, shapes: dict[str, tuple[int, ...]] | None = None) -> Any:
    """The graph for clips of at least `tier` frames, or with None the one that is all 32-bit.

    Its first output holds the embeddings. A second, if there is one, has each frame's overflow: the summed
    squares of how far the watched inputs pass their 8-bit ranges, as shares of those ranges.
    """
    model = core().read_model(io.BytesIO(parts.graph))
    if parts.layout is None:
        _mend_segment_pooling(model)
        return ov.Model(model.get_results()[-1:], model.get_parameters())  # Some exports put the embedding last.
    outputs = [model.get_results()[0].input_value(0)]
    if tier is not None and parts.rounding:
        roundings = read_roundings(parts.rounding)
        convolutions = [(node, name, roundings[name]) for node, name in _convolutions(model) if name in roundings]
        overflows = [_overflow(node, rounding) for node, _, rounding in convolutions if rounding.watched]
        outputs += [reduce(ops.add, overflows).output(0)] if overflows else []
        for node, name, rounding in convolutions:
            if rounding.least_frames <= tier:
                _round(node, parts.weights[name], rounding)
    inputs = []
    for parameter in model.get_parameters():
        if (name := parameter.get_friendly_name()) in parts.weights:
            _feed(parameter.output(0).get_target_inputs(), _constant(parts.weights[name]))
        else:
            inputs.append(parameter)
    bound = ov.Model(outputs, inputs)
    if shapes:
        bound.reshape(shapes)
    return bound


def _convolutions(model: Any) -> Iterator[tuple[Any, str]]:
    """Each convolution, and the name of its kernel."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution":
            source = node.input_value(1).get_node()
            while source.get_input_size():  # Back through any reshaping.
                source = source.input_value(0).get_node()
            yield node, source.get_friendly_name()


def _round(node: Any, weights: np.ndarray, rounding: Rounding) -> None:
    """Rewrite a convolution in the form that OpenVINO runs with 8-bit kernels."""
    low, high = (_by_channel(node, edge) for edge in (rounding.low, rounding.low + 255 * rounding.step))
    codes = ops.fake_quantize(node.input_value(0), low, high, _constant(0), _constant(255), 256)
    kernel = ops.convert(ops.constant(rounding.kernel(weights)), "f32")
    scale = _constant(rounding.scale.reshape(-1, *[1] * (rounding.nudges.ndim - 1)))
    node.set_arguments([codes.output(0), ops.multiply(kernel, scale).output(0)])
    readers = node.output(0).get_target_inputs()
    _feed(readers, ops.add(node, _by_channel(node, rounding.bias)))


def _overflow(node: Any, rounding: Rounding) -> Any:
    gain = 1 / (255 * rounding.step)
    scaled = ops.multiply(node.input_value(0), _by_channel(node, gain))
    excess = ops.relu(ops.add(scaled, _by_channel(node, -1 - rounding.low * gain)))
    # A convolution sums the channels where they lie. A reduction would first copy them to another layout.
    ones, zeros = [1] * len(node.get_strides()), [0] * len(node.get_strides())
    squares = ops.power(excess, _constant(2))
    return ops.convolution(squares, _by_channel(node, np.ones_like(gain)), ones, zeros, zeros, ones)


def _by_channel(node: Any, values: np.ndarray) -> Any:
    return _constant(values.reshape(1, -1, *[1] * len(node.get_strides())))


def _mend_segment_pooling(model: Any) -> None:
    """Torch averages a last, short segment over its own length. A plain export divides it by 100, or refuses it."""
    for node in model.get_ops():
        if node.get_type_name() != "AvgPool":
            continue
        given = node.get_attributes()
        kernel, padded = given["kernel"], any([*given["pads_begin"], *given["pads_end"]])
        if given["rounding_type"].startswith("ceil") and kernel == given["strides"] and not padded:
            ends = [size - 1 for size in kernel]
            pooled = ops.avg_pool(node.input_value(0), kernel, given["pads_begin"], ends, kernel, exclude_pad=True)
            _feed(node.output(0).get_target_inputs(), pooled)


def _constant(value: np.ndarray | float) -> Any:
    return ops.constant(np.array(value, np.float32))


def _feed(readers: Any, node: Any) -> None:
    for reader in readers:
        reader.replace_source_output(node.output(0))
