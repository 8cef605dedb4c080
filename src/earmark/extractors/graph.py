"""Build the OpenVINO graph of an extractor: bind its weights, and round its convolutions to 8 bits."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np

from earmark.extractors.engine import core, ops, ov
from earmark.extractors.rounding import Rounding, read_roundings
from earmark.extractors.spec import Parts

VERSION = 1  # Raise it when `build` changes, or cached graphs will hide the change.


def build(parts: Parts, *, int8: bool) -> Any:
    model = core().read_model(io.BytesIO(parts.graph))
    if parts.layout is None:
        _mend_segment_pooling(model)
        return model
    if int8 and parts.rounding:
        _round_convolutions(model, parts.weights, read_roundings(parts.rounding))
    inputs = []
    for parameter in model.get_parameters():
        if (name := parameter.get_friendly_name()) in parts.weights:
            _feed(parameter.output(0).get_target_inputs(), _constant(parts.weights[name]))
        else:
            inputs.append(parameter)
    bound = ov.Model(model.get_results(), inputs)
    bound.validate_nodes_and_infer_types()
    return bound


def _round_convolutions(model: Any, weights: Mapping[str, np.ndarray], roundings: Mapping[str, Rounding]) -> None:
    for node in model.get_ordered_ops():
        if node.get_type_name() != "Convolution":
            continue
        source = node.input_value(1).get_node()
        while source.get_input_size():  # Back through any reshaping, to the name of the kernel.
            source = source.input_value(0).get_node()
        if (rounding := roundings.get(name := source.get_friendly_name())) is None:
            continue
        channels = (1, -1) + (1,) * (len(node.get_strides()))
        low, high = rounding.low.reshape(channels), (rounding.low + 255 * rounding.step).reshape(channels)
        codes = ops.fake_quantize(node.input_value(0), *map(_constant, (low, high, 0, 255)), 256)
        kernel = ops.convert(ops.constant(rounding.kernel(weights[name])), "f32")
        node.set_arguments(
            [codes.output(0), (kernel * _constant(rounding.scale.reshape(channels[1:] + (1,)))).output(0)]
        )
        readers = node.output(0).get_target_inputs()
        _feed(readers, ops.add(node, _constant(rounding.bias.reshape(channels))))


def _mend_segment_pooling(model: Any) -> None:
    """A plain export of CAM++ divides its last, short segment by 100. Torch divides by that segment's own length."""
    for node in model.get_ops():
        if node.get_type_name() == "AvgPool":
            attributes = node.get_attributes()
            if not any([*attributes["pads_begin"], *attributes["pads_end"]]):
                node.set_attribute("exclude-pad", True)


def _constant(value: np.ndarray | float) -> Any:
    return ops.constant(np.array(value, np.float32))


def _feed(readers: Any, node: Any) -> None:
    for reader in readers:
        reader.replace_source_output(node.output(0))
