"""What a face engine does: detect, align and embed."""

from collections.abc import Callable
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

Tool = TypeVar("Tool")
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Face:
    box: np.ndarray  # (4,) Left, top, right and bottom, in pixels.
    landmarks: np.ndarray | None = None  # (5, 2) If the detector gives them.


class FaceEngine(Protocol):
    """Images are (height, width, 3) uint8 RGB. Any number of threads may share an engine."""

    def detect(self, image: np.ndarray) -> list[Face]: ...

    def align(self, image: np.ndarray, face: Face) -> np.ndarray:
        """Cut out a face as the embedder expects it."""

    def embed(self, crop: np.ndarray) -> np.ndarray:
        """A (D,) vector of any length."""


@dataclass(frozen=True, eq=False)
class EngineSpec:
    id: str  # A hash of the embedder's weights and of how its faces are cut out.
    source: str  # The name or the whole path that opens it again.
    load: Callable[[int], FaceEngine]  # Takes the number of threads. May read or download.
    link: float  # Two tracks above this cosine are taken for one person.
    follow: float  # Under this cosine, a face cannot continue a track.


class Lender(Generic[Tool]):
    """Lends each caller a tool that serves one thread at a time, and makes another only when all are out."""

    def __init__(self, make: Callable[[], Tool]) -> None:
        self._make = make
        self._idle: SimpleQueue[Tool] = SimpleQueue()

    def use(self, work: Callable[[Tool], Result]) -> Result:
        try:
            tool = self._idle.get_nowait()
        except Empty:
            tool = self._make()
        result = work(tool)
        self._idle.put(tool)
        return result


def embedding(requests: Lender[Any], pixels: np.ndarray) -> np.ndarray:
    """Run one face through a compiled graph."""
    return requests.use(lambda request: request.infer([np.ascontiguousarray(pixels[None], np.float32)])[0].ravel())


def search_scale(image: np.ndarray, pixels: int, most: float) -> float:
    """The factor that brings an image to this many pixels, but enlarges it by no more than `most`."""
    return min(most, (pixels / (image.shape[0] * image.shape[1])) ** 0.5)
