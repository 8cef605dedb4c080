"""From what a user gives as `--model` to a model."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from earmark.backend.chain import Backend
from earmark.errors import ModelError
from earmark.extractors import campplus
from earmark.extractors.foreign import foreign_spec
from earmark.extractors.spec import ExtractorSpec
from earmark.model.folder import MANIFEST, ModelData, System, read_model

DEFAULT = "campplus"
NAMED = {name: Path(__file__).with_name(name) for name in ("campplus", "builtin")}
LARGEST_FILE = 2**31  # ONNX's own limit.


def open_model(model: str | os.PathLike[str] | None = None) -> ModelData:
    """Open a name, a model folder, the CAM++ checkpoint or an ONNX file. A name wins over a folder of that name."""
    model = model or os.environ.get("EARMARK_MODEL") or DEFAULT
    if isinstance(model, str) and model in NAMED:
        return read_model(NAMED[model])
    path = Path(model).expanduser()
    if path.is_dir() or path.name == MANIFEST:
        return read_model(path if path.is_dir() else path.parent)
    spec = _read_file(path)
    if spec.id != campplus.ID:
        return ModelData(path.stem, [System(spec, spec.id, Backend())])
    named = open_model("campplus")
    return replace(named, systems=[replace(named.systems[0], extractor=spec)])


def _read_file(path: Path) -> ExtractorSpec:
    try:
        if path.stat().st_size > LARGEST_FILE or not path.is_file():
            raise ModelError(f"{path}: is not a model file of at most 2 GB. Check the path.")
        data = path.read_bytes()
    except OSError as error:
        raise ModelError(
            f"{path}: is not a model's name, and cannot be read ({error.strerror}). "
            f"Give {' or '.join(NAMED)}, a model folder or a model file."
        ) from error
    if hashlib.sha256(data).hexdigest() == campplus.SHA256:
        return ExtractorSpec(campplus.ID, campplus.FEATURES, lambda: campplus.parts_of(data), campplus.NETWORK)
    if data.startswith(b"PK"):
        raise ModelError(
            f"{path}: is not the published CAM++ checkpoint, since its hash differs. "
            "Download that again, or export any other checkpoint to ONNX."
        )
    return foreign_spec(data, path)
