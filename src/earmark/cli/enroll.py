"""`earmark enroll`"""

from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.gallery import GalleryModel, GalleryPath, report_enrolled
from earmark.errors import EarmarkError


def enroll(
    gallery: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The person, new or known.")] = None,
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="[FILE]...", help="Recordings of that person, or folders of them.")
    ] = None,
    labelled: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", metavar="INPUT", help="Enrol a set: a folder for each person, a CSV list or a Kaldi directory."
        ),
    ] = None,
    model: GalleryModel = None,
    root: common.Root = None,
    channel: common.Channel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    vad: common.Vad = True,
    allow_commands: common.AllowCommands = False,
    float32: common.Float32 = False,
    workers: common.Workers = None,
    json: common.Json = False,
) -> None:
    """Add recordings of a person to a gallery, which is made if need be.

    A bad file is named and left out, and the exit status is then 2.
    """
    from dataclasses import replace

    from earmark.api import Gallery, within
    from earmark.audio.reading import Part
    from earmark.formats.gallery_names import person_name
    from earmark.formats.inputs import find_clips

    if name is not None if labelled else not files:
        raise EarmarkError("Give either a NAME and that person's FILEs, or --from and a labelled set.")
    person, part = None if name is None else person_name(name), Part(channel, start, end)
    if person and Path(person).suffix and Path(person).is_file():
        raise EarmarkError(f"{person}: is a file, where the NAME belongs. Put the person's name before the files.")
    clips, unread = [], []
    for given in labelled or files or ():
        try:
            found = find_clips(given, root=root, allow_commands=allow_commands)
            clips += [within(replace(clip, speaker=person or clip.speaker), part) for clip in found]
        except EarmarkError as error:
            unread.append(error)
    with common.progress_bar("Enrolling") as progress:
        result = Gallery(gallery, model, workers=workers, float32=float32).enroll_clips(
            clips, vad=vad, progress=progress
        )
    result.failures += unread
    report_enrolled(result, json)
