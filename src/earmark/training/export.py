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
    network: Network, features: FeatureSettings, *, about: Mapping[str, str | float] | None = None, half: bool = False
) -> ExtractorSpec:
    """`about` holds the network's `name` and `width`, for fine-tuning. `half` stores the kernels in 16 bits."""
    network = copy.deepcopy(network).cpu().float().eval()
    layout = Layout(network.stride, network.gap, network.segment, network.block)
    weights = {
        name: tensor.numpy().astype(np.float16 if half and tensor.dim() > 1 else np.float32)
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }
    parts = Parts(tape_graph(network, layout, features.size), weights, layout)
    return ExtractorSpec(extractor_id(weights, features), features, lambda: parts, dict(about or {}))


def tape_graph(network: Network, layout: Layout, size: int) -> bytes:
    """The ONNX graph for a tape of any length. Its weights are inputs, under their names in `network`."""
    example = lay_out([np.zeros((300, size), np.float32)], layout)
    axes = {name: [2] if array.ndim == 3 else [0, 1] for name, array in example.items()}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _OnTape(network).eval(),
            tuple(map(torch.from_numpy, example.values())),
            file := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(example),
            output_names=["embeddings"],
            dynamic_axes=axes,
            export_params=False,
            do_constant_folding=False,
            opset_version=17,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    # Torch's names for inner values take more room than all the rest.
    names = {value.name: value.name.removeprefix("network.") for value in (*model.graph.input, *model.graph.output)}
    for node in model.graph.node:
        node.name = ""
        node.output[:] = [names.setdefault(name, str(len(names))) for name in node.output]
        node.input[:] = [name and names[name] for name in node.input]
    for value in model.graph.input:
        value.name = names[value.name]
    return model.SerializeToString()
