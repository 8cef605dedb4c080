"""Enrol from recordings that may hold several people."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np

from earmark.audio.reading import Audio, describe
from earmark.audio.upload import Upload
from earmark.errors import AudioError, EarmarkError, FormatError, NoSpeechError, collecting_warnings
from earmark.formats.clip import Clip
from earmark.formats.names import plain_name, unescape
from earmark.formats.paths import PathLike
from earmark.formats.rttm import Turn, read_rttm
from earmark.tasks.clips import usable
from earmark.tasks.diarize import Settings, diarize_clips, diarize_heard, embed_groups
from earmark.tasks.diarize_steps import listen
from earmark.tasks.embed import Progress
from earmark.tasks.gallery_model import Loaded
from earmark.tasks.gallery_search import Voice
from earmark.tasks.speech import FRAME_RATE

SECOND_VOICE_SECONDS = 2.0


def voice_of_speaker(model: Loaded, clip: Clip, label: str, rttm: PathLike | None = None) -> Voice:
    """The voice of one speaker where nobody else talks. The turns come from `rttm`, or else from default settings."""
    listed = None if rttm is None else _turns_of(clip, rttm)
    (steps,) = map(usable, listen(model.embedders[0], [clip]))
    turns = diarize_heard(model, clip, steps, Settings()).turns if listed is None else listed
    labels, wanted = {plain_name(turn.speaker) for turn in turns}, plain_name(unescape(label))
    if wanted not in labels:
        fix = f"Choose from {describe(', '.join(sorted(labels))[:200])}" if labels else "Nobody speaks in it"
        raise EarmarkError(f"{rttm or describe(clip.id)}: has no speaker {describe(label)}. {fix}.")
    middles = clip.part.start + steps.spans.mean(axis=1) / FRAME_RATE
    own, others = np.zeros((2, len(middles)), bool)
    for start, end, speaker in turns:
        (own if plain_name(speaker) == wanted else others)[slice(*np.searchsorted(middles, [start, end]))] = True
    (voice,) = embed_groups(model.embedders, clip.id, steps, [own & ~others]) if (own & ~others).any() else (None,)
    if voice is None or isinstance(voice, AudioError):
        raise NoSpeechError(f"{describe(clip.id)}: has too little speech of {label} alone. Use another recording.")
    return voice


def several_voices(model: Loaded, clips: Sequence[Clip], progress: Progress | None = None) -> list[str]:
    """A warning for each clip that holds more than one person. Only files are checked: a pipe is read once."""
    if model.embedders[0].spec.kind == "ivector":  # It cannot tell.
        return []
    is_file = os.path.isfile  # `Path.is_file` raises for a name that is too long, or a folder that is closed.
    files = [c for c in clips if isinstance(c.audio, Upload) or (isinstance(c.audio, Path) and is_file(c.audio))]
    with collecting_warnings():  # Enrolling them says what else is wrong.
        results = list(diarize_clips(model, files, Settings(), progress=progress if files[1:] else None))
    return [
        f"{describe(cast(Audio, clip.audio))}: seems to hold {count} voices, which all went into one voiceprint. If "
        "so, take it out with `earmark gallery forget`, look at `earmark diarize`, and enrol one with --speaker."
        for clip, result in zip(files, results, strict=True)
        if not isinstance(result, AudioError)
        and (count := sum(speaker.seconds >= SECOND_VOICE_SECONDS for speaker in result.speakers)) > 1
    ]


def _turns_of(clip: Clip, rttm: PathLike) -> list[Turn]:
    recordings, name = read_rttm(rttm), Path(clip.id).stem
    if len(recordings) > 1 and name not in recordings:
        raise FormatError(f"{rttm}: has several recordings, and none called {describe(name)}. Give that one's RTTM.")
    return recordings.get(name) or next(iter(recordings.values()), [])
