"""Follow faces from frame to frame with a Kalman filter, after SORT (Bewley and others, 2016).

Unlike SORT, a face joins a track only if it also looks like it. Position alone swaps two people who cross, and runs
on through a cut to somebody else in the same place.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from earmark.backend.arrays import unit_length

LEAST_OVERLAP = 0.3
MOST_MISSES = 1
CONFIRMING_HITS = 3
# The state is the centre's x and y, the area and the aspect ratio, then the speeds of the first three.
MEASUREMENT_NOISE = np.diag([1.0, 1, 10, 10])
PROCESS_NOISE = np.diag([1, 1, 1, 1, 0.01, 0.01, 1e-4])
FIRST_COVARIANCE = np.diag([10.0] * 4 + [1e4] * 3)


@dataclass(frozen=True, eq=False)
class Track:
    """One or more sightings of what is taken for one face."""

    total: np.ndarray  # (D,) The sum of their unit vectors.
    box: np.ndarray  # (4,) Left, top, right and bottom of the largest.
    time: float  # Of that box.
    first: float
    last: float
    area: float  # Of all the boxes: how prominent the face is.
    hits: int = 1
    pieces: int = 1  # How many tracks were clustered into this one.

    @classmethod
    def of(cls, time: float, box: np.ndarray, vector: np.ndarray) -> "Track":
        return cls(vector, box, time, time, time, float(_areas(box)))

    def joined(self, other: "Track", *, continues: bool = False) -> "Track":
        largest = max(self, other, key=lambda track: float(_areas(track.box)))
        span = min(self.first, other.first), max(self.last, other.last)
        counts = self.hits + other.hits, self.pieces + other.pieces - continues
        return Track(self.total + other.total, largest.box, largest.time, *span, self.area + other.area, *counts)


def directions(tracks: Iterable[Track]) -> np.ndarray:
    """The (N, D) mean vectors of one or more tracks, at unit length."""
    return unit_length(np.array([track.total for track in tracks]))


def overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The (A, B) intersections over unions of (A, 4) and (B, 4) boxes."""
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    shared = sides.clip(min=0).prod(axis=2)
    return shared / (_areas(a)[:, None] + _areas(b) - shared)


class KalmanBox:
    """A box that moves and grows at constant speed."""

    def __init__(self, box: np.ndarray) -> None:
        self.state, self.covariance = np.append(_measured(box), np.zeros(3)), FIRST_COVARIANCE

    def predict(self, steps: float) -> np.ndarray:
        """Move on by this many sampling steps, and return the box."""
        if self.state[2] + steps * self.state[6] <= 0:
            self.state[6] = 0
        move = np.eye(7) + steps * np.eye(7, k=4)
        self.state, self.covariance = move @ self.state, move @ self.covariance @ move.T + steps * PROCESS_NOISE
        centre, (area, aspect) = self.state[:2], self.state[2:4]
        half = np.sqrt([area * aspect, area / aspect]) / 2
        return np.concatenate([centre - half, centre + half])

    def update(self, box: np.ndarray) -> None:
        gain = self.covariance[:, :4] @ np.linalg.inv(self.covariance[:4, :4] + MEASUREMENT_NOISE)
        self.state = self.state + gain @ (_measured(box) - self.state[:4])
        self.covariance = self.covariance - gain @ self.covariance[:4]


@dataclass(eq=False)
class _Followed:
    track: Track
    motion: KalmanBox
    misses: int = 0


def follow(frames: Iterable[tuple[float, list[Track]]], rate: float, least_cosine: float) -> Iterator[Track]:
    """Join the faces of frames, taken `rate` times a second, into tracks. Each is yielded when it ends."""
    from scipy.optimize import linear_sum_assignment

    live: list[_Followed] = []
    before = 0.0
    for time, faces in frames:
        expected = np.array([each.motion.predict((time - before) * rate) for each in live])
        before, new = time, dict(enumerate(faces))
        for each in live:
            each.misses += 1
        if live and faces:
            overlap = overlaps(expected, np.array([face.box for face in faces]))
            cosines = directions(each.track for each in live) @ directions(faces).T
            allowed = (overlap >= LEAST_OVERLAP) & (cosines >= least_cosine)
            # Likeness is put on the overlap's scale, so that it decides between boxes that lie on each other.
            worth = np.where(allowed, overlap + (cosines - least_cosine) / (1 - least_cosine), 0)
            for row, column in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
                if allowed[row, column]:
                    each, face = live[row], new.pop(column)
                    each.motion.update(face.box)
                    each.track, each.misses = each.track.joined(face, continues=True), 0
        yield from (each.track for each in live if each.misses > MOST_MISSES)
        live = [each for each in live if each.misses <= MOST_MISSES]
        live += [_Followed(face, KalmanBox(face.box)) for face in new.values()]
    yield from (each.track for each in live)


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)


def _measured(box: np.ndarray) -> np.ndarray:
    width, height = box[2:] - box[:2]
    return np.array([*(box[:2] + box[2:]) / 2, width * height, width / height])
