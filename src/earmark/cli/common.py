"""Options and checks that the commands share."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli.printing import tell
from earmark.errors import EarmarkError

# Not paths, which Typer would tidy, and of which one that cannot be read would stop the whole batch.
Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT", help="Files, folders, CSV lists or Kaldi data directories.")
]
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
Enrolments = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The clips of each enrolled model: `model clip clip...`.")
]
Nist = Annotated[bool, typer.Option("--nist", help="Write the scores in NIST's layout, with a header.")]
MultiSpeaker = Annotated[bool, typer.Option("--multi-speaker", help="A test may hold several people.")]
NewModel = Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="A new model folder.")]
OfflineCopy = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Write a copy for an offline machine.")
]
FALSE_ACCEPTS_HELP = "The share of impostors to accept, such as 0.01."


def report_failures(failures: Collection[Exception]) -> None:
    """End a batch: name each bad file, and exit with status 2 if there was one."""
    for error in failures:
        tell(f"error: {error}")
    if failures:
        raise typer.Exit(2)


def check_page(page: Path, *inputs: Path) -> None:
    """`--report a b`, with the page's name forgotten, must not overwrite `a`."""
    from earmark.output import check_writable

    if page.suffix.lower() not in (".html", ".htm"):
        raise EarmarkError(f"{page}: is not the name of a page. Give --report a name that ends in .html.")
    check_writable(page, *inputs)
