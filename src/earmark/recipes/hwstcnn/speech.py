"""The speech of the split, stored once without its pauses, so that every system hears the same seconds."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from earmark.audio.reading import Part
from earmark.errors import AudioError
from earmark.formats.clip import Clip
from earmark.frontend.windows import RATE
from earmark.recipes.hwstcnn.split import Share, even_shares
from earmark.recipes.run import Run
from earmark.recipes.simulate import write_sound
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.tasks.shards import in_threads
from earmark.tasks.spoken import spoken


@dataclass(frozen=True, eq=False)
class Speech:
    stored: Mapping[Clip, tuple[Path, int]]  # Each usable clip's file, and its samples.

    def middles(self, clips: Sequence[Clip], seconds: float | None) -> list[Clip]:
        """So many seconds of each usable clip, or all of it."""
        return [self._middle(clip, round(seconds * RATE) if seconds else None) for clip in clips if clip in self.stored]

    def spread(self, clips: Sequence[Clip], seconds: float) -> list[Clip]:
        """So many seconds in all, from every usable clip."""
        clips = [clip for clip in clips if clip in self.stored]
        counts = even_shares([self.stored[clip][1] for clip in clips], round(seconds * RATE))
        return [self._middle(clip, count) for clip, count in zip(clips, counts, strict=True)]

    def _middle(self, clip: Clip, count: int | None) -> Clip:
        path, length = self.stored[clip]
        count = min(count or length, length)
        start = (length - count) // 2
        return replace(clip, audio=path, part=Part(None, start / RATE, (start + count) / RATE))


def find_speech(run: Run, shares: Sequence[Share]) -> Speech:
    clips = [clip for share in shares for own in vars(share).values() for clip in own]

    def make(folder: Path) -> None:
        results = in_threads(partial(_write, folder), [*enumerate(clips)], run.workers, run.titled("Finding speech"))
        (folder / "clips.json").write_text(json.dumps([*results]))

    folder = run.keep("spoken", clips_fingerprint(clips), make)
    results = json.loads((folder / "clips.json").read_text())
    run.failures.extend(result for result in results if isinstance(result, str))
    usable = ((number, result) for number, result in enumerate(results) if isinstance(result, int))
    return Speech({clips[number]: (folder / f"{number}.wav", count) for number, count in usable})


def _write(folder: Path, job: tuple[int, Clip]) -> int | str:
    """Returns the count of samples, or why there are none."""
    number, clip = job
    try:
        samples = np.concatenate(list(spoken(clip)))
    except AudioError as error:
        return str(error)
    write_sound(folder / f"{number}.wav", samples / max(1, np.abs(samples).max()), RATE)
    return len(samples)
