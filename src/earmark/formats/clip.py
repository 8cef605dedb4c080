"""A clip: where its audio is and who speaks in it."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from earmark.audio.reading import WHOLE, Audio, Part
from earmark.errors import AudioError

# For searching folders. HEIC cannot be read, but must not be passed over in silence.
PHOTO_SUFFIXES = frozenset(
    {".avif", ".bmp", ".gif", ".heic", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


@dataclass(frozen=True)
class Command:
    """A shell command from `wav.scp` that the user has allowed. It prints a recording."""

    line: str

    def __str__(self) -> str:
        return f"{self.line} |"


@dataclass(frozen=True)
class Clip:
    """Part of a recording, with its labels if they are known."""

    id: str
    audio: Audio | Command
    part: Part = WHOLE
    speaker: str | None = None
    session: str | None = None  # Two speakers may each have a session of the same name.

    @contextmanager
    def open(self) -> Iterator[Audio]:
        """Yield the whole recording, to be read inside the block with `self.part`. A command runs here."""
        if not isinstance(self.audio, Command):
            yield self.audio
            return
        with tempfile.TemporaryDirectory(prefix="earmark-") as folder:
            printed = Path(folder, "audio")
            with printed.open("wb") as file:
                done = subprocess.run(
                    self.audio.line, shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE
                )
            if done.returncode:
                cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
                raise AudioError(f"{self.id}: the command '{self.audio.line}' failed ({cause}). Mend it in wav.scp.")
            try:
                yield printed
            except AudioError as error:
                raise type(error)(str(error).replace(str(printed), self.id)) from error
