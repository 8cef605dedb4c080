"""An evaluation in words and figures, for the terminal and for the page."""

from collections.abc import Sequence

from earmark.metrics.bootstrap import Estimate
from earmark.tasks.evaluate import Evaluation, System

TITLES = {"eer": "EER %", "min_dcf": "minDCF", "act_dcf": "actDCF", "cllr": "Cllr", "min_cllr": "minCllr"}


def figure(measure: str, value: float, *, signed: bool = False) -> str:
    return f"{value:{'+' if signed else ''}z.{2 if measure == 'eer' else 3}f}"


def span(measure: str, estimate: Estimate, *, signed: bool = False) -> str:
    return f"{figure(measure, estimate.low, signed=signed)} to {figure(measure, estimate.high, signed=signed)}"


def verdict(difference: Estimate) -> str:
    return "no clear difference" if not difference.significant else "better" if difference.high < 0 else "worse"


def short_names(systems: Sequence[System]) -> list[str]:
    """The systems' names without the folders that they share."""
    paths = [system.name.split("/") for system in systems]
    while all(path[1:] and path[0] == paths[0][0] for path in paths):
        paths = [path[1:] for path in paths]
    return ["/".join(path) for path in paths]


def notes(system: System) -> list[str]:
    """What a reader must know before quoting the system's figures."""
    counts, lines = system.counts, []
    if system.decisions:
        misses, false_accepts = system.decisions["misses"], system.decisions["false_accepts"]
        lines.append(f"Its decisions miss {misses:.2f}% of targets and accept {false_accepts:.2f}% of impostors.")
    if counts["missing"]:
        lines.append(f"Trials without a finite score, counted as 0: {counts['missing']:,}.")
    if counts["repeated"]:
        lines.append(f"Repeated lines: {counts['repeated']:,}.")
    if counts["extra"]:
        lines.append(f"Lines for trials that are not in the key: {counts['extra']:,}.")
    if system.looks_like_cosine:
        lines.append("Its scores lie between -1 and 1, like cosines. actDCF and Cllr need calibrated LLRs.")
    return lines


def as_text(evaluation: Evaluation) -> str:
    names, lines = short_names(evaluation.systems), [evaluation.describe()]
    for name, system in zip(names, evaluation.systems, strict=True):
        lines += ["", name + (f", and its difference from {names[0]}" if system.differences else "")]
        for measure, title in TITLES.items():
            line = f"  {title:<8}{figure(measure, system.measures[measure]):>7}"
            if interval := system.intervals.get(measure):
                line += f"  {f'({span(measure, interval)})':<18}"
            if change := system.differences.get(measure):
                line += f"{figure(measure, change.value, signed=True):>8}"
                line += f"  {f'({span(measure, change, signed=True)})':<20} {verdict(change)}"
            lines.append(line.rstrip())
        lines += [f"  {note}" for note in notes(system)]
    return "\n".join(lines)
