"""The commands, put together."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

import earmark
from earmark.cli.printing import show
from earmark.errors import EarmarkError

# Each is a function or a Typer group, in the module of the same name.
COMMANDS = [
    *("verify", "enroll", "identify", "gallery", "diarize", "serve", "faces", "embed", "score", "adapt", "model"),
    *("evaluate", "backend", "calibrate", "fuse", "train", "recipe"),
]
CLOSED_PIPE = 141  # What a shell shows for SIGPIPE.
HELP = """Verify, identify and diarize speakers, with calibrated scores.

\b
earmark verify a.wav b.wav
earmark enroll people.db Ann ann.wav
earmark identify people.db unknown.wav
earmark diarize meeting.mp3
"""


def run_command() -> int:
    """Returns the exit status. Only the command that is named is imported and built."""
    if "" in sys.argv[1:]:  # As a path it would mean the working folder, and everybody in it would be enrolled.
        raise EarmarkError(f"Argument {sys.argv.index('', 1)} is empty. Check that the shell's variables are set.")
    app = make_app([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)
    try:
        return app(prog_name="earmark", standalone_mode=False) or 0
    except SystemExit as stop:
        if isinstance(stop.__context__, BrokenPipeError):  # Typer gives it status 1, which would mean "different".
            return CLOSED_PIPE
        raise
    except typer.TyperException as error:
        message, context = getattr(error, "format_message", error.__str__)(), getattr(error, "ctx", None)
        if message.startswith("Usage:"):  # A group without a command answers with its help.
            print(message, file=sys.stderr)
            return 2
        cause = " ".join(message.split()).replace("Value error, ", "")
        command = context.command_path if context else "earmark"
        raise EarmarkError(f"{cause}{'.' * (cause[-1] not in '.?)')} See `{command} --help`.") from error


def make_app(names: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help=HELP,
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,  # Rich alone takes longer to import than the rest of --help.
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in names:
        command = getattr(import_module(f"earmark.cli.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app


def _version(wanted: bool) -> None:
    if wanted:
        show(f"earmark {earmark.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version and exit.")] = False,
) -> None:
    pass
