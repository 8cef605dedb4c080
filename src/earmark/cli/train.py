"""`earmark train`"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.common import AllowCommands, Cluster, Json, report_failures
from earmark.cli.printing import progress_bar, show_either, tell
from earmark.errors import EarmarkError, require_extra

Scale = StrEnum("Scale", ["smoke", "small", "paper"])
Device = StrEnum("Device", ["auto", "cpu", "cuda"])


def train(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Folders of speakers, Kaldi data directories or lists.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The new model folder.")],
    system: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="compact (the default), tdnn, etdnn, ftdnn, retdnn, resnet34, resnet50, campplus or ivector. "
            "For a closed set of speakers: hwstcnn, sincnet or rawcnn.",
        ),
    ] = None,
    scale: Annotated[
        Scale, typer.Option(help="smoke only shows that it runs, small suits a processor, and paper needs a GPU.")
    ] = Scale.small,
    settings: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Changes to the settings.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="MODEL", help="Fine-tune this model.")] = None,
    validation: Annotated[
        Path | None,
        typer.Option(
            metavar="INPUT",
            help="Other speakers to validate and calibrate on or, for a closed set, other clips of the same ones. "
            "Otherwise some are held out.",
        ),
    ] = None,
    target: Annotated[
        Path | None, typer.Option(metavar="INPUT", help="Unlabelled audio to adapt to, by adversarial training.")
    ] = None,
    work: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep the stored speech and the checkpoints here, for later runs."),
    ] = None,
    device: Annotated[Device, typer.Option(help="auto takes CUDA where there is any.")] = Device.auto,
    workers: Annotated[int | None, typer.Option(min=0, metavar="N", help="Processes that prepare audio.")] = None,
    cluster: Cluster = None,
    allow_commands: AllowCommands = False,
    json: Json = False,
) -> None:
    """Train a model on labelled recordings. Run it again to resume after a stop."""
    import shutil

    from earmark.formats.inputs import find_clips
    from earmark.model.folder import check_model_path

    require_extra("train")
    check_model_path(output)
    output = output.resolve()
    if work and work.resolve().is_relative_to(output):
        raise EarmarkError(f"{work}: is inside the model folder, which must stay empty until the end. Move --work.")
    clips = find_clips(inputs, allow_commands=allow_commands)
    held = find_clips(validation, allow_commands=allow_commands) if validation else None
    unlabelled = find_clips(target, allow_commands=allow_commands) if target else []

    from earmark.report.training import write_training_report
    from earmark.training.job import Job
    from earmark.training.settings import read_settings
    from earmark.training.systems import choose

    trainable = choose(system, start)
    chosen = read_settings(settings, trainable.settings(scale)) if settings else trainable.settings(scale)
    scratch = output.with_name(f"{output.name}.earmark-work")
    with stages() as progress:
        job = Job(clips, output, work or scratch, held, unlabelled, start, device, workers, progress, cluster)
        outcome = trainable.train(job, chosen)
    if outcome is None:
        return
    write_training_report(output / "report.html", output.name, outcome, chosen)
    if work is None:
        shutil.rmtree(scratch, ignore_errors=True)
    show_either(
        json,
        {"model": str(output), **outcome.facts, "eer": outcome.eers},
        *(f"{name.replace('_', ' ')}: {value}" for name, value in outcome.facts.items()),
        *(f"EER, {name}: {value:.2f}%" for name, value in outcome.eers.items()),
        f"Wrote {output}. Its report.html has the curves.",
    )
    report_failures([EarmarkError(message) for message in outcome.failures])


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report(title, done, total)`. A new title starts a new bar or, in a log, a new line."""
    with ExitStack() as stack:
        bars: dict[str, Callable[[int, int], None]] = {}

        def report(title: str, done: int, total: int) -> None:
            if title not in bars:
                stack.close()
                bars.clear()
                bars[title] = stack.enter_context(progress_bar(title))
                if not sys.stderr.isatty():
                    tell(f"{title}: {done} of {total}")
            bars[title](done, total)

        yield report
