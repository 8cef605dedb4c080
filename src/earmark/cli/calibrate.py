"""`earmark calibrate`, and what `earmark fuse` shares with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli.common import Enrolments, Json, Nist
from earmark.cli.printing import show_either
from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.tasks.calibrate import CalibrationSettings

Key = Annotated[Path, typer.Argument(metavar="KEY", help="Labelled trials of speakers that nothing was trained on.")]
Output = Annotated[
    Path, typer.Option("--output", "-o", metavar="PATH", help="The score file to write, or a new model folder.")
]
Embeddings = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="The clips' voiceprints, for a model or for --quality. May be repeated."),
]
Quality = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Correct for a measure of the clips, such as speech_seconds. May be repeated."),
]
Prior = Annotated[float, typer.Option(metavar="P", help="The share of target trials to fit for.")]


def calibrate(
    key: Key,
    output: Output,
    scores: Annotated[Path | None, typer.Argument(metavar="SCORES", help="The scores of the key's trials.")] = None,
    apply: Annotated[
        Path | None, typer.Option(metavar="SCORES", help="The scores to turn into LLRs. By default, those of the fit.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="Calibrate a model, not a score file.")
    ] = None,
    embeddings: Embeddings = None,
    enrolments: Enrolments = None,
    quality: Quality = None,
    prior: Prior = 0.05,
    nist: Nist = False,
    json: Json = False,
) -> None:
    """Turn a score file's or a model's scores into LLRs.

    \b
    earmark calibrate dev.key dev.scores --apply eval.scores -o eval.llr
    earmark calibrate dev.key --model plda --embeddings dev.npz -o calibrated
    """
    from earmark.tasks.calibrate import CalibrationSettings

    job = Job(
        key,
        [scores] if scores else [],
        [apply] if apply else [],
        [model] if model else [],
        embeddings or [],
        enrolments,
    )
    job.run(CalibrationSettings(prior, quality or ()), output, nist=nist, json=json)


@dataclass(frozen=True)
class Job:
    """The inputs of a calibration or a fusion: score files, or else models with embeddings."""

    key: Path
    scores: Sequence[Path]
    apply: Sequence[Path]
    models: Sequence[str]
    embeddings: Sequence[Path]
    enrolments: Path | None

    def run(self, settings: "CalibrationSettings", output: Path, *, nist: bool, json: bool) -> None:
        from dataclasses import replace

        from earmark.formats.embeddings import read_embeddings
        from earmark.formats.labels import read_enrolments
        from earmark.formats.scores import read_scores, write_scores
        from earmark.formats.trials import read_trials
        from earmark.model.folder import write_model
        from earmark.model.names import open_model
        from earmark.tasks.backend import find_model
        from earmark.tasks.calibrate import apply_to_scores, fit_models, fit_scores

        self._check(output)
        key, sets = read_trials(self.key, labelled=True), [read_embeddings(path) for path in self.embeddings]
        enrolments = read_enrolments(self.enrolments) if self.enrolments else None
        if self.scores:
            systems = [read_scores(path) for path in self.scores]
            fitted = fit_scores(key, systems, settings, voiceprints=sets, enrolments=enrolments)
            systems = [read_scores(path) for path in self.apply] or systems
            llrs = apply_to_scores(fitted.calibration, systems, voiceprints=sets, enrolments=enrolments)
            write_scores(output, llrs.trials, llrs.values.astype("float32"), nist=nist)
        else:
            models = [open_model(name) for name in self.models] or [find_model(sets[0])]
            model, fitted = fit_models(key, models, sets, settings, enrolments=enrolments)
            write_model(output, replace(model, name=output.resolve().name))
        show_either(json, {"output": str(output), **fitted.summary}, f"Wrote {output}. {fitted}")

    def _check(self, output: Path) -> None:
        from earmark.model.folder import check_model_path
        from earmark.output import check_writable

        if self.scores and self.models:
            raise EarmarkError("Both score files and --model are given. Calibrate one or the other.")
        if not self.scores and not self.embeddings:
            raise EarmarkError(f"{self.key}: has nothing to be fitted to. Add its score file, or --embeddings.")
        if self.apply and len(self.apply) != len(self.scores):
            raise EarmarkError(
                f"There are {len(self.scores)} score files to fit on and {len(self.apply)} for --apply. "
                "Give one --apply for each, in the same order."
            )
        if self.scores:
            check_writable(output, self.key, *self.scores, *self.apply, *self.embeddings, self.enrolments)
        else:
            check_model_path(output)
