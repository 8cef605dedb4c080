"""The second kind of model folder: a closed-set identifier. docs/closed-set.md has the format."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from earmark.backend.certainty import Certainty
from earmark.errors import ModelError
from earmark.frontend.scattering import ScatteringSettings
from earmark.frontend.windows import Windows
from earmark.model.folder import (
    CLOSED_SET,
    FORMAT,
    MANIFEST,
    check_model_path,
    folder_of,
    read_checked,
    read_manifest,
    undamaged,
)
from earmark.output import whole

GRAPH = "graph.onnx"


@dataclass(frozen=True, eq=False)
class ClosedSetModel:
    name: str
    speakers: Sequence[str]  # In the order of the graph's outputs.
    windows: Windows
    graph: bytes  # ONNX: windows (B, rows, columns) -> logits (B, speakers).
    certainty: Certainty
    card: Mapping[str, Any] = field(default_factory=dict)  # For people.


def write_closed_set(path: Path, model: ClosedSetModel) -> None:
    check_model_path(path)
    network = {"speakers": list(model.speakers), "windows": asdict(model.windows), "certainty": asdict(model.certainty)}
    manifest = {"format": FORMAT, "kind": CLOSED_SET, "name": model.name, "card": dict(model.card), **network}
    manifest["sha256"] = {GRAPH: hashlib.sha256(model.graph).hexdigest()}
    with whole(path) as draft:
        draft.mkdir()
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
        (draft / GRAPH).write_bytes(model.graph)


def is_closed_set(path: Path) -> bool:
    """Whether `path` is such a folder, or its manifest."""
    return (folder_of(path) / MANIFEST).is_file() and read_manifest(folder_of(path)).get("kind") == CLOSED_SET


def read_closed_set(path: Path) -> ClosedSetModel:
    manifest = read_manifest(folder := folder_of(path))
    if manifest.get("kind") != CLOSED_SET:
        raise ModelError(
            f"{folder}: is not a closed-set model, and knows nobody. Enrol people in a gallery with `earmark enroll`."
        )
    with undamaged(folder / MANIFEST):
        stored, sha256 = manifest["windows"], str(manifest["sha256"][GRAPH])
        scattering = stored["scattering"] and ScatteringSettings(**stored["scattering"])
        windows = Windows(_amount(stored["seconds"]), _amount(stored["hop"]), scattering)
        certainty = Certainty(**{name: _amount(value) for name, value in manifest["certainty"].items()})
        name, speakers, card = str(manifest["name"]), [*map(str, manifest["speakers"])], dict(manifest["card"])
    return ClosedSetModel(name, speakers, windows, read_checked(folder / GRAPH, sha256), certainty, card)


def _amount(value: Any) -> float:
    if not 0 <= float(value) < math.inf:
        raise ValueError(f"{value} is not a possible value")
    return float(value)


def about_closed_set(model: ClosedSetModel) -> dict[str, Any]:
    return {"name": model.name, "kind": CLOSED_SET, **model.card, "speakers": list(model.speakers)}
