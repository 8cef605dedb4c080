"""The plots of an evaluation, as SVG. They hold no text of the user's: the page around them names the systems."""

import io
import re

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit, ndtri

from earmark.metrics.costs import bayes_threshold
from earmark.metrics.detection import dcf
from earmark.report.frame import line_style
from earmark.tasks.evaluate import Evaluation, System

TARGET_COLOUR, NONTARGET_COLOUR, _GREY = "#1b7f5c", "#7b5ea7", "#8a929b"
_PERCENTS = np.array([0.0001, 0.001, 0.01, 0.1, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 95])
_DET_POINTS = 1500


def new_axes(width: float, height: float, x: str, y: str) -> Axes:
    axes = Figure(figsize=(width, height), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    axes.tick_params(color=_GREY, labelsize=9)
    axes.grid(color="#e8ebee", linewidth=0.8)
    return axes


def svg(axes: Axes) -> str:
    text = io.StringIO()
    assert isinstance(axes.figure, Figure)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "earmark"}):
        axes.figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", "<svg" + text.getvalue().partition("<svg")[2])


def det_plot(evaluation: Evaluation) -> str:
    """Misses against false accepts, on axes that make Gaussian scores a straight line."""
    axes = new_axes(5.2, 4.8, "Impostors accepted (%)", "Targets missed (%)")
    eers = [system.measures["eer"] for system in evaluation.systems]
    top = _PERCENTS[min(int(np.searchsorted(_PERCENTS, max(40, 2.5 * max(eers)))), len(_PERCENTS) - 1)]
    floors = []
    for axis, kind in ((axes.xaxis, False), (axes.yaxis, True)):
        # Rates below one error mean nothing, and those far below the EER would only squeeze the rest.
        lowest = min(max(100 / np.sum(evaluation.labels == kind), min(eers) / (20 if kind else 500), 0.0001), 1)
        ticks = _PERCENTS[np.searchsorted(_PERCENTS, lowest, side="right") - 1 : np.searchsorted(_PERCENTS, top) + 1]
        ticks = ticks[ticks != 0.5] if ticks[0] < 0.01 else ticks
        axis.set_ticks(ndtri(ticks / 100), [f"{tick:g}" for tick in ticks])
        floors.append(ndtri(ticks[0] / 100))
    ceiling = ndtri(top / 100)
    axes.axline((0, 0), slope=1, color=_GREY, linewidth=0.8, linestyle=":")
    for place, system in enumerate(evaluation.systems):
        colour, dashes = line_style(place)
        curve = system.curve
        x = np.clip(ndtri(np.clip(curve.false_accepts, 0, 1)), floors[0], ceiling + 1)
        y = np.clip(ndtri(np.clip(curve.misses, 0, 1)), floors[1], ceiling + 1)
        along = y - x  # Rises along the curve, so even steps of it thin the points evenly.
        shown = np.unique(np.searchsorted(along, np.linspace(along[0], along[-1], _DET_POINTS)).clip(0, len(x) - 1))
        axes.plot(x[shown], y[shown], color=colour, dashes=dashes, linewidth=1.7)
        for prior in evaluation.cost.priors:
            best = dcf(curve.misses, curve.false_accepts, prior).argmin()
            axes.plot(
                x[best],
                y[best],
                "o",
                color=colour,
                markeredgecolor="white",
                markersize=8,
                zorder=3,
                clip_on=y[best] > ceiling or x[best] > ceiling,
            )
    axes.set(xlim=(floors[0], ceiling), ylim=(floors[1], ceiling))
    return svg(axes)


def calibration_plot(evaluation: Evaluation) -> str:
    """The actual and the minimum cost at every prior. The gap between them is what calibration would gain."""
    axes = new_axes(5.2, 4.8, "Target prior", "Detection cost")
    limit = max(7.0, *(abs(bayes_threshold(prior)) + 1 for prior in evaluation.cost.priors))
    thresholds = np.linspace(-limit, limit, 281)
    priors = expit(-thresholds)
    for place, system in enumerate(evaluation.systems):
        colour, dashes = line_style(place)
        hull = system.curve.hull()
        best = np.array([hull.min_dcf(prior) for prior in priors])
        edges = np.r_[-np.inf, np.nextafter(thresholds, np.inf), np.inf]
        misses, rejected = (np.cumsum(shares)[:-1] for shares in _histograms(evaluation, system, edges))
        actual = [dcf(miss, 1 - right, prior) for miss, right, prior in zip(misses, rejected, priors, strict=True)]
        axes.plot(-thresholds, best, color=colour, linewidth=3.5, alpha=0.25)
        axes.plot(-thresholds, np.minimum(actual, 3), color=colour, dashes=dashes, linewidth=1.5)
    for prior in evaluation.cost.priors:
        axes.axvline(-bayes_threshold(prior), color=_GREY, linewidth=1, linestyle=":")
    ticks = (0.001, 0.01, 0.1, 0.5, 0.9, 0.99, 0.999)
    axes.set_xticks([-bayes_threshold(tick) for tick in ticks], [f"{tick:g}" for tick in ticks])
    axes.set(xlim=(-limit, limit), ylim=(0, 1.2))
    return svg(axes)


def distribution_plot(evaluation: Evaluation, system: System) -> str:
    axes = new_axes(3.6, 2.3, "Score", "")
    classes = [system.scores[evaluation.labels == kind] for kind in (True, False)]
    ends = np.clip([np.quantile(scores, [0.001, 0.999], method="nearest") for scores in classes], -1e12, 1e12)
    margin = 0.05 * np.ptp(ends) or 0.5 + 1e-6 * abs(ends.min())
    bins = int(np.clip(np.sqrt(min(map(len, classes))) * 2, 15, 80))
    edges = np.linspace(ends.min() - margin, ends.max() + margin, bins + 1)
    for shares, colour in zip(_histograms(evaluation, system, edges), (TARGET_COLOUR, NONTARGET_COLOUR), strict=True):
        axes.stairs(shares, edges, fill=True, color=colour, alpha=0.25)
        axes.stairs(shares, edges, color=colour, linewidth=1.2)
    for prior in evaluation.cost.priors:
        axes.axvline(bayes_threshold(prior), color="#222222", linewidth=1, linestyle=":")
    axes.set(xlim=edges[[0, -1]], yticks=[])
    axes.spines["left"].set_visible(False)
    return svg(axes)


def _histograms(evaluation: Evaluation, system: System, edges: np.ndarray) -> list[np.ndarray]:
    """The share of the targets, and of the non-targets, between each pair of `edges`."""
    shares = []
    for mask in (evaluation.labels, ~evaluation.labels):
        weights = None if evaluation.weights is None else evaluation.weights[mask]
        counts, _ = np.histogram(system.scores[mask], edges, weights=weights)
        shares.append(counts / (mask.sum() if weights is None else weights.sum()))
    return shares
