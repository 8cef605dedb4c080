"""From what a user gives as `--face-model` to a face engine, and the calibration that goes with it."""

import bz2
import hashlib
import json
import os
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from earmark.backend.face_calibration import FaceCalibration, FaceSystem
from earmark.backend.store import from_data
from earmark.cache import cache_folder
from earmark.errors import ModelError, require_extra
from earmark.extractors.face_recipe import Recipe, recipe_of
from earmark.extractors.faces import EngineSpec, FaceEngine
from earmark.formats.paths import PathLike, absolute, exists, reading
from earmark.model.download import Source, fetch
from earmark.model.folder import ModelData
from earmark.model.names import user_path
from earmark.output import whole

DLIB = "dlib"
PUBLISHER = "https://raw.githubusercontent.com/davisking/dlib-models/fd81b6308a6a73d4ce08859eb2f4b628a21e27a2"
SHIPPED = Path(__file__).with_name("dlib.json")  # Written by recipes/faces.py.
DLIB_LINK, DLIB_FOLLOW = 0.94, 0.92
ONNX_LINK, ONNX_FOLLOW = 0.5, 0.3


@dataclass(frozen=True)
class Weights:
    """One of dlib's files, which its publisher packs with bzip2."""

    name: str
    packed_sha256: str
    sha256: str

    def is_at(self, path: Path) -> bool:
        with reading(path):
            return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == self.sha256

    def path(self, folder: Path | None) -> Path:
        """The checked, unpacked file: from `folder`, or else from the publisher. Unpacking is slow, so it is kept."""
        unpacked = cache_folder() / "downloads" / self.name
        for path in (folder / self.name, unpacked) if folder else (unpacked,):
            if self.is_at(path):
                return path
        if folder is None:
            source = Source(f"{PUBLISHER}/{self.name}.bz2", self.packed_sha256, bz2.decompress)
            content = fetch("dlib's face weights", [source], "pass --face-model with a folder that holds dlib's files")
        else:
            path = folder / f"{self.name}.bz2"
            with reading(path):
                packed = path.read_bytes() if path.is_file() else b""
            if hashlib.sha256(packed).hexdigest() != self.packed_sha256:
                raise ModelError(f"{folder}: its {self.name} has the wrong hash. Download it again from dlib-models.")
            content = bz2.decompress(packed)
        with whole(unpacked) as draft:
            draft.write_bytes(content)
        return unpacked


DLIB_FILES = (
    Weights(
        "dlib_face_recognition_resnet_model_v1.dat",
        "abb1f61041e434465855ce81c2bd546e830d28bcbed8d27ffbe5bb408b11553a",
        "55533b28a95800a551ba546ba62fe69625c7e95a7061c338adffead08719da30",
    ),
    Weights(
        "shape_predictor_5_face_landmarks.dat",
        "6e787bbebf5c9efdb793f6cd1f023230c4413306605f24f299f12869f95aa472",
        "c4b1e9804792707d3a405c2c16a80a20269e6675021f64a41d30fffafbc41888",
    ),
)
DLIB_ID = hashlib.sha256("".join(each.sha256 for each in DLIB_FILES).encode()).hexdigest()[:16]


def open_face_model(model: PathLike | None = None) -> EngineSpec:
    """Open `dlib`, a folder with dlib's two files, or a folder with YuNet and an embedder as ONNX files."""
    require_extra("faces")
    model = model or os.environ.get("EARMARK_FACE_MODEL") or DLIB
    if model == DLIB:
        return EngineSpec(DLIB_ID, DLIB, partial(_load_dlib, None), DLIB_LINK, DLIB_FOLLOW)
    path = absolute(user_path(model))
    if not exists(path):
        raise ModelError(f"{model}: is not a face model's name, and does not exist. Give {DLIB} or a folder.")
    folder = path if path.is_dir() else path.parent
    with reading(folder):
        files = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    names = {each.name.removesuffix(".bz2") for each in files}
    if path.suffix.lower() != ".onnx" and all(each.name in names for each in DLIB_FILES):
        return EngineSpec(DLIB_ID, str(path), partial(_load_dlib, folder), DLIB_LINK, DLIB_FOLLOW)
    graphs = [each for each in files if each.suffix.lower() == ".onnx"]
    detectors = [each for each in graphs if "yunet" in each.name.lower()]
    embedders = [each for each in graphs if each not in detectors]
    embedders = [path] if path in embedders else embedders
    if len(detectors) != 1 or len(embedders) != 1:
        raise ModelError(
            f"{model}: is not a face model. Give a folder with {' and '.join(each.name for each in DLIB_FILES)}, "
            "or with two ONNX files: one with yunet in its name, and an embedder."
        )
    recipe = recipe_of(embedders[0])
    with reading(embedders[0]):
        digest = hashlib.sha256(json.dumps(asdict(recipe), sort_keys=True).encode() + embedders[0].read_bytes())
    load = partial(_load_onnx, detectors[0], embedders[0], recipe)
    return EngineSpec(digest.hexdigest()[:16], str(path), load, ONNX_LINK, ONNX_FOLLOW)


def face_calibration(model: ModelData, engine: str, system: FaceSystem) -> FaceCalibration | None:
    """The model's own for this engine and system, or else the one that is shipped for dlib."""
    shipped = [from_data(FaceCalibration, each, {}, SHIPPED) for each in json.loads(SHIPPED.read_bytes())]
    return next((each for each in (*model.faces, *shipped) if (each.engine, each.system) == (engine, system)), None)


def _load_dlib(folder: Path | None, streams: int) -> FaceEngine:
    from earmark.extractors.dlib_faces import DlibEngine

    network, landmarks = (each.path(folder) for each in DLIB_FILES)
    return DlibEngine(network, landmarks, streams)


def _load_onnx(detector: Path, embedder: Path, recipe: Recipe, streams: int) -> FaceEngine:
    from earmark.extractors.onnx_faces import OnnxEngine

    return OnnxEngine(detector, embedder, recipe, streams)
