"""Tables of the rows of an experiment, and the margins by which they bear out a paper's findings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from earmark.metrics.bootstrap import Estimate
from earmark.recipes.report import Plot, Table
from earmark.report.plots import det_plot
from earmark.report.summary import TITLES
from earmark.tasks.evaluate import Evaluation

Margins = dict[str, Estimate]


class Results:
    def __init__(self, evaluation: Evaluation, missing: Mapping[str, int]) -> None:
        self.missing = missing  # How many trials each row could not score.
        self.evaluation, self.rows = evaluation, {system.name: system for system in evaluation.systems}

    def table(self, title: str, rows: Sequence[str] | Mapping[str, str], note: str = "") -> Table:
        """A mapping gives each row another name in this table."""
        names = rows if isinstance(rows, Mapping) else {name: name for name in rows}
        cells = {
            label: [self.rows[name].intervals.get(measure) or self.rows[name].measures[measure] for measure in TITLES]
            for label, name in names.items()
        }
        columns = {text: 2 if measure == "eer" else 3 for measure, text in TITLES.items()}
        if missing := max(self.missing[name] for name in names.values()):
            note += f" Up to {missing:,} trials of a row lack speech or a face on one side, and count with the LLR 0."
        return Table(title, f"{note} {self.evaluation.describe()}".strip(), columns, cells)

    def plot(self, names: Sequence[str]) -> Plot:
        return det_plot(replace(self.evaluation, systems=[self.rows[name] for name in names])), names

    def beats(self, better: str, *others: str, by: float = 0.0) -> Margins:
        """Above 0 where the EER of `better` is lower than that of each other, by at least this share of it."""
        margins: Margins = {}
        for other in others:
            label = f"{f'{1 - by:.0%} of the ' if by else ''}EER of [{other}] minus that of [{better}]"
            margins |= self._margin(label, (1 - by, other, "eer"), (-1, better, "eer"))
        return margins

    def gains_under(self, share: float, new: str, old: str) -> Margins:
        """Above 0 where `new` lowers the EER of `old` by less than this share, or raises it."""
        label = f"EER of [{new}] minus {1 - share:.0%} of that of [{old}]"
        return self._margin(label, (1, new, "eer"), (share - 1, old, "eer"))

    def calibrated_within(self, loss: float, name: str) -> Margins:
        label = f"minDCF of [{name}] plus {loss:g}, minus its actDCF"
        return self._margin(label, (1, name, "min_dcf"), (-1, name, "act_dcf"), offset=loss)

    def _margin(self, label: str, *terms: tuple[float, str, str], offset: float = 0.0) -> Margins:
        """A weighted sum of measures, in every draw of speakers. Without draws there is none."""
        if not self.evaluation.resampled:
            return {}
        value = offset + sum(weight * self.rows[name].measures[measure] for weight, name, measure in terms)
        draws = [weight * self.rows[name].draws[measure] for weight, name, measure in terms]
        return {label: Estimate.of(value, sum(draws[1:], draws[0] + offset))}
