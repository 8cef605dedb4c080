"""Turn a torch network into an extractor that runs on a tape, without torch."""

import copy
import io
import warnings
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from earmark.extractors.spec import ExtractorSpec, Parts, extractor_id
from earmark.extractors.tape import Layout, lay_out
from earmark.frontend.features import FeatureSettings
from earmark.networks.base import Network


class _OnTape(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.network.on_tape(*inputs)


def export(
    network: Network, features: FeatureSettings, *, about: Mapping[str, str | float] | None = None
) -> ExtractorSpec:
    """`about` holds the network's `name` and `width`, for fine-tuning."""
    network = copy.deepcopy(network).cpu().float().eval()
    layout = Layout(network.stride, network.gap, network.segment, network.block)
    state = network.state_dict()
    weights = {name: tensor.numpy() for name, tensor in state.items() if tensor.is_floating_point()}
    parts = Parts(tape_graph(network, layout, features.size), weights, layout)
    return ExtractorSpec(extractor_id(weights, features), features, lambda: parts, dict(about or {}))


def traced(
    module: nn.Module, example: Mapping[str, np.ndarray], output: str, axes: Mapping[str, list[int]], *, weights: bool
) -> bytes:
    """The ONNX graph of `module`, whose inputs are named as in `example`. The size of `axes` is left free."""
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(example),
            output_names=[output],
            dynamic_axes=axes,
            export_params=weights,
            do_constant_folding=weights,
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def tape_graph(network: Network, layout: Layout, size: int) -> bytes:
    """The ONNX graph for a tape of any length. Its weights are inputs, under their names in `network`."""
    example = lay_out([np.zeros((300, size), np.float32)], layout)
    axes = {name: [2] if array.ndim == 3 else [0, 1] for name, array in example.items()}
    model = onnx.load_from_string(traced(_OnTape(network).eval(), example, "embeddings", axes, weights=False))
    # Torch's names for inner values take more room than all the rest.
    names = {value.name: value.name.removeprefix("network.") for value in (*model.graph.input, *model.graph.output)}
    for node in model.graph.node:
        node.name = ""
        node.output[:] = [names.setdefault(name, str(len(names))) for name in node.output]
        node.input[:] = [name and names[name] for name in node.input]
    for value in model.graph.input:
        value.name = names[value.name]
    return model.SerializeToString()
