"""The `earmark` command."""

import os
import sys
import warnings
from importlib import import_module

import typer

from earmark.errors import EarmarkError, EarmarkWarning

# Each is a function or a Typer group, in the module of the same name.
COMMANDS: list[str] = [
    "verify",
    "enroll",
    "identify",
    "gallery",
    "diarize",
    "serve",
    "faces",
    "embed",
    "score",
    "adapt",
    "model",
    "evaluate",
    "backend",
    "calibrate",
    "fuse",
    "train",
    "recipe",
]

app = typer.Typer(
    help="Verify speakers from recordings, with calibrated scores.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich alone takes longer to import than the rest of --help.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in COMMANDS:
    command = getattr(import_module(f"earmark.cli.{name}"), name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


@app.callback()
def earmark() -> None:
    pass


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.simplefilter("always", EarmarkWarning)
    warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
    try:
        app()
    except EarmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except Exception as error:  # Python would exit with 1, which `verify` uses for "different".
        if os.environ.get("EARMARK_DEBUG"):
            raise
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        print(f"error: unexpected {cause}. Set EARMARK_DEBUG=1 to see where, and please report it.", file=sys.stderr)
        sys.exit(2)


def run() -> None:
    """The installed command. All output is closed by the end of `main`, and taking graphs apart costs 0.3 s more."""
    try:
        main()
    except SystemExit as stop:
        if "openvino" not in sys.modules or "torch" in sys.modules or not isinstance(stop.code, int):
            raise
        sys.stdout.flush()
        os._exit(stop.code)
