"""Turns and their error rates, for the terminal."""

from typing import TYPE_CHECKING

import numpy as np

from earmark.audio.reading import describe

if TYPE_CHECKING:
    from earmark.tasks.diarize import Diarization
    from earmark.tasks.diarize_evaluate import TurnEvaluation

NAME_WIDTH = 20
COLOURS = (34, 31, 32, 35, 33, 36)


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def headline(diarization: "Diarization") -> str:
    count = len(diarization.speakers)
    people = f"{count} speaker{'s' * (count > 1)}" if count else "no speech"
    return f"{people} in {clock(diarization.end - diarization.start)}"


def timeline(name: str, diarization: "Diarization", width: int, *, marks: str = " ░▒█", colour: bool = False) -> str:
    """A row for each speaker. A mark is darker the more of its time the speaker fills."""
    lines = [f"{describe(name)}: {headline(diarization)}"]
    labels = [describe(speaker.label)[:NAME_WIDTH] for speaker in diarization.speakers]
    indent = max(map(len, labels), default=0)
    edges = np.linspace(diarization.start, diarization.end, max(width - indent - 14, 20) + 1)
    for place, (label, speaker) in enumerate(zip(labels, diarization.speakers, strict=True)):
        spans = np.array([turn[:2] for turn in diarization.turns if turn.speaker == speaker.label]).reshape(-1, 2)
        filled = np.diff(np.clip(edges, spans[:, :1], spans[:, 1:]).sum(axis=0)) / np.diff(edges)
        row = "".join(marks[shade] for shade in np.digitize(filled, [1e-3, 0.3, 0.6]))
        row = f"\x1b[{COLOURS[place % len(COLOURS)]}m{row}\x1b[0m" if colour else row
        lines.append(f"  {label:{indent}} |{row}| {clock(speaker.seconds):>7}")
    if labels:
        first = clock(diarization.start)
        lines.append(" " * (indent + 3) + first + clock(diarization.end).rjust(len(edges) + 1 - len(first)))
    return "\n".join(lines)


def error_table(evaluation: "TurnEvaluation") -> str:
    rows = [
        (describe(each.recording), each.errors, f"{each.found} of {each.speakers}") for each in evaluation.recordings
    ]
    if rows[1:]:
        rows.append(("all", evaluation.errors, f"right in {evaluation.right_count} of {len(rows)}"))
    title = describe(evaluation.system)
    width = max(len(title), *(len(name) for name, _, _ in rows))
    lines = [f"{title:{width}}{'DER %':>13}{'missed':>13}{'false alarm':>13}{'confusion':>13}  speakers found"]
    for name, errors, count in rows:
        lines.append(f"{name:{width}}{''.join(f'{rate:13.2f}' for rate in errors.rates().values())}  {count}")
    return "\n".join(lines)
