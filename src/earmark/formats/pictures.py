"""Photographs and the frames of videos, upright and in RGB. A video is decoded as a stream."""

import ctypes
import logging
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from PIL import Image, ImageOps

from earmark.audio.ffmpeg import FAILURES, SEEK_SECONDS, TIMED_FORMATS, open_media
from earmark.audio.files import open_file
from earmark.audio.reading import Audio, Part, describe
from earmark.errors import AudioError, warn

PHOTO_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM"]  # None of them runs another program.
HEIF_BRANDS = {b"ftypheic", b"ftypheix", b"ftypmif1"}
MOST_PIXELS = 80_000_000  # 8K video has 33 million.
JUMP_SECONDS = 0.5  # Time stamps that fall back by more belong to the next of several joined files.

# Pillow and its libtiff print what they find wrong with a file, without its name. What matters is also raised.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.TiffImagePlugin")
logging.getLogger("PIL").addHandler(logging.NullHandler())
with suppress(AttributeError, OSError):  # Windows' build does not export it.
    ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)

Frame = tuple[float, np.ndarray]  # Seconds from the start, and (height, width, 3) uint8.


class Pictures:
    """What there is to see in a file: as it stands, nothing. Call `sample` or `at`, once."""

    has_sound = True  # If a file is unreadable, the audio reader says why.
    moves = False

    def sample(self, rate: float, part: Part) -> Iterator[Frame]:
        """The frames that are on show `rate` times a second. One that stays for longer comes once."""
        return iter(())

    def at(self, times: Iterable[float]) -> Iterator[Frame]:
        """The frame that is on show at each of these rising times, as far as the video goes."""
        return iter(())


@contextmanager
def open_pictures(source: Audio, threads: int = 1) -> Iterator[Pictures]:
    if isinstance(source, tuple):
        yield Pictures()
        return
    name = describe(source)
    if (hasattr(source, "seekable") and not source.seekable()) or _is_pipe(source):
        raise AudioError(f"{name}: is a stream, but sound and pictures are read in turn. Save it to a file first.")
    with open_file(source, name) as file, ExitStack() as stack:
        yield _Photo.open(file, name) or _Video.open(file, name, threads, stack) or Pictures()


def _is_pipe(source: object) -> bool:
    with suppress(TypeError, OSError):
        return Path(source).is_fifo()  # type: ignore[arg-type]
    return False


class _Photo(Pictures):
    has_sound = False

    def __init__(self, image: np.ndarray) -> None:
        self._image = image

    @classmethod
    def open(cls, file: BinaryIO, name: str) -> Pictures | None:
        try:
            image = Image.open(file, formats=PHOTO_FORMATS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and not scale them.
                return cls(np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2))
            return cls(np.asarray(image.convert("RGBA" if image.has_transparency_data else image.mode).convert("RGB")))
        except Image.UnidentifiedImageError:
            file.seek(4)
            if file.read(8) in HEIF_BRANDS:  # FFmpeg would take one of its tiles for a video.
                raise AudioError(f"{name}: is a HEIC photograph, which cannot be read. Export it as JPEG.") from None
            return None
        except Image.DecompressionBombError as error:
            raise _too_large(name) from error
        except Exception as error:  # Damage surfaces from Pillow's plug-ins in many types.
            raise AudioError(f"{name}: is a photograph that is damaged or cut off. Copy it again.") from error

    def sample(self, rate: float, part: Part) -> Iterator[Frame]:
        return self.at([0.0])

    def at(self, times: Iterable[float]) -> Iterator[Frame]:
        return ((time, self._image) for time in times)


class _Video(Pictures):
    moves = True

    def __init__(self, media: InputContainer, stream: av.VideoStream, name: str) -> None:
        self._media, self._stream, self._name = media, stream, name
        self.has_sound = bool(media.streams.audio)
        self._turn: np.ndarray | None = None
        self._scaler = av.video.reformatter.VideoReformatter()
        self._shift = -(media.start_time or 0) / av.time_base  # From time stamps to seconds since the start.
        self._damaged = False

    @classmethod
    def open(cls, file: BinaryIO, name: str, threads: int, stack: ExitStack) -> Pictures | None:
        if (media := open_media(file, stack)) is None:
            return None
        # The cover of an album or a podcast need not show who speaks.
        streams = [s for s in media.streams.video if av.stream.Disposition.attached_pic not in s.disposition]
        if not streams:
            return None
        stream = max(streams, key=lambda stream: av.stream.Disposition.default in stream.disposition)
        if not (codec := stream.codec_context):
            warn(f"{name}: has pictures in a codec that cannot be decoded. Convert it to H.264 to use its faces.")
            return None
        if codec.width * codec.height > MOST_PIXELS:
            raise _too_large(name)
        codec.options = {"max_pixels": str(MOST_PIXELS)}
        codec.thread_type, codec.thread_count = "AUTO", threads
        return cls(media, stream, name)

    def sample(self, rate: float, part: Part) -> Iterator[Frame]:
        # Each step is sampled in its middle, since many videos open with a black frame.
        due = first = part.start + 0.5 / rate
        end, last = part.end or math.inf, None

        def step(time: float) -> int:
            return math.ceil((time - first) * rate)

        for until, frame in self._timeline(part.start, step):
            if due < min(until, end):
                yield due, self._upright(frame)
                due = first + max(step(until), round((due - first) * rate) + 1) / rate
            last = frame if until > part.start else None
            if until >= end:
                break
        if due == first and last is not None:  # It is shorter than half a step.
            yield part.start, self._upright(last)

    def at(self, times: Iterable[float]) -> Iterator[Frame]:
        waiting = sorted(times, reverse=True)
        for until, frame in self._timeline(waiting[-1], lambda time: time):
            while waiting[-1] < until - 1e-4:  # A time that names a frame's start means that frame, however rounded.
                yield waiting.pop(), self._upright(frame)
                if not waiting:
                    return

    def _timeline(self, start: float, step: Callable[[float], float]) -> Iterator[tuple[float, av.VideoFrame]]:
        """Frames from `start` or before, each with the time until which it is on show. No frame rate is assumed.

        Of frames whose times have the same `step`, only the last is sure to come.
        """
        if start > SEEK_SECONDS and self._media.format.name.partition(",")[0] in TIMED_FORMATS:
            with suppress(*FAILURES):  # It is then decoded from the beginning.
                self._media.seek(int((start - self._shift - 1) * av.time_base))
        held, time, until = None, -math.inf, 0.0
        for frame in self._decode(step):
            before, time = time, until if frame.time is None else frame.time + self._shift
            if time < before - JUMP_SECONDS:
                self._shift, time = self._shift + until - time, until
            if held is not None:
                yield time, held
            lasts = frame.duration * frame.time_base if frame.duration and frame.time_base else None
            held, until = frame, time + float(lasts or 1 / (self._stream.guessed_rate or 25))
        if held is not None:
            yield until, held
        if self._damaged:
            warn(f"{self._name}: has pictures that are damaged or cut off. Using those that could be read.")

    def _decode(self, step: Callable[[float], float]) -> Iterator[av.VideoFrame]:
        codec, tick, latest = self._stream.codec_context, float(self._stream.time_base or 0), -math.inf
        try:
            for packet in self._media.demux(self._stream):
                # A B-frame is stored after a later frame, which shows whether it can be the one that is wanted.
                stamp = latest if packet.pts is None else packet.pts * tick
                unwanted = stamp < latest and step(stamp + self._shift) == step(latest + self._shift)
                codec.skip_frame, latest = "NONREF" if unwanted else "DEFAULT", max(latest, stamp)
                try:
                    yield from codec.decode(packet)
                except av.FFmpegError:
                    self._damaged = True
        except FAILURES:
            self._damaged = True

    def _upright(self, frame: av.VideoFrame) -> np.ndarray:
        """The frame as a player shows it: with square pixels, then turned and mirrored."""
        width = round(frame.width * min(max(self._stream.sample_aspect_ratio or 1, 0.25), 4))
        image = self._scaler.reformat(frame, width, frame.height, "rgb24").to_ndarray()
        if self._turn is None:
            matrix = frame.side_data.get("DISPLAYMATRIX")
            self._turn = np.eye(2) if matrix is None else np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]
        (a, b), (c, d) = self._turn.tolist()  # A pixel (x, y) is shown at (a x + c y, b x + d y).
        if abs(b) > abs(a):
            image, a, d = image.swapaxes(0, 1), c, b
        return np.ascontiguousarray(image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _too_large(name: str) -> AudioError:
    return AudioError(f"{name}: has over {MOST_PIXELS // 10**6} million pixels in a picture. Scale it down.")
