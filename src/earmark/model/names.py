"""From what a user gives as `--model` to a model."""

import hashlib
import os
from dataclasses import replace
from pathlib import Path

from earmark.backend.chain import Backend
from earmark.errors import ModelError
from earmark.extractors import campplus
from earmark.extractors.foreign import foreign_spec
from earmark.extractors.spec import WPE, ExtractorSpec
from earmark.formats.paths import absolute, exists
from earmark.model.folder import LARGEST_FILE, MANIFEST, SCORING, ModelData, System, folder_of, read_model

DEFAULT = "campplus"
NAMED = {name: Path(__file__).with_name(name) for name in ("campplus", "builtin")}


def open_model(model: str | os.PathLike[str] | None = None) -> ModelData:
    """Open a name, a model folder, the CAM++ checkpoint or an ONNX file. A name wins over a folder of that name.

    `+wpe` after any of them adds dereverberation.
    """
    model = _chosen(model)
    if (plain := without_wpe(model)) != model:
        return _with_wpe(open_model(plain))
    if isinstance(model, str) and model in NAMED:
        return read_model(NAMED[model])
    path = user_path(model)
    if path.name == MANIFEST or os.path.isdir(path):  # noqa: PTH112 (`Path.is_dir` raises where it may not look)
        return read_model(folder_of(path))
    spec = _read_file(path)
    if spec.id != campplus.ID:
        return ModelData(path.stem, [System(spec, spec.id, Backend())])
    named = open_model("campplus")
    return replace(named, systems=[replace(named.systems[0], extractor=spec)])


def model_source(model: str | os.PathLike[str] | None) -> str:
    """The name or the whole path that opens `model` again, from any folder."""
    model = _chosen(model)
    return str(model if without_wpe(model) in NAMED else absolute(user_path(model)))


def model_files(source: str) -> list[Path]:
    """What the model at `source` is read from, which no output may replace."""
    plain = os.fspath(without_wpe(source))
    path = NAMED.get(plain) or folder_of(Path(plain))
    return [path, path / MANIFEST, path / SCORING, *path.glob("extractor*/*")]


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (`Path.expanduser` raises where there is no such home)


def without_wpe(model: str | os.PathLike[str]) -> str | os.PathLike[str]:
    """`model` less its `+wpe`, unless that is part of the name of a file or a folder."""
    plain = os.fspath(model).removesuffix(WPE) or model
    if isinstance(model, str) and plain in NAMED:
        return plain
    return model if plain == os.fspath(model) or exists(user_path(model)) else Path(plain)


def _chosen(model: str | os.PathLike[str] | None) -> str | os.PathLike[str]:
    if model == "":  # It must not pass for the default.
        raise ModelError(f"The model's name is empty. Give {' or '.join(NAMED)}, a model folder or a model file.")
    return model or os.environ.get("EARMARK_MODEL") or DEFAULT


def _with_wpe(model: ModelData) -> ModelData:
    """It keeps the back ends and the calibration, but not the error rates on the card."""
    specs = [system.extractor.with_wpe() for system in model.systems if system.extractor]
    if len(specs) < len(model.systems):
        raise ModelError(f"{model.name}: has no extractor, so it hears no audio to dereverberate. Leave out {WPE}.")
    systems = [replace(old, extractor=new, extractor_id=new.id) for old, new in zip(model.systems, specs, strict=True)]
    card = {key: value for key, value in model.card.items() if key != "eer"}
    return replace(model, name=model.name.removesuffix(WPE) + WPE, systems=systems, card=card)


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
