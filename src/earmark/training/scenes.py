"""Render short videos from photographs of faces."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain
from pathlib import Path

import av
import cv2
import numpy as np

from earmark.output import whole

RATE = 16000
SIZE = (384, 216)
FRAME_RATE = 10
MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True, eq=False)
class Actor:
    """A photograph that goes from `start` to `end` and sways on its way. Places are its centre, in pixels."""

    photo: np.ndarray  # (height, width, 3)
    start: tuple[float, float]
    end: tuple[float, float]
    scale: float = 1.0
    tilt: float = 0.0  # The widest sway, in degrees.
    shake: float = 0.0  # The widest sway sideways, in pixels. It smears the face as a shutter would.
    blur: float = 0.0  # In pixels.
    hidden: float = 0.0  # The share of the photograph that a patch covers, from below.

    def draw(self, canvas: np.ndarray, seconds: float, progress: float) -> None:
        height, width = self.photo.shape[:2]
        photo, phase = self.photo.copy(), 2 * np.pi * 0.4 * seconds + self.start[0]
        if self.hidden:
            axes = round(0.35 * width), round(self.hidden * height / (0.175 * np.pi))
            cv2.ellipse(photo, (round(width * (0.5 + 0.3 * np.sin(phase))), height), axes, 0, 0, 360, (150,) * 3, -1)
        oval = np.zeros((height, width), np.uint8)
        cv2.ellipse(oval, (width // 2, height // 2), (round(0.52 * width), round(0.54 * height)), 0, 0, 360, 255, -1)
        warp = cv2.getRotationMatrix2D((width / 2, height / 2), self.tilt * np.sin(1.3 * phase), self.scale)
        warp[:, 2] += np.add(self.start, progress * np.subtract(self.end, self.start)) - (width / 2, height / 2)
        warp[0, 2] += self.shake * np.sin(phase)
        layer = cv2.warpAffine(np.dstack([photo, oval]), warp, canvas.shape[1::-1])
        if self.shake:
            layer = cv2.blur(layer, (1 + round(abs(self.shake * np.cos(phase)) / 5), 1))
        if self.blur:
            layer = cv2.GaussianBlur(layer, (0, 0), self.blur)
        cover = layer[..., 3] / np.float32(255)
        canvas[:] = cv2.blendLinear(np.ascontiguousarray(layer[..., :3]), canvas, cover, 1 - cover)


def film(
    actors: Sequence[Actor],
    seconds: float,
    rng: np.random.Generator,
    size: tuple[int, int] = SIZE,
    rate: float = FRAME_RATE,
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each frame and its time. Later actors pass in front of earlier ones."""
    room = cv2.resize(rng.integers(30, 170, (5, 8, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    for _ in range(6):
        corners = [tuple(rng.integers(size).tolist()) for _ in range(2)]
        cv2.rectangle(room, corners[0], corners[1], rng.integers(20, 200, 3).tolist(), int(rng.choice([-1, 3])))
    for time in np.arange(0, seconds, 1 / rate).tolist():
        canvas = room.copy()
        for actor in actors:
            actor.draw(canvas, time, time / seconds)
        yield time, canvas


def write_video(
    path: Path, frames: Iterable[tuple[float, np.ndarray]], samples: np.ndarray | None, *, preset: str = "ultrafast"
) -> None:
    """Write timed RGB frames as H.264, and mono float32 samples at `RATE` as AAC."""
    frames = iter(frames)
    first = next(frames)
    with whole(path) as draft, av.open(str(draft), "w") as media:
        video = media.add_stream("libx264", FRAME_RATE, {"preset": preset, "crf": "24", "threads": "1"})
        video.codec_context.height, video.codec_context.width = first[1].shape[:2]
        video.codec_context.time_base = MILLISECOND
        if samples is not None:
            audio = media.add_stream("aac", RATE, {"aac_coder": "fast"}, layout="mono", bit_rate=48000)
            sound = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            sound.sample_rate, sound.pts = RATE, 0
            media.mux([*audio.encode(sound), *audio.encode()])
        for time, image in chain([first], frames):
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = round(time / MILLISECOND), MILLISECOND
            media.mux(video.encode(frame))
        media.mux(video.encode())
