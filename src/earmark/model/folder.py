"""The model folder: plain data that every later release must open. docs/models.md has the format."""

import hashlib
import io
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from earmark.backend.calibration import Calibration
from earmark.backend.chain import Backend
from earmark.backend.face_calibration import FaceCalibration
from earmark.backend.store import from_data, to_data
from earmark.errors import EarmarkError, ModelError
from earmark.extractors.foreign import foreign_id
from earmark.extractors.spec import ExtractorSpec, Parts, extractor_id
from earmark.extractors.tape import Layout
from earmark.frontend.features import FeatureSettings
from earmark.model.download import PUBLISHED_CAMPPLUS
from earmark.output import check_writable, is_taken, whole

FORMAT = 1
MANIFEST = "model.json"
SCORING = "scoring.npz"
CLOSED_SET = "closed-set"  # The manifest's `kind`, in the folders of closed_set.py.
LARGEST_FILE = 2**31  # ONNX's own limit.
LARGEST_MANIFEST = 2**26


@dataclass(frozen=True, eq=False)
class System:
    extractor: ExtractorSpec | None  # None for a back end on vectors from elsewhere.
    extractor_id: str  # "" if unknown.
    backend: Backend


@dataclass(frozen=True, eq=False)
class ModelData:
    name: str
    systems: Sequence[System]
    calibration: Calibration | None = None  # Fuses the systems, too.
    card: Mapping[str, Any] = field(default_factory=dict)  # For people: `about`, `licence`, `eer` by test set.
    multi_speaker: Calibration | None = None  # Of the best LLR among the groups of a test with several people.
    faces: tuple[FaceCalibration, ...] = ()  # For `--faces`: at most one for each face engine and system.


def check_model_path(path: str | os.PathLike[str]) -> None:
    """Refuse a place that `write_model` would refuse, before any work is spent."""
    if is_taken(path):
        raise ModelError(f"{path}: already exists, and a model never replaces anything. Name a new folder.")
    check_writable(Path(path, MANIFEST))


def write_model(path: str | os.PathLike[str], model: ModelData, *, complete: bool = False) -> None:
    """Write a new folder. Downloadable weights are left out, unless it is to be `complete`."""
    check_model_path(path)
    arrays: dict[str, np.ndarray] = {}

    def describe(part: object, name: str) -> dict[str, Any]:
        data, own = to_data(part, name)
        arrays.update(own)
        return data

    with whole(path) as draft:
        draft.mkdir()
        systems = [
            {
                "extractor_id": system.extractor_id,
                "extractor": _write_extractor(draft / f"extractor{number}", system.extractor, complete),
                "backend": describe(system.backend, f"system{number}"),
            }
            for number, system in enumerate(model.systems, 1)
        ]
        calibration = model.calibration and describe(model.calibration, "calibration")
        manifest = {"format": FORMAT, "name": model.name, "card": dict(model.card)}
        if model.multi_speaker:
            manifest["multi_speaker"] = describe(model.multi_speaker, "multi_speaker")
        if model.faces:
            manifest["faces"] = [describe(each, "faces") for each in model.faces]
        np.savez(draft / SCORING, allow_pickle=False, **arrays)
        manifest["sha256"] = {SCORING: hashlib.sha256((draft / SCORING).read_bytes()).hexdigest()}
        text = json.dumps(manifest | {"systems": systems, "calibration": calibration}, indent=1)
        (draft / MANIFEST).write_text(text + "\n", encoding="utf-8")


def folder_of(path: Path) -> Path:
    """A model may be given as its folder or as its manifest."""
    return path.parent if path.name == MANIFEST else path


def read_manifest(folder: Path) -> dict[str, Any]:
    with undamaged(path := folder / MANIFEST):
        found = path.is_file()
    if not found:
        raise ModelError(f"{folder}: is not a model folder, since it has no {MANIFEST}. Check the path.")
    with undamaged(path):
        manifest = json.loads(read_checked(path, most=LARGEST_MANIFEST))
        if manifest["format"] > FORMAT:
            raise ModelError(f"{path}: has format {manifest['format']}, and this Earmark reads {FORMAT}. Upgrade it.")
    return manifest


def read_model(folder: Path) -> ModelData:
    """Read all but the extractors' weights, which are read and checked when they are first needed."""
    if (manifest := read_manifest(folder)).get("kind") == CLOSED_SET:
        raise ModelError(
            f"{folder}: is a closed-set model, which only names its own speakers. "
            "Give it to `earmark identify` in place of a gallery, or to earmark.Identifier."
        )
    with undamaged(folder / MANIFEST):
        # Another model's arrays would often fit, and give wrong scores. The earliest folders have no hash.
        sha256 = manifest["sha256"][SCORING] if "sha256" in manifest else None
    with undamaged(folder / SCORING) as file:
        arrays = _arrays(read_checked(file, sha256))
    with undamaged(path := folder / MANIFEST):
        systems = [
            System(
                _read_extractor(folder / f"extractor{number}", system["extractor"], str(system["extractor_id"])),
                str(system["extractor_id"]),
                from_data(Backend, system["backend"], arrays, path),
            )
            for number, system in enumerate(manifest["systems"], 1)
        ]
        calibration = manifest["calibration"] and from_data(Calibration, manifest["calibration"], arrays, path)
        if len(systems) != (len(calibration.slopes) if calibration else 1):
            raise ValueError("its systems do not match its calibration")
        multi = manifest.get("multi_speaker") and from_data(Calibration, manifest["multi_speaker"], arrays, path)
        faces = tuple(from_data(FaceCalibration, each, arrays, path) for each in manifest.get("faces", ()))
        card = dict(manifest["card"])
        return ModelData(str(manifest["name"]), systems, calibration or None, card, multi or None, faces=faces)


def _write_extractor(folder: Path, spec: ExtractorSpec | None, complete: bool) -> Any:
    if spec is None:
        return None
    if spec is PUBLISHED_CAMPPLUS and not complete:
        return "campplus"
    parts = spec.parts()
    folder.mkdir()
    if parts.weights:
        np.savez(folder / "weights.npz", allow_pickle=False, **parts.weights)
    files = {name: data for name, data in [("graph.onnx", parts.graph), ("int8.npz", parts.rounding)] if data}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return {
        "kind": spec.kind,
        "network": dict(spec.network),
        "features": asdict(spec.features),
        "tape": parts.layout and asdict(parts.layout),
        "sha256": {name: hashlib.sha256(data).hexdigest() for name, data in files.items()},
    }


def _read_extractor(folder: Path, data: Any, wanted_id: str) -> ExtractorSpec | None:
    if data is None:
        return None
    if data == "campplus" and wanted_id == PUBLISHED_CAMPPLUS.id:
        return PUBLISHED_CAMPPLUS
    if (kind := data["kind"]) not in ("network", "ivector"):
        raise ValueError(f"the kind of extractor {kind!r} is unknown")
    features, layout = FeatureSettings(**data["features"]), data["tape"] and Layout(**data["tape"])
    hashes, foreign = dict(data["sha256"]), kind == "network" and not layout

    def checked(name: str) -> bytes:
        with undamaged(folder.with_name(MANIFEST)):
            sha256 = str(hashes[name])
        return read_checked(folder / name, sha256)

    def parts() -> Parts:
        graph = checked("graph.onnx") if kind == "network" else b""
        with undamaged(folder / "weights.npz") as path:
            weights = {} if foreign else _arrays(read_checked(path))
            if (foreign_id(graph, features) if foreign else extractor_id(weights, features)) != wanted_id:
                raise ValueError("the weights or the feature settings were changed")
        return Parts(graph, weights, layout, checked("int8.npz") if "int8.npz" in hashes else None)

    return ExtractorSpec(wanted_id, features, parts, dict(data["network"]), kind)


def read_checked(path: Path, sha256: str | None = None, *, most: int = LARGEST_FILE) -> bytes:
    """One file of a model."""
    with undamaged(path):
        if path.stat().st_size > most or not path.is_file():
            raise ValueError(f"it is not a file of at most {most >> 20:,} MB")
        content = path.read_bytes()
        if sha256 is not None and hashlib.sha256(content).hexdigest() != sha256:
            raise ValueError("it has the wrong hash")
    return content


def _arrays(content: bytes) -> dict[str, np.ndarray]:
    return dict(np.lib.npyio.NpzFile(io.BytesIO(content)))  # Of anything else, `np.load` would say to unpickle it.


@contextmanager
def undamaged(path: Path) -> Iterator[Path]:
    try:
        yield path
    except PermissionError as error:
        raise ModelError(f"{path}: cannot be read ({error.strerror}). Check who may read the model.") from error
    except Exception as error:  # Damage surfaces from JSON, zipfile and NumPy, in many types.
        if isinstance(error, EarmarkError) and str(error).startswith(str(path)):
            raise
        cause = f"{error} is missing" if isinstance(error, KeyError) else getattr(error, "strerror", None) or error
        raise ModelError(f"{path}: is damaged ({str(cause)[:200]}). Restore the model from a copy.") from error
