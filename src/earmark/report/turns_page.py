"""One self-contained HTML file whose timelines play their recordings."""

import base64
from html import escape
from importlib.resources import files

import numpy as np
import soxr

from earmark.audio.mp3 import RATE, encode_mp3
from earmark.audio.reading import describe
from earmark.formats.paths import PathLike
from earmark.report.frame import line_style, write_page
from earmark.report.turns import clock, headline
from earmark.tasks.diarize import Diarization
from earmark.tasks.diarize_steps import Samples
from earmark.tasks.speech import FRAME_RATE

MOST_HOURS = 6  # Of audio in one page, at about 19 MB an hour.
BLOCK_FRAMES = 6000


class TurnsPage:
    """Takes each recording as it is done, so that only its compressed audio is kept."""

    def __init__(self) -> None:
        self._sections: list[str] = []
        self._seconds = 0.0

    def add(self, name: str, diarization: Diarization) -> None:
        length = diarization.end - diarization.start
        player = f"<p>No audio: a page holds at most {MOST_HOURS} hours of it.</p>"
        if diarization.samples and self._seconds + length <= MOST_HOURS * 3600:
            self._seconds += length
            player = f'<audio controls src="data:audio/mpeg;base64,{_mp3(diarization.samples, length)}"></audio>'
        rows = []
        for place, speaker in enumerate(diarization.speakers):
            turns = "".join(
                f'<button data-at="{start - diarization.start:.2f}" title="{clock(start)} to {clock(end)}" style="'
                f'left:{100 * (start - diarization.start) / length:.4f}%;width:{100 * (end - start) / length:.4f}%">'
                "</button>"
                for start, end, label in diarization.turns
                if label == speaker.label
            )
            note = clock(speaker.seconds) + ("" if speaker.llr is None else f", LLR {speaker.llr:.1f}")
            rows.append(
                (
                    f'<div class="who"><b>{escape(speaker.label)}</b><small>{note}</small></div>',
                    f'<div class="lane" style="color:{line_style(place)[0]}">{turns}</div>',
                )
            )
        ticks = "".join(f"<small>{clock(time)}</small>" for time in np.linspace(diarization.start, diarization.end, 7))
        self._sections.append(
            f'<section class="recording" data-length="{length:.2f}"><h2>{escape(describe(name))}</h2>'
            f'<p>{headline(diarization)}</p><div class="timeline"><div>{"".join(who for who, _ in rows)}</div>'
            f'<div class="scroll"><div class="lanes">{"".join(lane for _, lane in rows)}<i class="now"></i>'
            f'<div class="ticks">{ticks}</div></div></div></div><div class="controls">{player}'
            '<label>Zoom <input type="range" min="0" max="7" step="0.1" value="0"></label></div></section>\n'
        )

    def write(self, path: PathLike, model: str) -> None:
        style, script = (files("earmark.report").joinpath(f"turns.{kind}").read_text() for kind in ("css", "js"))
        body = f"<style>{style}</style>\n{''.join(self._sections)}<script>{script}</script>\n"
        subtitle = f"Found with the model {model}. Click a turn, or anywhere on a timeline, to listen."
        write_page(path, "Earmark diarization", "Who spoke when", subtitle, body)


def _mp3(samples: Samples, seconds: float) -> str:
    firsts = range(0, round(seconds * FRAME_RATE), BLOCK_FRAMES)
    blocks = (samples.take(np.array([[first, first + BLOCK_FRAMES]])) for first in firsts)
    return base64.b64encode(encode_mp3(soxr.resample(block, rate, RATE) for block, rate in blocks)).decode()
