"""Options and printing that the commands share."""

import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object per result.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        "-m",
        metavar="MODEL",
        help="A name, a folder or a file. End it with +wpe to dereverberate.  [default: EARMARK_MODEL, or campplus]",
    ),
]
Channel = Annotated[int | None, typer.Option(metavar="N", help="Use only this channel, counted from 1.")]
Start = Annotated[float, typer.Option(metavar="SECONDS", help="Skip what comes before.", show_default=False)]
End = Annotated[float | None, typer.Option(metavar="SECONDS", help="Skip what comes after.")]
Vad = Annotated[bool, typer.Option(help="Embed only the speech, or else whole recordings.")]
Float32 = Annotated[bool, typer.Option("--float32", help="Run the network in 32 bits instead of 8. Slower.")]
Workers = Annotated[int | None, typer.Option(metavar="N", min=1, max=256, help="Cores to use.  [default: all]")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use a Dask scheduler's workers, which must see the same files."),
]
Root = Annotated[Path | None, typer.Option(metavar="FOLDER", help="The folder that ids and listed paths start from.")]
AllowCommands = Annotated[bool, typer.Option("--allow-commands", help="Run the shell commands in a wav.scp.")]
FALSE_ACCEPTS_HELP = "The share of impostors to accept, such as 0.01."


def print_json(result: Mapping[str, object]) -> None:
    from earmark.output import json_text

    print(json_text(result))


def report_failures(failures: Collection[Exception]) -> None:
    """End a batch: name each bad file, and exit with status 2 if there was one."""
    for error in failures:
        print(f"error: {error}", file=sys.stderr)
    if failures:
        raise typer.Exit(2)


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Yield `report(done, total)`, which draws a bar on standard error if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        task = progress.add_task(title, total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
