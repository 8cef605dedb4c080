"""`earmark gallery`"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli.common import Json, report_failures
from earmark.cli.printing import show, show_either, show_json

if TYPE_CHECKING:
    from earmark.tasks.gallery_enrol import Enrolled

gallery = typer.Typer(help="List, rename, forget, export and import known people.", no_args_is_help=True)
GalleryPath = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery file.")]
GalleryModel = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="MODEL", help="A name, a folder or a file.  [default: the gallery's own]"),
]


@gallery.command("list")
def list_people(
    path: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="List this person's clips instead.")] = None,
    json: Json = False,
) -> None:
    """List the people, or one person's clips."""
    from dataclasses import asdict

    from earmark.formats.gallery import reading
    from earmark.formats.gallery_records import SHORT_HASH

    with reading(path) as tables:
        people = tables.people() if name is None else []
        entries = [] if name is None else list(tables.entries([tables.person(name)]))
    if people and not json:
        show("clips    speech  faces  name")
    for person in people:
        row = f"{person.clips:5} {person.speech_seconds:7.1f} s  {person.faces:5}  {person.name}"
        show_either(json, asdict(person), row)
    for entry in entries:
        made = entry.voiceprint
        speech = "" if math.isnan(made.speech_seconds) else f"{made.speech_seconds:.1f} s"
        row = f"{made.clip_hash[:SHORT_HASH]}  {entry.modality:5} {speech:>9}  {entry.source}"
        show_either(json, entry.as_json(), row)


@gallery.command()
def rename(
    path: GalleryPath,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name so far.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name from now on.")],
    merge: Annotated[bool, typer.Option("--merge", help="If NEW is already there, make the two one person.")] = False,
    json: Json = False,
) -> None:
    """Give a person another name."""
    from earmark.api.gallery import Gallery
    from earmark.formats.gallery_names import person_name

    Gallery(path).rename(old, new, merge=merge)
    old, new = person_name(old), person_name(new)
    show_either(json, {"name": new, "was": old}, f"{old} is now {new}.")


@gallery.command()
def forget(
    path: GalleryPath,
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="The people to erase.")],
    clip: Annotated[
        str | None, typer.Option("--clip", metavar="CLIP", help="Erase only this clip, given as `list` shows it.")
    ] = None,
    json: Json = False,
) -> None:
    """Erase people. Nothing of their voices or faces stays in the file."""
    from earmark.api.gallery import Gallery
    from earmark.formats.gallery_names import person_name

    Gallery(path).forget(*names, clip=clip)
    for name in map(person_name, names):
        show_either(json, {"name": name, "clip": clip}, f"Forgot {'' if clip is None else 'one clip of '}{name}.")


@gallery.command()
def export(
    path: GalleryPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="A .jsonl file of everything, or a .csv of the people."),
    ],
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="Only these people.")] = None,
    json: Json = False,
) -> None:
    """Write people, their voiceprints and their faces' vectors as text."""
    from earmark.api.gallery import Gallery

    Gallery(path).export(output, *names or ())
    if json:
        show_json({"output": str(output)})


@gallery.command("import")
def import_people(
    path: GalleryPath,
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A .jsonl export, a gallery or an embedding file.")],
    speakers: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Who speaks in each embedding.  [default: the id's folder]")
    ] = None,
    model: GalleryModel = None,
    json: Json = False,
) -> None:
    """Add people without their recordings. People of one name become one."""
    from earmark.api.gallery import Gallery

    report_enrolled(Gallery(path, model).import_(source, speakers=speakers), json)


@gallery.command()
def model(
    path: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="MODEL", help="One with the same extractor.")] = None,
    json: Json = False,
) -> None:
    """Show the model that a gallery remembers, or give it another."""
    from earmark.api.gallery import Gallery
    from earmark.formats.gallery import reading

    if name is not None:
        Gallery(path, name).remember_model()
    with reading(path) as tables:
        remembered = tables.fact("model")
    show_either(json, {"model": remembered}, remembered)


def report_enrolled(result: "Enrolled", json: bool) -> None:
    for person in result.as_json():
        added, repeated = result.added[name := str(person["name"])], result.repeated[name]
        rest = f", {repeated:,} already there" if repeated else ""
        show_either(json, person, f"{name}: added {added:,} clip{'s' * (added != 1)}{rest}")
    report_failures(result.failures)
