"""What a recipe found, as a page, as JSON and as Markdown."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from typing import Any, Literal

from earmark.metrics.bootstrap import Estimate
from earmark.report.frame import legend, plot, write_page

Verdict = Literal["held", "not held", "undecided"]
Plot = tuple[str, Sequence[str]]  # SVG, and the names of its lines.
STYLES = {"held": "better", "not held": "worse", "undecided": "unclear"}
CAUTION = (
    "These figures are from the data described here. Other data gives other figures, so they do not reproduce "
    "the paper's."
)
SCALE_NOTES = {"smoke": "The scale smoke only shows that the recipe runs: its systems have barely been trained."}


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    note: str
    columns: Mapping[str, int]  # Each title, and the decimals of its figures.
    rows: Mapping[str, Sequence[Estimate | float | str]]  # By name. An estimate is shown with its interval.
    heading: str = "System"

    def cells(self, row: str) -> list[tuple[str, str]]:
        """Each value as text, with its interval or ""."""
        return [_shown(cell, decimals) for cell, decimals in zip(self.rows[row], self.columns.values(), strict=True)]


@dataclass(frozen=True)
class Finding:
    claim: str  # The paper's.
    verdict: Verdict
    evidence: Sequence[str]

    @classmethod
    def of(cls, claim: str, margins: Mapping[str, Estimate], decimals: int = 2) -> "Finding":
        """The claim says that every margin is above 0. It is decided only where the intervals decide it."""
        clear = [margin for margin in margins.values() if margin.significant]
        verdict: Verdict = "held" if margins and len(clear) == len(margins) else "undecided"
        evidence = ["{}: {} ({})".format(name, *_shown(margin, decimals, "+")) for name, margin in margins.items()]
        return cls(claim, "not held" if any(margin.high < 0 for margin in clear) else verdict, evidence)


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    about: Sequence[str]  # The data, and where the recipe departs from the paper. Plain sentences.
    tables: Sequence[Table]
    findings: Sequence[Finding]
    plots: Mapping[str, str | Plot] = field(default_factory=dict)  # SVG by title.
    failures: Sequence[str] = ()

    def as_json(self) -> dict[str, Any]:
        def plain(cell: object) -> object:
            return asdict(cell) if isinstance(cell, Estimate) else cell

        tables = {
            table.title: {
                name: dict(zip(table.columns, map(plain, row), strict=True)) for name, row in table.rows.items()
            }
            for table in self.tables
        }
        findings = [asdict(finding) for finding in self.findings]
        return {"about": [*self.about], "tables": tables, "findings": findings, "failures": [*self.failures]}

    def as_markdown(self) -> str:
        lines = []
        for table in self.tables:
            rows = [[table.heading, *table.columns], ["---"] * (1 + len(table.columns))]
            rows += [[name, *(f"{a} ({b})" if b else a for a, b in table.cells(name))] for name in table.rows]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines += [table.title, "", *(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows), ""]
        return "\n".join(lines + [f"- {finding.verdict.capitalize()}: {finding.claim}" for finding in self.findings])


def write_report(folder: Path, report: Report, scale: str, settings: Any) -> None:
    """Write `report.html` and `results.json`. `settings` is a dataclass."""
    chosen = asdict(settings)
    results = {"title": report.title, "scale": scale, **report.as_json(), "settings": chosen}
    (folder / "results.json").write_text(json.dumps(results, indent=1, default=float) + "\n")
    findings = "".join(
        f'<dt class="{STYLES[each.verdict]}">{each.verdict}</dt><dd>{escape(each.claim)}'
        f"{''.join(f'<small>{escape(line)}</small>' for line in each.evidence)}</dd>"
        for each in report.findings
    )
    plots = "".join(_section(title, _figure(title, each)) for title, each in report.plots.items())
    sections = [
        _section("The data and the systems", "".join(f"<p>{escape(line)}</p>" for line in report.about)),
        *(_section(table.title, f"<p>{escape(table.note)}</p>{_html(table)}") for table in report.tables),
        _section(
            "The paper's findings, on this data",
            "<p>A finding holds if the 95% interval of each of its margins lies above 0. It does not hold if one lies "
            f"below 0. Both sides of a margin are measured on the same draws.</p><dl>{findings}</dl>",
        ),
        f'<div class="pair">{plots}</div>',
        _section("Files that could not be used", _folded(f"{len(report.failures):,}", "\n".join(report.failures)))
        if report.failures
        else "",
        _section("Settings", _folded("All of them", json.dumps(chosen, indent=1))),
    ]
    subtitle = f"{SCALE_NOTES.get(scale, f'Scale: {scale}.')} {CAUTION}"
    write_page(folder / "report.html", "Earmark recipe", report.title, subtitle, "\n".join(sections))


def _shown(cell: Estimate | float | str, decimals: int, sign: str = "") -> tuple[str, str]:
    form = f"{sign}z.{decimals}f"
    if isinstance(cell, Estimate):
        return f"{cell.value:{form}}", f"{cell.low:{form}} to {cell.high:{form}}"
    return cell if isinstance(cell, str) else f"{cell:{form}}", ""


def _section(title: str, body: str) -> str:
    return f"<section><h2>{escape(title)}</h2>{body}</section>"


def _figure(title: str, drawn: str | Plot) -> str:
    svg, names = (drawn, ()) if isinstance(drawn, str) else drawn
    return f"<figure>{plot(svg, title)}{legend(names)}</figure>"


def _folded(summary: str, text: str) -> str:
    return f'<details><summary>{summary}</summary><pre class="scroll">{escape(text)}</pre></details>'


def _html(table: Table) -> str:
    head = "".join(f'<th scope="col">{escape(title)}</th>' for title in (table.heading, *table.columns))
    body = "".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{escape(value)}<small>{span}</small></td>" for value, span in table.cells(name))
        + "</tr>"
        for name in table.rows
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'
