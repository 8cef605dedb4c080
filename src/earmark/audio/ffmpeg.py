"""Decode with FFmpeg's libraries, through PyAV."""

import errno
import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, groupby
from typing import BinaryIO, Self, cast

import av
import numpy as np
from av.container import InputContainer

from earmark.audio.containers import Container
from earmark.audio.sound import BLOCK, MAX_RATE, MIN_RATE, Flaw
from earmark.errors import AudioError

# Only formats that hold their own sound, and no protocol at all: a file cannot lead to another file or to a URL.
OPTIONS = {
    "format_whitelist": "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,matroska,mov,mp3,mpeg,mpegts,mxf,"
    "nistsphere,ogg,shn,tta,w64,wav,wv",
    "protocol_whitelist": "none",
}
TIMED_FORMATS = {"matroska", "mov", "mp3", "ogg", "wav"}  # Their time stamps can be trusted after a seek.
FAILURES = (av.FFmpegError, OSError, OverflowError)  # What a damaged file makes PyAV raise
MP3_TAGS = {b"ID3", b"TAG", b"APE", b"LYR", b"\0\0\0"}  # Tags and padding, which would count as damage
GAP_SECONDS = 0.2  # A jump of the time stamps that means lost packets
SHORT_SECONDS = 0.5  # Sound that ends this much before its stated length has lost its end.
SEEK_SECONDS = 10  # A start before this is reached by decoding.
RUN_IN_SECONDS = 1  # A decoder needs the packets before a point to get that point right.


class _Source:
    """A bad header may ask for a seek that cannot be made. PyAV would print the exception, so it gets an error code."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.read, self.tell = file, file.read, file.tell

    def seek(self, offset: int, whence: int) -> int:
        try:
            return self._file.seek(offset, whence)
        except (OSError, OverflowError):
            return -errno.EINVAL


def open_media(file: BinaryIO, stack: ExitStack, **options: str) -> InputContainer | None:
    """None if FFmpeg does not know the file."""
    file.seek(0)
    try:
        return stack.enter_context(av.open(cast(BinaryIO, _Source(file)), "r", container_options=OPTIONS | options))
    except FAILURES:
        return None


class Track:
    """The main sound track of a file."""

    rate: int
    channels: int

    def __init__(self, file: BinaryIO, container: Container, name: str, stack: ExitStack) -> None:
        self._file, self._container, self._name, self._stack = file, container, name, stack
        self._unread = True
        self.damaged = False

    @classmethod
    def open(cls, file: BinaryIO, container: Container, name: str, stack: ExitStack) -> Self | None:
        """None if no sound can be decoded."""
        track = cls(file, container, name, stack)
        return track if track._rewind() else None

    def _rewind(self) -> bool:
        self._file.seek(8)
        endless = self._container.flaw is Flaw.NO_LENGTH and self._file.read(4) == b"WAVE"  # Only WAV has the option.
        if (media := open_media(self._file, self._stack, **{"ignore_length": "1"} if endless else {})) is None:
            return False
        self._media = media
        if media.streams.video and not media.streams.audio:
            raise AudioError(f"{self._name}: has no sound track. Use a recording with sound.")
        streams = [stream for stream in media.streams.audio if stream.codec_context]
        if not streams:
            return False
        self._stream = max(streams, key=lambda stream: av.stream.Disposition.default in stream.disposition)
        for stream in media.streams:
            if stream is not self._stream:
                stream.discard = av.stream.Discard.all
        self._stream.codec_context.thread_count = 1
        if self._stream.codec_context.name == "flac":  # Or a damaged frame becomes a burst of noise.
            self._stream.codec_context.options = {"err_detect": "crccheck+explode"}
        self._timed = media.format.name.partition(",")[0] in TIMED_FORMATS and not self._container.chained
        self._frames = self._decode()
        # Headers can be wrong about the rate and the channels, as in HE-AAC. The first frame is not.
        frame = next(self._frames, None)
        if frame is None:
            return False
        self._head, self.rate, self.channels = frame, frame.sample_rate, frame.layout.nb_channels
        return True

    @property
    def stated_seconds(self) -> float:
        """The length by the header, where a seek can check it. Otherwise 0."""
        return max(self._media.duration or 0, 0) / av.time_base if self._timed else 0

    def count_seconds(self, most: float) -> float:
        """Add up the packets, which is far quicker than decoding them. It stops once past `most`."""
        if not self._unread:
            self._rewind()
        self._unread = False
        tick, seconds = float(self._stream.time_base or 0), 0.0
        with suppress(*FAILURES):  # Decoding meets the same damage, and reports it.
            for packet in self._media.demux(self._stream):
                if (seconds := seconds + max(packet.duration or 0, 0) * tick) > most:
                    break
        return seconds

    def _decode(self) -> Iterator[av.AudioFrame]:
        decode = self._stream.codec_context.decode
        packets = self._media.demux(self._stream)
        try:
            for packet in self._watch_mp3(packets) if self._media.format.name == "mp3" else packets:
                try:
                    yield from decode(packet)
                except av.FFmpegError:
                    self.damaged = True
        except FAILURES:
            self.damaged = True

    def _watch_mp3(self, packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
        """A cut MP3 frame decodes without an error. It shows by being shorter than all others with its header."""
        sizes: dict[bytes, int] = {}
        for packet in packets:
            if packet.size:
                header = bytes(packet)[:3]
                if header in MP3_TAGS:
                    continue
                self.damaged |= packet.size < sizes.get(header, 0)
                sizes[header] = min(packet.size, sizes.get(header, packet.size))
            yield packet

    def _watch_gaps(self, frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame]:
        """Ogg and Matroska drop what is damaged without an error."""
        tick, due = float(self._stream.time_base or 0), math.inf
        for frame in frames:
            if frame.pts is not None:
                time = frame.pts * tick
                self.damaged |= time > due + GAP_SECONDS
                due = time + frame.samples / frame.sample_rate
            yield frame
        # Elsewhere the length is a guess, or that of a longer track.
        if len(self._media.streams) == 1 and self._media.format.name.startswith(("matroska", "mov")):
            self.damaged |= due < self.stated_seconds - SHORT_SECONDS

    def _frames_before(self, seconds: float) -> tuple[float, Iterator[av.AudioFrame]]:
        """Frames that start no later than `seconds`, and the time of the first."""
        if not self._unread:
            self._rewind()
        self._unread = False
        origin, tick = self._head.pts, self._stream.time_base
        if seconds > SEEK_SECONDS and self._timed and origin is not None and tick:
            damaged = self.damaged
            try:
                self._media.seek(origin + int((seconds - RUN_IN_SECONDS) / tick), stream=self._stream)
                frames = self._decode()
                frame = next(frames, None)
            except FAILURES:
                frame = None
            self.damaged = damaged  # The first packets after a seek may not decode.
            if frame is not None and frame.pts is not None and (time := float((frame.pts - origin) * tick)) <= seconds:
                return time, chain([frame], frames)
            self._rewind()
        return 0, chain([self._head], self._frames)

    def blocks(self, first: int, rate: int, channels: int) -> Iterator[np.ndarray]:
        """Yield float32 (frames, channels) at `rate`, from frame `first` on."""
        time, frames = self._frames_before(first / rate)
        skip = first - round(time * rate)
        if self._timed:
            frames = self._watch_gaps(frames)
        # Files that were joined, and broadcasts, change their rate or their channels on the way.
        for (own, *_), run in groupby(frames, lambda frame: (frame.sample_rate, frame.layout.name, frame.format.name)):
            try:
                if not MIN_RATE <= own <= MAX_RATE:
                    raise OverflowError
                for block in _convert(run, rate, channels):
                    if skip < len(block):
                        yield block[max(0, skip) :]
                    skip -= len(block)
            except FAILURES:  # So does damage, to values that cannot be converted.
                self.damaged = True


def _convert(frames: Iterator[av.AudioFrame], rate: int, channels: int) -> Iterator[np.ndarray]:
    head = next(frames)
    layout = head.layout if head.layout.nb_channels == channels else f"{channels}c"
    # Most codecs give planes of floats, which pass through at no cost. PyAV cannot hand over eight planes or more.
    planar = channels < 8
    resampler = av.AudioResampler("fltp" if planar else "flt", layout, rate)
    for gathered in chain(_gather(chain([head], frames), BLOCK // channels), [None]):
        for frame in resampler.resample(gathered):
            yield frame.to_ndarray().T if planar else frame.to_ndarray().reshape(-1, channels)


def _gather(frames: Iterator[av.AudioFrame], size: int) -> Iterator[av.AudioFrame | None]:
    """Join frames, since converting each one costs as much as decoding it."""
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= size:
            yield queue.read()
    if queue.samples:
        yield queue.read()
