"""The inputs of a command that goes on past a bad one."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from earmark.audio.reading import Part
from earmark.errors import AudioError, EarmarkError
from earmark.formats.clip import Clip
from earmark.tasks.clips import clips_in

Result = TypeVar("Result")


class Batch:
    """The clips of the inputs, and what has gone wrong so far."""

    def __init__(
        self, inputs: Sequence[str], part: Part, root: Path | None, allow_commands: bool, photos: bool = False
    ) -> None:
        self.clips: list[Clip] = []
        self.files: list[str] = []  # Each clip's, as the user gave it.
        self.failures: list[EarmarkError] = []
        for given in inputs:
            try:
                for clip in clips_in(given, part, root, allow_commands, photos):
                    self.clips.append(clip)
                    self.files.append(given if clip.audio == Path(given) else str(clip.audio))
            except EarmarkError as error:
                self.failures.append(error)

    def good(self, results: Iterable[Result | AudioError]) -> Iterator[tuple[int, Result]]:
        """Each result after its place. The errors join `failures`."""
        for place, result in enumerate(results):
            if isinstance(result, AudioError):
                self.failures.append(result)
            else:
                yield place, result
