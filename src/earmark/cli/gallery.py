"""`earmark gallery`"""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli.common import Json, print_json, report_failures

if TYPE_CHECKING:
    from earmark.tasks.gallery import Enrolled

gallery = typer.Typer(help="List, rename, forget, export and import known people.", no_args_is_help=True)
GalleryPath = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery file.")]
GalleryModel = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="MODEL", help="A name, a folder or a file.  [default: the gallery's own]"),
]


@gallery.command("list")
def list_people(
    path: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="List this person's clips instead.")] = None,
    json: Json = False,
) -> None:
    """List the people, or one person's clips."""
    from dataclasses import asdict

    from earmark.formats.gallery import SHORT_HASH, reading

    with reading(path) as tables:
        people = tables.people() if name is None else []
        entries = [] if name is None else list(tables.entries([tables.person(name)]))
    if people and not json:
        print("clips    speech  faces  name")
    for person in people:
        if json:
            print_json(asdict(person))
        else:
            print(f"{person.clips:5} {person.speech_seconds:7.1f} s  {person.faces:5}  {person.name}")
    for entry in entries:
        made = entry.voiceprint
        if json:
            print_json(entry.as_json())
        else:
            speech = "" if math.isnan(made.speech_seconds) else f"{made.speech_seconds:.1f} s"
            print(f"{made.clip_hash[:SHORT_HASH]}  {entry.modality:5} {speech:>9}  {entry.source}")


@gallery.command()
def rename(
    path: GalleryPath,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The name so far.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="The name from now on.")],
    merge: Annotated[bool, typer.Option("--merge", help="If NEW is already there, make the two one person.")] = False,
) -> None:
    """Give a person another name."""
    from earmark.api import Gallery
    from earmark.formats.gallery_names import person_name

    Gallery(path).rename(old, new, merge=merge)
    print(f"{person_name(old)} is now {person_name(new)}.")


@gallery.command()
def forget(
    path: GalleryPath,
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="The people to erase.")],
    clip: Annotated[
        str | None, typer.Option("--clip", metavar="CLIP", help="Erase only this clip, given as `list` shows it.")
    ] = None,
) -> None:
    """Erase people, leaving nothing of their voices or faces in the file."""
    from earmark.api import Gallery
    from earmark.formats.gallery_names import person_name

    Gallery(path).forget(*names, clip=clip)
    print(f"Forgot {'' if clip is None else 'one clip of '}{', '.join(map(person_name, names))}.")


@gallery.command()
def export(
    path: GalleryPath,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="OUT", help="A .jsonl file of everything, or a .csv of the people."),
    ],
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these people.")] = None,
) -> None:
    """Write people, their voiceprints and their faces' vectors as text."""
    from earmark.api import Gallery

    Gallery(path).export(output, *names or ())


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
    from earmark.api import Gallery

    report_enrolled(Gallery(path, model).import_(source, speakers=speakers), json)


@gallery.command()
def model(
    path: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="One with the same extractor.")] = None,
) -> None:
    """Show the model that a gallery remembers, or give it another."""
    from earmark.api import Gallery
    from earmark.formats.gallery import reading

    if name:
        Gallery(path, name).remember_model()
    with reading(path) as tables:
        print(tables.fact("model"))


def report_enrolled(result: "Enrolled", json: bool) -> None:
    if json:
        for person in result.as_json():
            print_json(person)
    else:
        for name in result.added + result.repeated:
            added, repeated = result.added[name], result.repeated[name]
            print(f"{name}: added {added:,} clip{'s' * (added != 1)}{f', {repeated:,} already there' * (repeated > 0)}")
    report_failures(result.failures)
