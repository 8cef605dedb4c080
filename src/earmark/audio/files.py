"""Open a path or a file object, and decode it with libsndfile where that is the better library."""

import os
import shutil
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import soundfile

from earmark.audio import containers
from earmark.audio.sound import BLOCK, Flaw, Sound
from earmark.audio.upload import Upload
from earmark.errors import AudioError

if TYPE_CHECKING:
    from earmark.audio.ffmpeg import Track

SIXTEEN_BITS = {"PCM_16", "ULAW", "ALAW"}  # NumPy turns these into floats faster than libsndfile does.

_rewinding = threading.Lock()  # Two workers may be handed the same file object.


@contextmanager
def open_sound(source: str | os.PathLike[str] | BinaryIO, name: str, start: float) -> Iterator[Sound]:
    """`start` is where reading will begin, in seconds. It bears on which decoder is best."""
    with open_file(source, name) as file, ExitStack() as stack:
        yield FileSound(file, name, start, stack)


@contextmanager
def open_file(source: str | os.PathLike[str] | BinaryIO, name: str) -> Iterator[BinaryIO]:
    """Yield a file that can seek. A failure to open it, or to read it in the block, is an `AudioError`."""
    try:
        with _seekable(source, name) as file:
            yield file
    except FileNotFoundError as error:
        raise AudioError(f"{name}: no such file. Check the path.") from error
    except OSError as error:
        raise AudioError(
            f"{name}: cannot be read ({error.strerror or error}). Check the path and its rights."
        ) from error


def _seekable(source: str | os.PathLike[str] | BinaryIO, name: str) -> BinaryIO:
    """An unbuffered file of our own. It has no name, so that no library goes by the suffix or sees a URL."""
    if isinstance(source, Upload):
        return os.fdopen(os.dup(source.fileno()), "rb", buffering=0)
    if not isinstance(source, str | os.PathLike):
        return _copy(source, name)
    try:
        mode = os.stat(source).st_mode  # noqa: PTH116 (on the hot path)
    except ValueError as error:  # A name that no file can have
        raise FileNotFoundError from error
    if not (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)):
        raise AudioError(f"{name}: is a {'folder' if stat.S_ISDIR(mode) else 'device'}. Name an audio file.")
    file = os.fdopen(os.open(source, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb", buffering=0)
    if stat.S_ISREG(mode):
        return file
    with file:
        return _copy(file, name)


def _copy(source: BinaryIO, name: str) -> BinaryIO:
    """Decoders seek, and a long stereo recording is read twice, so a stream goes to an unnamed file first."""
    try:
        with tempfile.TemporaryFile() as copy:
            if hasattr(source, "seekable") and source.seekable():
                with _rewinding:
                    source.seek(0)
                    shutil.copyfileobj(source, copy)
            else:
                shutil.copyfileobj(source, copy)
            return os.fdopen(os.dup(copy.fileno()), "r+b", buffering=0)
    except (AttributeError, TypeError, ValueError) as error:
        raise AudioError(
            f"{name}: cannot be read. Pass a path, an open binary file (io.BytesIO for bytes) or (samples, rate)."
        ) from error
    except OSError as error:
        raise AudioError(
            f"{name}: cannot be copied to a temporary file ({error.strerror or error}). "
            "Set TMPDIR to a folder with room."
        ) from error


class _Sndfile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Say no, or soundfile seeks after every read, which makes FLAC and Ogg decode pages twice."""
        return False


class FileSound(Sound):
    def __init__(self, file: BinaryIO, name: str, start: float, stack: ExitStack) -> None:
        self._file, self._name, self._stack = file, name, stack
        self._container = container = containers.inspect(file, seeking=start > 0)
        self.flaw, self.frames, self.may_be_call = container.flaw, container.frames, container.may_be_call
        if container.wrong_size_at:
            self._file = stack.enter_context(_copy(file, name))
            self._file.seek(container.wrong_size_at)
            self._file.write(b"\xff" * 4)
        self._track: Track | None = None
        self._sndfile = self._open_sndfile() if container.decoders != "ffmpeg" else None
        self._unread = True
        if self._sndfile is not None:
            self.rate, self.channels = self._sndfile.samplerate, self._sndfile.channels
            self.frames = self.frames or self._sndfile.frames
            self.compressed = self._sndfile.format in ("FLAC", "MP3", "OGG")
        elif track := self._open_track():
            self.rate, self.channels, self.compressed = track.rate, track.channels, True
        elif not file.seek(0, os.SEEK_END):
            raise AudioError(f"{name}: is empty. Record or copy it again.")
        elif self.flaw:
            raise AudioError(f"{name}: {self.flaw.value}, and no sound can be read from it. Record or copy it again.")
        else:
            raise AudioError(f"{name}: is not audio in a known format, or is damaged. {container.advice}")

    def _open_sndfile(self) -> _Sndfile | None:
        self._file.seek(self._container.mp3_start or 0)
        with suppress(soundfile.SoundFileError):
            # libsndfile closes the descriptor when it fails, so it gets one of its own.
            return self._stack.enter_context(_Sndfile(os.dup(self._file.fileno())))
        return None

    def _open_track(self) -> "Track | None":
        if self._track is None and self._container.decoders != "libsndfile":
            from earmark.audio.ffmpeg import Track  # PyAV is slow to import.

            self._track = Track.open(self._file, self._container, self._name, self._stack)
        return self._track

    def length(self, most: int, *, count: bool) -> int:
        if self.frames or self._track is None:
            return super().length(most, count=count)
        if stated := self._track.stated_seconds:
            return self._confirmed(round(stated * self.rate), most)
        return round(self._track.count_seconds(most / self.rate) * self.rate) if count else 0

    def blocks(self, first: int) -> Iterator[np.ndarray]:
        position, failed = first, self._sndfile is None or (first > 0 and self._container.mp3_start is not None)
        if not failed:
            try:
                for block in self._sndfile_blocks(first):
                    position += len(block)
                    yield block
            except soundfile.SoundFileError:
                failed = True
                if self._sndfile is not None and self._sndfile.format == "FLAC":  # FFmpeg may skip it without a word.
                    self.flaw = self.flaw or Flaw.DAMAGED
        # libsndfile gives up at the first bad frame, and loses the block that holds it. FFmpeg goes on from there.
        if failed and (track := self._open_track()):
            for block in track.blocks(position, self.rate, self.channels):
                position += len(block)
                if track.damaged:  # Now, since a part may end before the file does.
                    self.flaw = self.flaw or Flaw.DAMAGED
                yield block
            failed = track.damaged
        if failed or position < (self.frames or 0):
            self.flaw = self.flaw or Flaw.DAMAGED

    def _sndfile_blocks(self, first: int) -> Iterator[np.ndarray]:
        sndfile = self._sndfile if self._unread else self._open_sndfile()  # Not every encoding can rewind.
        self._unread = False
        if sndfile is None or first >= sndfile.frames:
            return
        position = sndfile.seek(first) if first and soundfile.SoundFile.seekable(sndfile) else 0
        dtype = "int16" if sndfile.subtype in SIXTEEN_BITS else "float32"
        while position < sndfile.frames:
            block = sndfile.read(min(BLOCK // self.channels, sndfile.frames - position), dtype, always_2d=True)
            if not len(block):
                return
            if dtype == "int16":
                block = block.astype(np.float32)
                block *= 2**-15
            yield block[max(0, first - position) :]
            position += len(block)
