"""`earmark fuse`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.calibrate import Embeddings, Job, Key, Output, Prior, Quality
from earmark.cli.common import Enrolments, Json, Nist
from earmark.errors import EarmarkError


def fuse(
    key: Key,
    output: Output,
    scores: Annotated[
        list[Path] | None, typer.Argument(metavar="SCORES", help="Each system's scores of the key's trials.")
    ] = None,
    apply: Annotated[
        list[Path] | None,
        typer.Option(metavar="SCORES", help="The scores to fuse, once for each system. By default, those of the fit."),
    ] = None,
    model: Annotated[
        list[str] | None, typer.Option("--model", metavar="MODEL", help="Fuse models, not score files. Repeat it.")
    ] = None,
    embeddings: Embeddings = None,
    enrolments: Enrolments = None,
    quality: Quality = None,
    prior: Prior = 0.05,
    average: Annotated[bool, typer.Option("--average", help="Weigh the calibrated systems equally.")] = False,
    ridge: Annotated[
        float, typer.Option(metavar="R", help="Even out the weights, if the key is small. Try 0.01.")
    ] = 0.0,
    nist: Nist = False,
    json: Json = False,
) -> None:
    """Calibrate several systems, fuse them, and calibrate the result.

    \b
    earmark fuse dev.key a.dev b.dev --apply a.eval --apply b.eval -o fused.llr
    earmark fuse dev.key --model a --model b --embeddings a.npz --embeddings b.npz -o fused
    """
    from earmark.tasks.calibrate import CalibrationSettings

    if not scores and not model:
        raise EarmarkError(f"{key}: there is nothing to fuse. Add each system's score file, or its --model.")
    job = Job(key, scores or [], apply or [], model or [], embeddings or [], enrolments)
    job.run(CalibrationSettings(prior, quality or (), ridge, average), output, nist=nist, json=json)
