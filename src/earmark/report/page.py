"""One self-contained HTML file that compares systems."""

from collections.abc import Sequence
from html import escape
from pathlib import Path

from earmark.formats.paths import PathLike
from earmark.report import plots
from earmark.report.frame import legend, name_tag, plot, write_page
from earmark.report.summary import TITLES, figure, notes, short_names, span, verdict
from earmark.tasks.evaluate import Evaluation

MEANINGS = {
    "eer": "The error rate where misses equal false accepts, interpolated between neighbouring thresholds.",
    "min_dcf": "The detection cost at the best threshold. Deciding without listening costs 1.",
    "act_dcf": "The detection cost when scores are taken as log-likelihood ratios (LLRs).",
    "cllr": "The cost of the LLRs over all priors, in bits. LLRs of 0 cost 1.",
    "min_cllr": "Cllr after the best calibration that keeps the order of the scores.",
}


def write_report(path: PathLike, evaluation: Evaluation) -> None:
    """Write the table, DET curves, calibration plot and score distributions. The page loads and runs nothing."""
    names = short_names(evaluation.systems)
    tags = [name_tag(place, name) for place, name in enumerate(names)]
    remarks = "".join(
        f"<li>{tag} {escape(' '.join(lines))}</li>"
        for tag, system in zip(tags, evaluation.systems, strict=True)
        if (lines := notes(system))
    )
    distributions = "".join(
        f"<figure><h3>{tag}</h3>{plot(plots.distribution_plot(evaluation, system), f'Scores of {name}')}</figure>"
        for name, tag, system in zip(names, tags, evaluation.systems, strict=True)
    )
    bold = " The lowest of each column is bold." if names[1:] else ""
    meanings = "".join(f"<dt>{TITLES[measure]}</dt><dd>{text}</dd>" for measure, text in MEANINGS.items())
    body = f"""<section><h2>Error rates</h2><p>Lower is better.{bold}</p>
{_results(evaluation, tags)}<ul class="notes">{remarks}</ul></section>
{_differences(evaluation, tags, names[0])}
<div class="pair">
<section><h2>Detection error trade-off</h2>
<p>Each point is a threshold. A dot marks minDCF, and a curve meets the dotted line at its EER.</p>
{plot(plots.det_plot(evaluation), "DET curves")}{legend(names)}</section>
<section><h2>Calibration</h2>
<p>actDCF (thin) and minDCF (pale) at every prior. The gap between them is lost to calibration.</p>
{plot(plots.calibration_plot(evaluation), "Actual and minimum cost by prior")}{legend(names)}</section>
</div>
<section><h2>Score distributions</h2>
<p><b style="color:{plots.TARGET_COLOUR}">Targets</b> and <b style="color:{plots.NONTARGET_COLOUR}">non-targets</b>,
scaled to equal areas. A dotted line marks the threshold of actDCF.</p>
<div class="many">{distributions}</div></section>
<section><h2>The measures</h2><dl>{meanings}</dl></section>
"""
    write_page(path, "Earmark evaluation", Path(evaluation.key).name, evaluation.describe(), body)


def _table(tags: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    head = "".join(f'<th scope="col">{title}</th>' for title in ("System", *TITLES.values()))
    body = "".join(f'<tr><th scope="row">{tag}</th>{"".join(row)}</tr>' for tag, row in zip(tags, rows, strict=True))
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _results(evaluation: Evaluation, tags: Sequence[str]) -> str:
    systems = evaluation.systems
    rows: list[list[str]] = [[] for _ in systems]
    for measure in TITLES:
        lowest = figure(measure, min(system.measures[measure] for system in systems))
        for row, system in zip(rows, systems, strict=True):
            value, interval = figure(measure, system.measures[measure]), system.intervals.get(measure)
            value = f"<b>{value}</b>" if value == lowest and systems[1:] else value
            row.append(f"<td>{value}{f'<small>{span(measure, interval)}</small>' if interval else ''}</td>")
    return _table(tags, rows)


def _differences(evaluation: Evaluation, tags: Sequence[str], baseline: str) -> str:
    rows = [
        [
            f'<td class="{verdict(change) if change.significant else "unclear"}">'
            f"{figure(measure, change.value, signed=True)}{f' {verdict(change)}' if change.significant else ''}"
            f"<small>{span(measure, change, signed=True)}</small></td>"
            for measure, change in system.differences.items()
        ]
        for system in evaluation.systems[1:]
    ]
    if not any(rows):
        return ""
    return (
        f"<section><h2>Difference from {escape(baseline)}</h2><p>Both systems are measured on the same draws of "
        f"speakers. A difference is called better or worse only if its interval leaves out 0.</p>"
        f"{_table(tags[1:], rows)}</section>"
    )
