"""`earmark score`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from earmark.cli import common
from earmark.cli.faces import BoxFile, FaceModel, Faces, FaceSystem, face_options
from earmark.cli.printing import progress_bar, show_json
from earmark.errors import EarmarkError, warn

if TYPE_CHECKING:
    from earmark.tasks.score_list import Scored


def score(
    trials: Annotated[Path, typer.Argument(metavar="TRIALS", help="A list with the lines `enrol test`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SCORES", help="Gets the lines `enrol test llr`.")],
    model: common.ModelName = None,
    root: common.Root = None,
    embeddings: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Score stored voiceprints, not audio. May be repeated.")
    ] = None,
    enrolments: common.Enrolments = None,
    cohort: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Normalise the scores against these impostors' embeddings.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="Use each side's N closest in the cohort; 0 takes them all.")
    ] = 300,
    false_accepts: Annotated[
        float | None, typer.Option(metavar="SHARE", help=f"{common.FALSE_ACCEPTS_HELP} Adds a column of decisions.")
    ] = None,
    multi_speaker: common.MultiSpeaker = False,
    faces: Faces = False,
    face_model: FaceModel = None,
    face_system: FaceSystem = None,
    boxes: BoxFile = None,
    nist: common.Nist = False,
    channel: common.Channel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    vad: common.Vad = True,
    float32: common.Float32 = False,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    json: common.Json = False,
) -> None:
    """Score a list of trials.

    Each file is embedded once. A trial with a bad file gets 0 and is rejected, and the exit status is then 2.
    With --faces, SCORES has the fused LLRs, and SCORES.voice and SCORES.face have the two that were fused.
    """
    from earmark.api.model import load
    from earmark.formats.scores import write_scores
    from earmark.model.names import model_files
    from earmark.output import check_writable
    from earmark.tasks.verify import score_name

    engine = face_options(faces, face_model, face_system, boxes)
    if faces and (embeddings or cohort):
        raise EarmarkError("--faces needs the recordings, and calibrated scores. Leave out --embeddings and --cohort.")
    # A pipe, or /dev/stdout, has no place beside it.
    plain = faces and not output.is_symlink() and (output.is_file() or not output.exists())
    beside = {kind: Path(f"{output}.{kind}") for kind in ("voice", "face") if plain}
    loaded = load(model, workers=workers, float32=float32, cluster=cluster)
    for path in output, *beside.values():
        check_writable(path, trials, enrolments, cohort, boxes, *embeddings or (), *model_files(loaded.source))
        _check_text(path)
    if faces:
        run: Callable[..., Any] = partial(loaded.with_faces(**engine).score, boxes=boxes)
    else:
        run = partial(loaded.score, embeddings=embeddings or (), cohort=cohort, top=top or None)
    with progress_bar("Embedding") as progress:
        scored = run(
            trials,
            root=root,
            enrolments=enrolments,
            false_accepts=false_accepts,
            channel=channel,
            start=start,
            end=end,
            vad=vad,
            multi_speaker=multi_speaker,
            progress=progress,
        )
    for kind, path in beside.items():
        write_scores(path, scored.trials, getattr(scored, kind).astype("float32"), nist=nist)
    write_scores(output, scored.trials, scored.scores.astype("float32"), scored.accepted, nist=nist)
    for note in scored.missing if faces else ():
        warn(f"{note}.")
    if (name := score_name(loaded.data)) != "llr":
        warn(f"{loaded.data.name}: has no calibration, so each line has a raw {name}. See `earmark calibrate`.")
    if json:
        _show_trials(scored, name)
    common.report_failures(scored.failures.values())


def _check_text(path: Path) -> None:
    """The list names recordings, and an scp file archives, that the options do not. None may be replaced."""
    from earmark.audio.reading import MEDIA_SUFFIXES
    from earmark.formats.clip import PHOTO_SUFFIXES

    if path.suffix.lower() in MEDIA_SUFFIXES | PHOTO_SUFFIXES:
        raise EarmarkError(f"{path}: is the name of a recording, but scores are text. Choose another name.")
    if path.is_file():
        with path.open("rb") as file:
            if b"\0" in file.read(4096):
                raise EarmarkError(
                    f"{path}: holds something other than scores, and would be lost. Choose another name."
                )


def _show_trials(scored: "Scored", scale: str) -> None:
    from earmark.backend.arrays import spans

    trials = scored.trials
    for span in spans(len(trials), 4096):
        columns = {
            "enrol": [trials.enrol_ids[row] for row in trials.enrol[span].tolist()],
            "test": [trials.test_ids[row] for row in trials.test[span].tolist()],
            scale: scored.scores[span].tolist(),
        }
        if scored.accepted is not None:
            columns["same"] = scored.accepted[span].tolist()
        show_json(*(dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)))
