"""Faces by the user's ONNX files: YuNet through OpenCV, and an embedder such as SFace or VGGFace2's SE-ResNet50."""

import hashlib
import io
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from earmark.errors import ModelError
from earmark.extractors.engine import compiled, core, ov
from earmark.extractors.face_recipe import Recipe
from earmark.extractors.faces import Face, Lender, embedding, search_scale

SEARCHED_PIXELS = 640 * 640
LEAST_SCORE, MOST_OVERLAP = 0.9, 0.3
# Where the eyes, the nose and the corners of the mouth go, as shares of the crop's side.
TEMPLATE = (
    np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]) / 112
)
BOX_SIDE = 1.3 * 224 / 256  # VGGFace2 widens a box by 0.3, scales its shorter side to 256 and keeps the middle 224.

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)  # OpenCV 5 warns of its own settings at every load.


class OnnxEngine:
    def __init__(self, detector: Path, embedder: Path, recipe: Recipe, streams: int) -> None:
        self._detector, self._embedder, self._recipe = detector, embedder, recipe
        yunet, graph = np.fromfile(detector, np.uint8), embedder.read_bytes()
        none = np.empty(0, np.uint8)
        self._detectors = Lender(
            lambda: cv2.FaceDetectorYN.create("onnx", yunet, none, (640, 640), LEAST_SCORE, MOST_OVERLAP)
        )
        try:
            model = compiled(lambda: self._graph(graph), hashlib.sha256(graph).digest() + b"%d" % recipe.side, streams)
        except RuntimeError as error:
            raise ModelError(
                f"{embedder}: is damaged, or does not map a face of shape (1, 3, {recipe.side}, {recipe.side}) "
                "to one output. Export it again, or describe it in embedder.json."
            ) from error
        self._requests = Lender(model.create_infer_request)

    def detect(self, image: np.ndarray) -> list[Face]:
        scale = search_scale(image, SEARCHED_PIXELS, 1.0)
        size = max(round(image.shape[1] * scale), 1), max(round(image.shape[0] * scale), 1)
        searched = cv2.cvtColor(cv2.resize(image, size, interpolation=cv2.INTER_AREA), cv2.COLOR_RGB2BGR)

        def search(detector: Any) -> np.ndarray | None:
            detector.setInputSize(size)
            return detector.detect(searched)[1]

        try:
            rows = self._detectors.use(search)
        except cv2.error as error:
            raise ModelError(f"{self._detector}: is damaged, or is not YuNet. Download it again.") from error
        # A row is x, y, width, height, five landmarks and the score.
        points = [] if rows is None else rows[:, :14].reshape(-1, 7, 2) / scale
        return [Face(np.concatenate([each[0], each[0] + each[1]]), each[2:]) for each in points if each[1].min() >= 1]

    def align(self, image: np.ndarray, face: Face) -> np.ndarray:
        side, corner, size = self._recipe.side, face.box[:2], face.box[2:] - face.box[:2]
        if self._recipe.crop == "landmarks" and face.landmarks is not None:
            warp = _similarity(face.landmarks, TEMPLATE * side)
        else:
            scale = side / (BOX_SIDE * size.min())
            warp = np.column_stack([scale * np.eye(2), side / 2 - scale * (corner + size / 2)])
        return cv2.warpAffine(image, warp, (side, side), flags=cv2.INTER_LINEAR)

    def embed(self, crop: np.ndarray) -> np.ndarray:
        recipe = self._recipe
        pixels = (
            crop[..., :: -1 if recipe.channels == "bgr" else 1] - np.array(recipe.mean, np.float32)
        ) / recipe.scale
        vector = embedding(self._requests, pixels.transpose(2, 0, 1))
        if not (np.isfinite(vector).all() and vector.any()):
            raise ModelError(f"{self._embedder}: gave no usable vector. Check it, and its embedder.json.")
        return vector

    def _graph(self, graph: bytes) -> Any:
        model = core().read_model(io.BytesIO(graph))
        shape = ov.PartialShape([1, 3, self._recipe.side, self._recipe.side])
        if len(model.outputs) != 1 or not model.input().partial_shape.compatible(shape):
            raise RuntimeError("another input or output")
        model.reshape(shape)
        return model


def _similarity(points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The (2, 3) turn, scaling and shift that bring `points` closest to `wanted`. In complex numbers it is a line."""
    (factor, shift), *_ = np.linalg.lstsq(np.column_stack([points @ [1, 1j], np.ones(len(points))]), wanted @ [1, 1j])
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
