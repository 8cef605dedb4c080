"""From what a caller gives to clips, and from a batch of one back to its result."""

from dataclasses import replace
from typing import TypeVar

from earmark.audio.reading import Audio, Part, describe
from earmark.errors import AudioError
from earmark.formats.clip import Clip

Result = TypeVar("Result")


def clip_of(audio: Audio, channel: int | None = None, start: float = 0.0, end: float | None = None) -> Clip:
    return Clip(describe(audio), audio, Part(channel, start, end))


def within(clip: Clip, part: Part) -> Clip:
    """Apply `part` to a clip, unless its list already chose a channel or a span."""
    span = clip.part if clip.part.start or clip.part.end else part
    return replace(clip, part=Part(clip.part.channel or part.channel, span.start, span.end))


def usable(result: Result | AudioError) -> Result:
    """A batch hands back a clip's error. A caller with one clip wants it raised."""
    if isinstance(result, AudioError):
        raise result
    return result
