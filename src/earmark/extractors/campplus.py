"""The published CAM++ checkpoint, bound to our own graph of it without torch."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import resources

import numpy as np

from earmark.extractors.spec import Parts
from earmark.extractors.tape import Layout
from earmark.frontend.features import FeatureSettings

ID = "3cca5506dea6a14b"
SHA256 = "92f29b94e6948786a26778c9e302525d185bb08c8b9f5252ed98776902840199"
ONNX_SHA256 = "aa3cfc16963a10586a9393f5035d6d6b57e98d358b347f80c2a30bf4f00ceba2"  # An export of the same weights.
NETWORK: dict[str, str | float] = {"name": "campplus", "width": 1.0}
FEATURES = FeatureSettings(bands=80, scale=1, normalise="mean")
LAYOUT = Layout(stride=2, gap=4, segment=100, block=4)
FILES = resources.files(__package__) / "data"


class _Tensors(Mapping[str, np.ndarray]):
    """Read only when asked for, which a cached graph never does."""

    def __init__(self, checkpoint: bytes) -> None:
        self._checkpoint = checkpoint

    @cached_property
    def _tensors(self) -> dict[str, np.ndarray]:
        places = json.loads((FILES / "campplus-tensors.json").read_bytes())
        with zipfile.ZipFile(io.BytesIO(self._checkpoint)) as archive:
            return {name: np.frombuffer(archive.read(at), "<f4").reshape(shape) for name, (at, shape) in places.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._tensors[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)


def parts_of(checkpoint: bytes) -> Parts:
    """Take a checkpoint whose hash was checked. That fixes where each tensor lies, so nothing is unpickled."""
    graph, rounding = ((FILES / name).read_bytes() for name in ("campplus.onnx", "campplus-int8.npz"))
    return Parts(graph, _Tensors(checkpoint), LAYOUT, rounding)
