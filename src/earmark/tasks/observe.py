"""The voices and the faces of recordings that may lack either."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from earmark.errors import AudioError, NoSpeechError
from earmark.formats.boxes import Box
from earmark.formats.clip import Clip
from earmark.tasks.clips import by_clip
from earmark.tasks.faces import NO_FACE, Faces, Watcher
from earmark.tasks.gallery_model import Loaded
from earmark.tasks.gallery_search import Voice
from earmark.tasks.multi_speaker import voices_in
from earmark.tasks.shards import Progress, over_clips


@dataclass(frozen=True, eq=False)
class Observed:
    """A clip that has speech, a face or both."""

    voices: Sequence[Voice]  # None without speech. One, or with several speakers one for each group.
    faces: Faces

    @property
    def speech_seconds(self) -> float:
        return max((voice[0].speech_seconds for voice in self.voices), default=0.0)

    def missing(self, *, enrolling: bool = False) -> list[str]:
        """What it lacks, in words."""
        lacks = [] if self.voices else ["no speech"]
        if enrolling and self.faces.subject is None:
            lacks.append(self.faces.why_no_subject)
        elif not enrolling and not self.faces.candidates:
            lacks.append(NO_FACE)
        return [f"{self.faces.name}: has {' and '.join(lacks)}"] if lacks else []

    def surprises(self, *, enrolling: bool = False) -> list[str]:
        """Like `missing`, but nobody needs telling that a photograph has no speech, or plain audio no face."""
        unclear = enrolling and self.faces.candidates and self.faces.subject is None
        return self.missing(enrolling=enrolling) if self.faces.is_video or unclear else []


def observe(
    model: Loaded,
    watcher: Watcher,
    clips: Sequence[Clip],
    several: Sequence[bool],
    boxes: Mapping[str, Sequence[Box]],
    vad: bool,
    progress: Progress | None = None,
) -> list[Observed | AudioError]:
    """Watch each clip, then hear it. `several` says for each whether it may hold several speakers."""
    distinct = {id(clip): clip for clip in clips}  # One clip may be heard in both ways.
    watched = dict(zip(distinct, watcher.watch(list(distinct.values()), boxes, progress), strict=True))
    seen = [watched[id(clip)] for clip in clips]
    audible = [row for row, faces in enumerate(seen) if isinstance(faces, Faces) and faces.has_sound]
    heard: dict[int, Sequence[Voice] | AudioError] = {}
    if rows := [row for row in audible if several[row]]:
        heard |= zip(rows, voices_in(model.embedders, [clips[row] for row in rows], progress), strict=True)
    if rows := [row for row in audible if not several[row]]:
        chosen = [clips[row] for row in rows]
        made = [list(over_clips(partial(e.embed, vad=vad), chosen, e.cluster, progress)) for e in model.embedders]
        for row, voice in zip(rows, by_clip(made), strict=True):
            heard[row] = voice if isinstance(voice, AudioError) else [voice]
    return [
        faces if isinstance(faces, AudioError) else _joined(heard.get(row, []), faces) for row, faces in enumerate(seen)
    ]


def _joined(voices: Sequence[Voice] | AudioError, faces: Faces) -> Observed | AudioError:
    if isinstance(voices, AudioError):
        if not (isinstance(voices, NoSpeechError) and faces.is_video):
            return voices
        voices = []
    if voices or faces.candidates or faces.pointed:
        return Observed(voices, faces)
    found = "neither speech nor a face" if faces.is_video else "no face"
    return AudioError(f"{faces.name}: found {found}. Use one where the face is upright, from the front and not tiny.")
