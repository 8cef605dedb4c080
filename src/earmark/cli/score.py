"""`earmark score`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.errors import EarmarkError, warn


def score(
    trials: Annotated[Path, typer.Argument(metavar="TRIALS", help="A list with the lines `enrol test`.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SCORES", help="Gets the lines `enrol test llr`.")],
    model: common.ModelName = None,
    root: common.Root = None,
    embeddings: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Score stored voiceprints, not audio. May be repeated.")
    ] = None,
    enrolments: Annotated[
        Path | None, typer.Option(metavar="MAP", help="The clips of each enrolled model: `model clip clip...`.")
    ] = None,
    cohort: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Normalise the scores against these impostors' embeddings.")
    ] = None,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="Use each side's N closest in the cohort; 0 takes them all.")
    ] = 300,
    false_accepts: Annotated[
        float | None, typer.Option(metavar="SHARE", help=f"{common.FALSE_ACCEPTS_HELP} Adds a column of decisions.")
    ] = None,
    multi_speaker: Annotated[bool, typer.Option("--multi-speaker", help="A test may hold several people.")] = False,
    nist: Annotated[bool, typer.Option("--nist", help="Write NIST's layout, with a header.")] = False,
    channel: common.Channel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    vad: common.Vad = True,
    float32: common.Float32 = False,
    workers: common.Workers = None,
) -> None:
    """Score a list of trials.

    Each file is embedded once. A trial with a bad file gets 0 and is rejected, and the exit status is then 2.
    """
    from earmark.api import load
    from earmark.audio.reading import MEDIA_SUFFIXES
    from earmark.formats.scores import write_scores
    from earmark.output import check_writable
    from earmark.tasks.verify import score_name

    check_writable(output, trials, enrolments, cohort, *embeddings or ())
    if output.suffix.lower() in MEDIA_SUFFIXES:
        raise EarmarkError(f"{output}: is the name of a recording, but scores are text. Choose another name.")
    loaded = load(model, workers=workers, float32=float32)
    with common.progress_bar("Embedding") as progress:
        scored = loaded.score(
            trials,
            root=root,
            embeddings=embeddings or (),
            enrolments=enrolments,
            cohort=cohort,
            top=top or None,
            false_accepts=false_accepts,
            channel=channel,
            start=start,
            end=end,
            vad=vad,
            multi_speaker=multi_speaker,
            progress=progress,
        )
    write_scores(output, scored.trials, scored.scores.astype("float32"), scored.accepted, nist=nist)
    if (name := score_name(loaded.data)) != "llr":
        warn(f"{loaded.data.name}: has no calibration, so each line has a raw {name}. See `earmark calibrate`.")
    common.report_failures(scored.failures.values())
