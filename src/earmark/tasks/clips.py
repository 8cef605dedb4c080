"""From what a caller gives to clips, and from a batch back to each clip's result."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from earmark.audio.reading import Audio, Part, describe
from earmark.errors import AudioError
from earmark.formats.clip import Clip
from earmark.formats.paths import PathLike

Result = TypeVar("Result")


def clip_of(audio: Audio, channel: int | None = None, start: float = 0.0, end: float | None = None) -> Clip:
    return Clip(describe(audio), audio, Part(channel, start, end))


def clips_in(
    inputs: PathLike | Iterable[PathLike], part: Part, root: PathLike | None, allow_commands: bool, photos: bool = False
) -> list[Clip]:
    """The clips of files, folders and lists, each cut to `part`."""
    from earmark.formats.inputs import find_clips

    return [within(clip, part) for clip in find_clips(inputs, root=root, allow_commands=allow_commands, photos=photos)]


def within(clip: Clip, part: Part) -> Clip:
    """Apply `part` to a clip, unless its list already chose a channel or a span."""
    span = clip.part if clip.part.start or clip.part.end else part
    return replace(clip, part=Part(clip.part.channel or part.channel, span.start, span.end))


def usable(result: Result | AudioError) -> Result:
    """A batch hands back a clip's error. A caller with one clip wants it raised."""
    if isinstance(result, AudioError):
        raise result
    return result


def by_clip(systems: Iterable[Iterable[Result | AudioError]]) -> list[tuple[Result, ...] | AudioError]:
    """From each system's results to each clip's: one of every system, or else the first error."""
    joined: list[tuple[Result, ...] | AudioError] = []
    for results in zip(*systems, strict=True):
        errors = [each for each in results if isinstance(each, AudioError)]
        joined.append(errors[0] if errors else tuple(map(usable, results)))
    return joined
