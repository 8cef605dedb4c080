"""`earmark model`"""

from typing import Annotated, Any

import typer

from earmark.cli.common import Json, OfflineCopy
from earmark.cli.printing import show_either

model = typer.Typer(help="List, describe and download models.", no_args_is_help=True)
Name = Annotated[
    str | None,
    typer.Argument(metavar="MODEL", help="A name, a folder or a file.  [default: EARMARK_MODEL, or campplus]"),
]


@model.command("list")
def list_models(json: Json = False) -> None:
    """List the named models, and whether each is installed."""
    from earmark.model.about import about
    from earmark.model.names import NAMED, open_model

    for name in NAMED:
        facts = about(open_model(name))
        show_either(json, facts, f"{name:10}{'installed' if facts['installed'] else 'downloads':11}{facts['about']}")


@model.command()
def info(name: Name = None, json: Json = False) -> None:
    """Show a model's error rates, licence and parts."""
    from earmark.model.about import about
    from earmark.model.closed_set import about_closed_set, is_closed_set, read_closed_set
    from earmark.model.names import NAMED, open_model, user_path

    path = user_path(name) if name and name not in NAMED else None
    facts = about_closed_set(read_closed_set(path)) if path and is_closed_set(path) else about(open_model(name))
    show_either(json, facts, *(f"{key:12} {_text(value)}" for key, value in facts.items()))


@model.command()
def download(name: Name = None, output: OfflineCopy = None, json: Json = False) -> None:
    """Fetch a model now, so that later commands need no network."""
    from earmark.model.folder import write_model
    from earmark.model.names import open_model

    data = open_model(name)
    if output:
        write_model(output, data, complete=True)
    else:
        for system in data.systems:
            if system.extractor:
                system.extractor.parts()
    words = f"Wrote {data.name}. Use it with --model {output}" if output else f"{data.name} is installed."
    show_either(json, {"name": data.name, "folder": output and str(output)}, words)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
