"""An extractor as data: what it is, and how to get its graph and weights when they are needed."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Literal

import numpy as np

from earmark.extractors.tape import Layout
from earmark.frontend.features import FeatureSettings

WPE = "+wpe"  # After the name of a model, or the id of an extractor, that dereverberates what it hears.


@dataclass(frozen=True, eq=False)
class Parts:
    graph: bytes  # ONNX. A tape's graph takes its weights as inputs; anyone else's holds them. I-vectors have none.
    weights: Mapping[str, np.ndarray] = field(default_factory=dict)  # By their names in torch.
    layout: Layout | None = None  # Without one, the graph maps one clip (1, T, F) to (1, D).
    rounding: bytes | None = None  # An NPZ that says how to round the network to 8 bits.


@dataclass(frozen=True, eq=False)
class ExtractorSpec:
    id: str
    features: FeatureSettings
    parts: Callable[[], Parts]  # May read or download. Scoring stored voiceprints never calls it.
    network: Mapping[str, str | float] = field(default_factory=dict)  # The torch definition's `name` and `width`.
    kind: Literal["network", "ivector"] = "network"

    def __getstate__(self) -> dict[str, object]:
        """The weights go along to a cluster's workers, which then neither look for them nor download them."""
        parts = self.parts()
        return vars(self) | {"parts": lambda: parts}

    def with_wpe(self) -> "ExtractorSpec":
        """The same weights behind dereverberation. Its vectors differ, and so does its id."""
        return replace(self, id=self.id.removesuffix(WPE) + WPE, features=replace(self.features, wpe=True))


def extractor_id(weights: Mapping[str, np.ndarray] | bytes, features: FeatureSettings) -> str:
    """Hash the weights (or an ONNX file that holds them) and the feature settings. Stored voiceprints rely on this."""
    if features.wpe:  # A suffix, so that the id is known without the weights, which may have to be downloaded.
        return extractor_id(weights, replace(features, wpe=False)) + WPE
    # Defaults are left out, so that a new setting does not change old ids.
    changed = {f.name: value for f in fields(features) if (value := getattr(features, f.name)) != f.default}
    digest = hashlib.sha256(json.dumps(changed, sort_keys=True).encode())
    if isinstance(weights, bytes):
        digest.update(weights)
    else:
        for name in sorted(weights):
            digest.update(json.dumps([name, weights[name].shape]).encode())
            digest.update(np.ascontiguousarray(weights[name], "<f4").data)
    return digest.hexdigest()[:16]
