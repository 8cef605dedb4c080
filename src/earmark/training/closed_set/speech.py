"""The speech that a closed-set network learns from, stored once as rows, with each speaker's end to end."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from earmark.errors import AudioError
from earmark.formats.clip import Clip
from earmark.frontend.windows import Windows
from earmark.tasks.fingerprints import clips_fingerprint, fingerprint
from earmark.tasks.shards import in_threads
from earmark.tasks.spoken import spoken
from earmark.training.job import Job
from earmark.training.kept import kept

KEPT = 0.8  # The share of a speaker that a rehearsal learns from, as nearly as sessions or clips allow.
LEAST_KEPT = 1 / 3


@dataclass(frozen=True, eq=False)
class Tape:
    """One speaker's rows."""

    rows: np.ndarray  # (N, columns) float16, mapped from disk.
    ends: np.ndarray  # Of each clip.
    sessions: np.ndarray  # Of each clip.

    def rehearsal_end(self) -> int:
        """Hold out the end: whole sessions if there are several, or else whole clips if there are several."""
        inner = self.ends[:-1]
        for cuts in inner[self.sessions[1:] != self.sessions[:-1]], inner:
            if len(cuts := cuts[cuts >= LEAST_KEPT * len(self.rows)]):
                return int(cuts[np.abs(cuts - KEPT * len(self.rows)).argmin()])
        return max(1, int(KEPT * len(self.rows)))

    def clips(self, start: int = 0) -> list[np.ndarray]:
        """The rows of each clip, from the row `start` on."""
        return [rows for rows in np.split(self.rows[start:], self.ends[self.ends > start] - start) if len(rows)]


@dataclass(frozen=True, eq=False)
class Stored:
    name: str  # Changes with the clips and the settings.
    tapes: dict[str, Tape]  # By speaker. One with no usable clip is left out.
    failures: list[str]


def store_speech(clips: Sequence[Clip], windows: Windows, vad: bool, job: Job) -> Stored:
    """Store the clips in the job's work folder, unless these very clips are already there with these settings."""
    sizes = Counter((clip.speaker, clip.session) for clip in clips)
    clips = sorted(clips, key=lambda clip: (clip.speaker, -sizes[clip.speaker, clip.session], clip.session or ""))
    name = f"rows-{fingerprint(clips_fingerprint(clips), windows.scattering, vad)}"
    folder = kept(job.work / name, partial(_write, clips, windows, vad, job))
    results = json.loads((folder / "clips.json").read_text())
    usable: dict[str, list[tuple[int, str]]] = {}
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, int):
            usable.setdefault(str(clip.speaker), []).append((result, clip.session or ""))
    # A file with no rows cannot be mapped.
    rows = np.memmap(folder / "rows.f16", np.float16, "r") if usable else np.zeros(0, np.float16)
    rest, tapes = np.asarray(rows).reshape(-1, windows.shape[1]), {}
    for speaker, own in usable.items():
        counts, sessions = zip(*own, strict=True)
        tapes[speaker], rest = Tape(rest[: sum(counts)], np.cumsum(counts), np.array(sessions)), rest[sum(counts) :]
    return Stored(folder.name, tapes, [result for result in results if isinstance(result, str)])


def _write(clips: Sequence[Clip], windows: Windows, vad: bool, job: Job, folder: Path) -> None:
    """Write the rows, and each clip's count of them or why it has none."""
    results, progress = [], partial(job.progress, "Reading speech")
    with (folder / "rows.f16").open("wb") as file:
        for result in in_threads(partial(_rows, windows, vad), clips, job.threads, progress):
            if not isinstance(result, str):
                file.writelines(piece.tobytes() for piece in result)
            results.append(result if isinstance(result, str) else sum(map(len, result)))
    (folder / "clips.json").write_text(json.dumps(results))


def _rows(windows: Windows, vad: bool, clip: Clip) -> list[np.ndarray] | str:
    try:
        return [windows.rows(piece).astype(np.float16) for piece in spoken(clip, vad=vad)]
    except AudioError as error:
        return str(error)
