"""The page that a training run leaves in its model folder."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from earmark.report.frame import line_style, plot, write_page
from earmark.report.plots import new_axes, svg
from earmark.training.job import Outcome

MOST_POINTS = 200


def write_training_report(path: Path, name: str, outcome: Outcome, settings: Any) -> None:
    """`settings` is the dataclass that the run used."""
    curves = "".join(
        f"<section><h2>{escape(title)}</h2>{plot(curve(title, values), title)}</section>"
        for title, values in outcome.curves.items()
    )
    facts = table((name.replace("_", " ").replace("eer", "EER (%)"), value) for name, value in outcome.facts.items())
    eers = f"""<section><h2>Held-out EER (%)</h2><p>Of the finished model, with its back end. The short, far and phone
copies are simulated, and the calibration was fitted on these same trials.</p>{table(outcome.eers.items())}</section>"""
    body = f"""<div class="pair">{curves}</div>
<div class="pair"><section><h2>The run</h2>{facts}</section>{eers if outcome.eers else ""}</div>
<section><h2>Settings</h2>{table(flat(asdict(settings)))}</section>"""
    write_page(path, "Earmark training", name, "", body)


def curve(title: str, values: np.ndarray) -> str:
    """Plot a value by step. Many are averaged in runs, and NaN is skipped."""
    steps = np.flatnonzero(~np.isnan(values))
    runs = np.array_split(steps, min(len(steps), MOST_POINTS))
    axes = new_axes(5.2, 3.4, "Step", title)
    points = [run.mean() for run in runs], [values[run].mean() for run in runs]
    axes.plot(*points, color=line_style(0)[0], marker="o" if len(runs) < 30 else None)
    axes.set_ylim(bottom=min(0, *points[1]))
    return svg(axes)


def table(rows: Iterable[tuple[str, object]]) -> str:
    cells = "".join(f'<tr><th scope="row">{escape(name)}</th><td>{escape(str(v))}</td></tr>' for name, v in rows)
    return f'<div class="scroll"><table><tbody>{cells}</tbody></table></div>'


def flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flat(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, list(value) if isinstance(value, tuple) else value
