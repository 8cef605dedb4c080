"""dlib's faces: its HOG detector, its five landmarks and its ResNet."""

import copy
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import dlib
import numpy as np
from PIL import Image

from earmark.cache import cache_folder
from earmark.errors import EarmarkError
from earmark.extractors import dlib_network
from earmark.extractors.engine import compiled
from earmark.extractors.faces import Face, Lender, embedding, search_scale
from earmark.output import whole

SEARCHED_PIXELS = (
    1280 * 720
)  # The detector needs a face of about 70 pixels at this size, and its time follows the area.
MOST_ENLARGED = 2.0
BORDER = 24  # Searched pixels, so that a face which fills its photograph is found.


class DlibEngine:
    def __init__(self, network: Path, landmarks: Path, streams: int) -> None:
        detector, weights = _detector(), network.read_bytes()
        self._detectors = Lender(lambda: copy.deepcopy(detector))
        self._landmarks = dlib.shape_predictor(str(landmarks))
        key = hashlib.sha256(weights).digest() + Path(dlib_network.__file__).read_bytes()
        self._requests = Lender(compiled(lambda: dlib_network.build(weights), key, streams).create_infer_request)

    def detect(self, image: np.ndarray) -> list[Face]:
        scale, grey = search_scale(image, SEARCHED_PIXELS, MOST_ENLARGED), Image.fromarray(image).convert("L")
        size = max(round(grey.width * scale), 1), max(round(grey.height * scale), 1)
        searched = np.pad(np.asarray(grey.resize(size, Image.Resampling.BILINEAR)), BORDER, "edge")
        boxes = self._detectors.use(lambda detector: detector.run(searched, 0)[0])
        return [Face((np.array([b.left(), b.top(), b.right(), b.bottom()]) - BORDER) / scale) for b in boxes]

    def align(self, image: np.ndarray, face: Face) -> np.ndarray:
        box = dlib.rectangle(*np.round(face.box).astype(int).tolist())
        return dlib.get_face_chip(image, self._landmarks(image, box), dlib_network.SIDE)

    def embed(self, crop: np.ndarray) -> np.ndarray:
        return embedding(self._requests, crop)


def _detector() -> Any:
    """dlib takes half a second to unpack its built-in detector, and a millisecond to read it from a file."""
    path = cache_folder() / "graphs" / f"dlib-{dlib.__version__}.svm"
    with suppress(RuntimeError):
        return dlib.fhog_object_detector(str(path))
    detector = dlib.get_frontal_face_detector()
    with suppress(EarmarkError, RuntimeError), whole(path) as draft:
        detector.save(str(draft))
    return detector
