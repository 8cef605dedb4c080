"""Who spoke when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import get_args

import numpy as np

from earmark.audio.reading import describe
from earmark.backend.speakers import Judge, Method, find_speakers
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, EarmarkError, warn
from earmark.formats.clip import Clip
from earmark.formats.rttm import Turn
from earmark.tasks.clips import by_clip
from earmark.tasks.diarize_steps import Samples, Steps, listen
from earmark.tasks.diarize_turns import find_turns
from earmark.tasks.embed import Embedder, Progress
from earmark.tasks.gallery_model import Loaded
from earmark.tasks.gallery_search import Search, Voice
from earmark.tasks.score import require_calibration
from earmark.tasks.shards import over_clips
from earmark.tasks.speech import FRAME_RATE, MARGIN_FRAMES, WHOLE_FRAMES
from earmark.tasks.verify import FALSE_ACCEPTS, compare

MOST_SPEAKERS = 200
FRAME_DELAY = 1  # A frame's middle lies about this many steps later than its number says.
JUDGED_FRAMES = 1800  # Enough to tell who speaks. A voice that may be enrolled gets more.
PIECE_FRAMES = 300  # A long talker's voiceprint is made of pieces of this length, from all over the recording.


@dataclass(frozen=True)
class Speaker:
    label: str  # The name of a known person, or else `speaker1` for the first voice, and so on.
    seconds: float
    llr: float | None = None  # Only for a known person.
    voice: Voice = field(default=(), repr=False, compare=False)  # If asked for, and there was enough speech.


@dataclass(frozen=True)
class Diarization:
    """Times are seconds from the start of the file, whatever part of it was chosen."""

    turns: tuple[Turn, ...]
    speakers: tuple[Speaker, ...]  # In order of appearance.
    start: float
    end: float
    samples: Samples | None = field(default=None, repr=False, compare=False)  # If asked for.

    def as_json(self) -> dict[str, object]:
        return {
            "start": self.start,
            "end": self.end,
            "speakers": [{"speaker": each.label, "seconds": each.seconds, "llr": each.llr} for each in self.speakers],
            "turns": [turn._asdict() for turn in self.turns],
        }


@dataclass(frozen=True)
class Settings:
    speakers: int | None = None
    min_speakers: int | None = None
    max_speakers: int | None = None
    method: Method = "vbx"

    def __post_init__(self) -> None:
        for count in (self.speakers, self.min_speakers, self.max_speakers):
            if count is not None and not (isinstance(count, Integral) and 1 <= count <= MOST_SPEAKERS):
                raise EarmarkError(f"There cannot be {count!r} speakers. Give 1 to {MOST_SPEAKERS}.")
        if not (self.min_speakers or 1) <= self.least <= (self.max_speakers or MOST_SPEAKERS):
            raise EarmarkError(
                "No number of speakers fits all the bounds. Give the number, or a minimum and a maximum."
            )
        if self.method not in get_args(Method):
            raise EarmarkError(f"There is no method {self.method!r}. Choose {' or '.join(get_args(Method))}.")

    @property
    def least(self) -> int:
        return self.speakers or self.min_speakers or 1

    @property
    def most(self) -> int | None:
        return self.speakers or self.max_speakers


def diarize_clips(
    model: Loaded,
    clips: Sequence[Clip],
    settings: Settings,
    *,
    search: Search | None = None,
    false_accepts: float = FALSE_ACCEPTS,
    voices: bool = False,
    samples: bool = False,
    progress: Progress | None = None,
) -> Iterator[Diarization | AudioError]:
    """Diarize each clip with the model's first system. With `voices`, each speaker is then embedded.

    `search` names the people whom it knows.
    """
    if search:
        require_calibration(search.model)
        check_share(false_accepts)
    voice_frames = WHOLE_FRAMES if voices else JUDGED_FRAMES if search else 0
    work = partial(_diarized, model, settings, voice_frames, samples)
    for found in over_clips(work, clips, model.embedders[0].cluster, progress):
        yield _with_names(found, search, false_accepts) if search and isinstance(found, Diarization) else found


def _diarized(
    model: Loaded, settings: Settings, frames: int, samples: bool, clips: Sequence[Clip], progress: Progress | None
) -> Iterator[Diarization | AudioError]:
    heard = listen(model.embedders[0], clips, progress=progress)
    for clip, steps in zip(clips, heard, strict=True):
        if isinstance(steps, AudioError):
            yield steps
        else:
            found = diarize_heard(model, clip, steps, settings, frames)
            yield replace(found, samples=steps.samples) if samples else found


def diarize_heard(model: Loaded, clip: Clip, steps: Steps, settings: Settings, voice_frames: int = 0) -> Diarization:
    """Each speaker is embedded from about `voice_frames` at most, or with 0 not at all."""
    start, end = clip.part.start, int((clip.part.start + steps.seconds) * 1000 + 1e-6) / 1000
    if not len(steps.spans):
        return Diarization((), (), start, end)
    labels = find_speakers(
        steps.vectors,
        steps.starts,
        method=settings.method,
        least=settings.least,
        most=settings.most,
        judge=_judge(model, steps) if model.data.calibration else None,
    )
    names = [f"speaker{number + 1}" for number in range(labels.max() + 1)]
    if len(names) < settings.least:
        warn(f"{describe(clip.id)}: has too little speech for {settings.least} speakers, and got {len(names)}.")
    frames = find_turns(steps, labels)
    times = np.clip((start + (frames[:, :2] + FRAME_DELAY) / FRAME_RATE).round(3), start, end)
    turns = sorted(Turn(a, b, names[label]) for (a, b), label in zip(times.tolist(), frames[:, 2], strict=True))
    seconds = np.bincount(frames[:, 2], times[:, 1] - times[:, 0], len(names)).round(3).tolist()
    groups = [labels == label for label in range(len(names))]
    made = embed_groups(model.embedders, clip.id, steps, groups, voice_frames) if voice_frames else [()] * len(names)
    speakers = (
        Speaker(name, total, None, () if isinstance(voice, AudioError) else voice)
        for name, total, voice in zip(names, seconds, made, strict=True)
    )
    return Diarization(tuple(turns), tuple(speakers), start, end)


def _judge(model: Loaded, steps: Steps) -> Judge:
    """Compares groups of steps as `verify` compares two clips."""
    known: dict[bytes, Voice | AudioError] = {}

    def llr(a: Voice | AudioError, b: Voice | AudioError) -> float | None:
        return None if isinstance(a, AudioError) or isinstance(b, AudioError) else compare(model.data, a, b).llr

    def judge(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[float | None]:
        if new := {group.tobytes(): group for pair in pairs for group in pair if group.tobytes() not in known}:
            known.update(
                zip(new, embed_groups(model.embedders, "", steps, [*new.values()], JUDGED_FRAMES), strict=True)
            )
        return [llr(known[a.tobytes()], known[b.tobytes()]) for a, b in pairs]

    return judge


def embed_groups(
    embedders: Sequence[Embedder], name: str, steps: Steps, groups: Sequence[np.ndarray], frames: int = WHOLE_FRAMES
) -> list[Voice | AudioError]:
    """Embed each group of steps, given as a mask, as a clip of its own, from at most about `frames` of it."""
    spans = steps.widened(MARGIN_FRAMES)
    clips = [Clip(name, steps.samples.take(_thinned(spans[group], frames))) for group in groups]
    return by_clip(embedder.embed(clips) for embedder in embedders)


def _thinned(spans: np.ndarray, frames: int) -> np.ndarray:
    pieces = (np.cumsum(spans[:, 1] - spans[:, 0]) - 1) // PIECE_FRAMES
    wanted = np.linspace(0, pieces[-1], frames // PIECE_FRAMES).round()
    return spans[np.isin(pieces, wanted)]


def _with_names(diarization: Diarization, search: Search, false_accepts: float) -> Diarization:
    """Name the speakers that the gallery knows. Of two who sound like one person, only the likelier gets the name."""
    speakers, taken = list(diarization.speakers), {name.casefold() for name in search.names}
    for place, speaker in enumerate(speakers):
        while speakers[place].label.casefold() in taken:  # Somebody is enrolled as `speaker1`.
            speakers[place] = replace(speaker, label=f"unknown-{speakers[place].label}")
    identities = [
        (place, search.identify(each.voice, false_accepts)) for place, each in enumerate(speakers) if each.voice
    ]
    given = set()
    for place, identity in sorted(identities, key=lambda pair: -(pair[1].llr or 0)):
        if identity.name is not None and identity.name not in given:
            given.add(identity.name)
            speakers[place] = replace(speakers[place], label=identity.name, llr=identity.llr)
    labels = {old.label: new.label for old, new in zip(diarization.speakers, speakers, strict=True)}
    turns = tuple(turn._replace(speaker=labels[turn.speaker]) for turn in diarization.turns)
    return replace(diarization, turns=turns, speakers=tuple(speakers))
