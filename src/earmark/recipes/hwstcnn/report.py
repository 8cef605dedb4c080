"""The slides' three tables and their findings, beside what a run measured."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earmark.formats.clip import Clip
from earmark.metrics.bootstrap import MIN_SPEAKERS, Estimate, mean_over_speakers
from earmark.recipes.hwstcnn import slides
from earmark.recipes.report import Finding, Report, Table
from earmark.report.frame import line_style
from earmark.report.plots import new_axes, svg
from earmark.tasks.closed_set import CAUTION
from earmark.training.held_out import by_speaker

NETWORKS = {"rawcnn": "Raw CNN", "sincnet": "SincNet", "hwstcnn": "HWSTCNN"}
LENGTHS = {seconds: f"{seconds:g} s" if seconds else "Full" for seconds in slides.TESTS}
SHORT = slides.TESTS[0]
NOTE = "Percent named rightly, with a 95% interval over speakers, which has no width where there was no error."
Cell = Estimate | float | str


class Test(NamedTuple):
    clip: Clip
    protocol: str  # Whether training had its session: seen or unseen.
    seconds: float | None


class Answer(NamedTuple):
    name: str | None  # None if the clip could not be used, which counts as an error.
    probability: float | None


@dataclass(frozen=True, eq=False)
class Results:
    tests: Sequence[Test]
    answers: Mapping[str, Sequence[Answer]]  # By system, for each test.

    def places(self, protocol: str, seconds: float | None) -> list[int]:
        """Every length has the same clips, in the same order."""
        return [place for place, test in enumerate(self.tests) if test[1:] == (protocol, seconds)]

    def speakers(self, protocol: str) -> np.ndarray:
        return np.array([self.tests[place].clip.speaker for place in self.places(protocol, None)])

    def right(self, system: str, protocol: str, seconds: float | None) -> np.ndarray:
        """100 for each test that was named rightly, or else 0."""
        answers, places = self.answers[system], self.places(protocol, seconds)
        return np.array([100.0 * (answers[place].name == self.tests[place].clip.speaker) for place in places])

    def accuracy(self, system: str, protocol: str, seconds: float | None) -> Estimate:
        return mean_over_speakers(self.right(system, protocol, seconds), self.speakers(protocol))

    def margin(self, protocol: str, more: tuple[str, float | None], less: tuple[str, float | None]) -> Estimate:
        """The difference in accuracy of two systems, each at a length of test."""
        difference = self.right(more[0], protocol, more[1]) - self.right(less[0], protocol, less[1])
        return mean_over_speakers(difference, self.speakers(protocol))

    def sureness(self, system: str, protocol: str, seconds: float | None) -> float:
        answers = self.answers[system]
        return 100 * float(np.mean([answers[place].probability or 0 for place in self.places(protocol, seconds)]))

    def lines(self) -> Iterator[dict[str, object]]:
        for system, answers in self.answers.items():
            for (clip, protocol, seconds), answer in zip(self.tests, answers, strict=True):
                test = {"id": clip.id, "speaker": clip.speaker, "session": protocol, "seconds": seconds}
                yield {"system": system, **test, **answer._asdict()}


def report(
    results: Results, train: Sequence[Clip], left_out: int, baseline: str, window: float, is_timit: bool
) -> Report:
    protocols = [each for each in ("seen", "unseen") if len(set(results.speakers(each))) >= MIN_SPEAKERS]
    seconds = [sum((clip.part.end or 0) - clip.part.start for clip in own) for own in by_speaker(train).values()]
    counts = {
        each: f"{len(own):,} clips of {len(set(own)):,} speakers"
        for each in protocols
        if len(own := results.speakers(each))
    }
    about = [
        f"Every system chooses among {len(seconds):,} speakers, and {left_out:,} others had too few clips. "
        f"Full training has {np.mean(seconds):.1f} s of each (at least {min(seconds):.1f}), from the middles of "
        f"{len(train) / len(seconds):.1f} clips on average. Pauses are removed before seconds are counted, and a "
        "short test is the middle of a full one.",
        f"The tests are other clips. {counts['seen']} are from sessions that were seen in training. "
        + (
            f"{counts['unseen']} are from unseen sessions, where a model cannot lean on the microphone."
            if "unseen" in counts
            else "Too few speakers have another session to test on, so a model may be leaning on the microphone."
        ),
        f"{slides.DATA} Fewer speakers make the task easier.",
        f"The slides give no scattering settings, pools or optimiser. Ours are under Settings. The gallery's model, "
        f"{baseline}, was trained beforehand; it enrols the same seconds and names the closest speaker. {CAUTION}",
    ]
    systems = NETWORKS | {"gallery": f"{baseline} gallery"}
    plots = {f"Errors on {each} sessions": error_plot(results, each) for each in protocols}
    found = findings(results, protocols, is_timit)
    return Report("HWSTCNN", about, list(tables(results, protocols, systems, window)), list(found), plots)


def tables(results: Results, protocols: Sequence[str], systems: Mapping[str, str], window: float) -> Iterator[Table]:
    def ours(system: str, seconds: float | None) -> list[Cell]:
        return [results.accuracy(system, protocol, seconds) for protocol in protocols]

    def theirs(system: str, seconds: float | None) -> Cell:
        return slides.LIBRISPEECH[system][slides.TESTS.index(seconds)] if system in slides.LIBRISPEECH else ""

    def columns(lengths: Sequence[float | None], kinds: Sequence[str]) -> dict[str, int]:
        return {f"{LENGTHS[seconds]}, {kind}": 2 for seconds in lengths for kind in kinds}

    def beside(system: str, lengths: Sequence[float | None]) -> list[Cell]:
        return [cell for seconds in lengths for cell in (*ours(system, seconds), theirs(system, seconds))]

    kinds, short = [*protocols, "slides"], slides.TESTS[:-1]
    rows = {title: [*beside(name, [None]), slides.TIMIT.get(name, "")] for name, title in systems.items()}
    yield Table("Full utterances", NOTE, columns([None], [*protocols, "slides' LibriSpeech", "slides' TIMIT"]), rows)

    note = f"{NOTE} The slides' figures are for LibriSpeech."
    amounts = {"Full" if s == slides.FULL else f"{s} s": slides.with_training(s) for s in slides.TRAINING}
    rows = {
        f"{title}, {kind}": [beside(name, [seconds])[place] for seconds in slides.TESTS]
        for place, kind in enumerate(kinds)
        for title, name in amounts.items()
    }
    lengths = {f"{title} test": 2 for title in LENGTHS.values()}
    yield Table("HWSTCNN by training speech and test length", note, lengths, rows, "Training")
    yield Table("Short tests", note, columns(short, kinds), {t: beside(name, short) for name, t in systems.items()})

    note = f"{NOTE} The slides name inputs of 2 s and 4 s. A shorter test is repeated to fill one."
    inputs = {f"{window:g} s, as above": "hwstcnn"} | {f"{s} s": slides.with_input(s) for s in slides.INPUTS}
    rows = {title: [cell for s in slides.TESTS for cell in ours(name, s)] for title, name in inputs.items()}
    yield Table("HWSTCNN by input length", note, columns(slides.TESTS, protocols), rows, "Input")

    note = "The mean probability, in percent, of the name that was given. It should be near the accuracy above."
    rows = {t: [results.sureness(name, p, s) for s in slides.TESTS for p in protocols] for name, t in NETWORKS.items()}
    yield Table("How sure the networks are", note, columns(slides.TESTS, protocols), rows)


def findings(results: Results, protocols: Sequence[str], is_timit: bool) -> Iterator[Finding]:
    for protocol in protocols:
        for seconds in slides.TESTS:
            best = "sincnet" if is_timit and seconds is None else "hwstcnn"
            margins = {
                f"{NETWORKS[best]} minus {title}": results.margin(protocol, (best, seconds), (name, seconds))
                for name, title in NETWORKS.items()
                if name != best
            }
            where = f"{LENGTHS[seconds].lower()} tests from {protocol} sessions"
            yield Finding.of(f"{NETWORKS[best]} is the best of the three networks on {where}.", margins)
        least = slides.TRAINING[0]
        more = results.margin(protocol, ("hwstcnn", SHORT), (slides.with_training(least), SHORT))
        claim = f"More training speech helps HWSTCNN on {LENGTHS[SHORT]} tests from {protocol} sessions."
        yield Finding.of(claim, {f"Full minus {least} s": more})
        longer = results.margin(protocol, ("hwstcnn", None), ("hwstcnn", SHORT))
        yield Finding.of(f"Longer tests help HWSTCNN on {protocol} sessions.", {f"Full minus {LENGTHS[SHORT]}": longer})


def error_plot(results: Results, protocol: str) -> str:
    axes = new_axes(5.2, 3.4, "Test length", "Named wrongly (%)")
    for place, (system, title) in enumerate((NETWORKS | {"gallery": "Gallery"}).items()):
        errors = [100 - results.right(system, protocol, seconds).mean() for seconds in slides.TESTS]
        colour, dashes = line_style(place)
        axes.plot([*LENGTHS.values()], errors, color=colour, dashes=dashes, marker="o", label=title, clip_on=False)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize=9)
    return svg(axes)
