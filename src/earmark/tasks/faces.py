"""Find the faces of photographs and videos, by either face system of the SRE19 talk.

`sample` looks at one frame a second, and every face is a candidate. `track` looks at five, follows each face from
frame to frame and clusters the tracks, so that every person is a candidate.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from earmark.audio.reading import describe
from earmark.backend.arrays import spans, unit_length
from earmark.backend.face_calibration import FaceSystem
from earmark.backend.tracking import CONFIRMING_HITS, Track, directions, follow, overlaps
from earmark.backend.whispers import cluster
from earmark.errors import AudioError, EarmarkError, warn
from earmark.extractors.faces import EngineSpec, Face, FaceEngine
from earmark.formats.boxes import Box
from earmark.formats.clip import Clip
from earmark.formats.pictures import Frame, Pictures, open_pictures
from earmark.tasks.clips import usable
from earmark.tasks.shards import Progress, over_clips
from earmark.tasks.workers import chosen_workers, threads

FRAME_RATES = {"sample": 1, "track": 5}
PROMINENCE = 3  # Somebody is the subject of a clip if their face fills this many times as much of it as the next.
NO_FACE = "no face"


@dataclass(frozen=True, eq=False)
class Faces:
    """What was seen in one clip."""

    name: str
    candidates: Sequence[Track]  # What a test is scored by.
    link: float
    has_sound: bool
    is_video: bool
    clustered: bool  # Whether each candidate is already a person.
    pointed: Track | None = None  # The mean of the faces in the boxes that were given.

    @cached_property
    def vectors(self) -> np.ndarray:
        """The (K, D) candidates at unit length."""
        return directions(self.candidates) if self.candidates else np.empty((0, 0), np.float32)

    @cached_property
    def people(self) -> list[Track]:
        """A cluster for each person, the most prominent first."""
        return list(self.candidates) if self.clustered else cluster(self.candidates, self.link)

    @property
    def subject(self) -> np.ndarray | None:
        """The (D,) face to enrol. None if there is no face, or if nothing says which of several it is."""
        if self.pointed:
            return directions([self.pointed])[0]
        clear = self.people and all(self.people[0].area >= PROMINENCE * other.area for other in self.people[1:2])
        return directions(self.people[:1])[0] if clear else None

    @property
    def why_no_subject(self) -> str:
        if not self.people:
            return NO_FACE
        choices = " or ".join(f"--box {box_of(person)}" for person in self.people[:3])
        return f"several faces, and nothing says whose to take ({choices})"


class Watcher:
    """One face engine, loaded when it is first needed, and one face system. Any number of threads may use it."""

    def __init__(
        self, spec: EngineSpec, system: FaceSystem, workers: int | None = None, cluster: str | None = None
    ) -> None:
        if system not in FRAME_RATES:
            raise EarmarkError(f"There is no face system {system!r}. Choose {' or '.join(FRAME_RATES)}.")
        self.spec, self.system, self.workers = spec, system, chosen_workers(workers)
        self._engine: FaceEngine | None = None
        self._loading, self._cluster = threading.Lock(), cluster

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's worker loads the engine anew, and runs on its own cores."""
        return Watcher, (self.spec, self.system)

    @property
    def engine(self) -> FaceEngine:
        with self._loading:
            self._engine = self._engine or self.spec.load(self.workers)
        return self._engine

    def watch(
        self, clips: Sequence[Clip], boxes: Mapping[str, Sequence[Box]] | None = None, progress: Progress | None = None
    ) -> list[Faces | AudioError]:
        """The faces of each clip, or why it cannot be read. `boxes` says by id which face to enrol."""
        return list(over_clips(partial(self._watch_here, boxes or {}), clips, self._cluster, progress))

    def people(self, clip: Clip) -> list[Track]:
        (faces,) = self.watch([clip])
        return usable(faces).people

    def _watch_here(
        self, boxes: Mapping[str, Sequence[Box]], clips: Sequence[Clip], progress: Progress | None
    ) -> list[Faces | AudioError]:
        results: list[Faces | AudioError] = []
        share = self.workers if len(clips) <= 2 else max(1, self.workers // len(clips))  # Of two, one is often a photo.
        # One pool decodes clips and the other looks at their frames, so that a single long video keeps all cores busy.
        with threads(self.workers) as decoding, threads(self.workers) as looking:
            stopped = threading.Event()

            def looked_at(frames: Iterator[Frame]) -> Iterator[tuple[float, list[Track]]]:
                for result in looking(self._look, frames, share):
                    if stopped.is_set():  # Or Ctrl-C would wait for the end of a long video.
                        return
                    yield result

            try:
                for result in decoding(partial(self._watch, looked_at, boxes, share), clips, 4 * self.workers):
                    results.append(result)
                    if progress:
                        progress(len(results), len(clips))
            finally:
                stopped.set()
        return results

    def _watch(
        self,
        looked_at: Callable[[Iterator[Frame]], Iterator[tuple[float, list[Track]]]],
        boxes: Mapping[str, Sequence[Box]],
        cores: int,
        clip: Clip,
    ) -> Faces | AudioError:
        name, pointed = describe(clip.id), None
        try:
            with clip.open() as source:
                if given := boxes.get(clip.id):
                    with open_pictures(source, cores) as pictures:
                        pointed = self._pointed(name, pictures, sorted(given))
                with open_pictures(source, cores) as pictures:
                    frames = looked_at(pictures.sample(FRAME_RATES[self.system], clip.part))
                    if tracked := self.system == "track" and pictures.moves:
                        candidates = self._tracked(frames)
                    else:
                        candidates = [face for _, faces in frames for face in faces]
        except AudioError as error:
            return error.with_traceback(None)
        return Faces(name, candidates, self.spec.link, pictures.has_sound, pictures.moves, tracked, pointed)

    def _look(self, frame: Frame) -> tuple[float, list[Track]]:
        time, image = frame
        return time, [Track.of(time, face.box, self._vector(image, face)) for face in self.engine.detect(image)]

    def _vector(self, image: np.ndarray, face: Face) -> np.ndarray:
        return unit_length(self.engine.embed(self.engine.align(image, face))[None])[0]

    def _tracked(self, frames: Iterator[tuple[float, list[Track]]]) -> list[Track]:
        """A face that is seen only once or twice is often no face. It counts if it is like others, or all there is."""
        people = cluster(follow(frames, FRAME_RATES["track"], self.spec.follow), self.spec.link)
        return [person for person in people if person.hits >= CONFIRMING_HITS] or people

    def _pointed(self, name: str, pictures: Pictures, boxes: Sequence[Box]) -> Track:
        frames, joined = pictures.at([box.time for box in boxes]), None
        for box in boxes:
            if (frame := next(frames, None)) is None:
                raise AudioError(f"{name}: has no picture for the box {box}. Give a time within the video, in seconds.")
            face = Track.of(box.time, np.array(box.edges), self._boxed(name, frame[1], box))
            joined = joined.joined(face) if joined else face
        assert joined is not None
        return joined

    def _boxed(self, name: str, image: np.ndarray, box: Box) -> np.ndarray:
        """People draw boxes in many ways, so the face is found again inside, where the embedder expects its edges."""
        edges, size = np.array(box.edges), np.array(image.shape[1::-1])
        middle, sides = (edges[:2] + edges[2:]) / 2, edges[2:] - edges[:2]
        if not ((middle >= 0) & (middle < size)).all():
            raise AudioError(f"{name}: is {size[0]} by {size[1]} pixels, and the box {box} lies outside. Mend it.")
        (left, top), (right, bottom) = (np.clip(middle + way * sides, 0, size).astype(int) for way in (-1, 1))
        crop, edges = np.ascontiguousarray(image[top:bottom, left:right]), edges - [left, top, left, top]
        inside = [
            f for f in self.engine.detect(crop) if (abs(f.box[:2] + f.box[2:] - edges[:2] - edges[2:]) < sides).all()
        ]
        if not inside:
            warn(f"{name}: no face was found in the box {box}, so the box is taken as it is. Check it.")
        closest = max(inside, key=lambda face: overlaps(face.box[None], edges[None]).item(), default=Face(edges))
        return self._vector(crop, closest)


def box_of(track: Track) -> Box:
    return Box(track.time, *track.box.clip(min=0).round().tolist())


def mean_face(faces: Sequence[np.ndarray]) -> np.ndarray | None:
    """The (D,) direction of unit vectors. None if there are none."""
    return unit_length(np.sum(faces, axis=0, keepdims=True))[0] if len(faces) else None


def best_cosines(enrolled: np.ndarray, faces: Faces) -> np.ndarray:
    """Each of (N, D) enrolled faces against its closest candidate. Returns (N,), NaN if there is no candidate."""
    best = np.full(len(enrolled), np.nan)
    if faces.candidates:
        for span in spans(len(enrolled), 2**22 // len(faces.vectors)):
            best[span] = (enrolled[span] @ faces.vectors.T).max(axis=1)
    return best
