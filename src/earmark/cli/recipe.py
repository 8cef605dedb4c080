"""`earmark recipe`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.faces import FaceModel
from earmark.cli.printing import show, show_json, tell
from earmark.cli.train import Device, Scale, stages
from earmark.errors import EarmarkError, require_extra


def recipe(
    name: Annotated[str, typer.Argument(metavar="NAME", help="voices, sre19-cts, sre19-av or hwstcnn.")],
    data: Annotated[
        Path,
        typer.Option(
            "--data", metavar="DATA", help="A TOML file that names the corpora, or a folder with speech/train."
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets models, scores and report.html.")],
    scale: Annotated[
        Scale, typer.Option(help="smoke only shows that it runs, small suits two cores, and paper needs a GPU.")
    ] = Scale.small,
    settings: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Changes to the settings.")] = None,
    work: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keeps the finished stages. Recipes may share one.  [default: DIR/work]"),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option("--model", "-m", metavar="MODEL", help="To compare with.  [default: EARMARK_MODEL, or campplus]"),
    ] = None,
    face_model: FaceModel = None,
    device: Annotated[Device, typer.Option(help="To train on. auto takes CUDA where there is any.")] = Device.auto,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    allow_commands: common.AllowCommands = False,
    json: common.Json = False,
) -> None:
    """Train, fuse and measure a paper's systems. Run it again to resume.

    A bad file is named and left out, and the exit status is then 2.
    """
    require_extra("train")
    from earmark.recipes import run_recipe

    with stages() as progress:
        report = run_recipe(
            name,
            data,
            output,
            scale=scale.value,
            settings=settings,
            work=work,
            model=model,
            face_model=face_model,
            device=device.value,
            workers=workers,
            cluster=cluster,
            allow_commands=allow_commands,
            progress=progress,
        )
    if json:
        show_json({"report": str(output / "report.html"), **report.as_json()})
    else:
        show(report.as_markdown())
        tell(f"Wrote {output / 'report.html'}.")
    common.report_failures([EarmarkError(message) for message in report.failures])
