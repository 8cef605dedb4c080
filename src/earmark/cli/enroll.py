"""`earmark enroll`"""

import os
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.faces import BoxFile, BoxList, FaceModel, Faces, FaceSystem, face_options
from earmark.cli.gallery import GalleryModel, GalleryPath, report_enrolled
from earmark.cli.printing import progress_bar
from earmark.errors import EarmarkError


def enroll(
    gallery: GalleryPath,
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="The person, new or known.")] = None,
    files: Annotated[
        list[str] | None, typer.Argument(metavar="FILE", help="Recordings of that person, or folders of them.")
    ] = None,
    labelled: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="INPUT", help="Enrol a set: a folder for each person, a CSV list or a Kaldi directory."
        ),
    ] = None,
    speaker: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="Take only this speaker of one recording, as `diarize` labels it."),
    ] = None,
    rttm: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The turns for --speaker. By default they are found again.")
    ] = None,
    check_voices: Annotated[
        bool, typer.Option(help="Warn of a clip with several voices. It about doubles the time.")
    ] = True,
    faces: Faces = False,
    face_model: FaceModel = None,
    face_system: FaceSystem = None,
    box: BoxList = None,
    boxes: BoxFile = None,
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
    """Add recordings of a person to a new or existing gallery.

    With --faces, videos and photographs count too.
    A bad file is named and left out, and the exit status is then 2.
    """
    from dataclasses import replace

    from earmark.api.gallery import Gallery
    from earmark.audio.reading import Part
    from earmark.cli.batch import Batch
    from earmark.formats.gallery_names import person_name
    from earmark.tasks.diarize_enrol import voice_of_speaker

    if name is not None if labelled else not files:
        raise EarmarkError("Give either a NAME and that person's FILEs, or --from and a labelled set.")
    person, part = None if name is None else person_name(name), Part(channel, start, end)
    if person and Path(person).suffix and os.path.isfile(person):  # noqa: PTH113 (a name may be too long for `Path.is_file`)
        raise EarmarkError(f"{person}: is a file, where the NAME belongs. Put the person's name before the files.")
    engine = face_options(faces, face_model, face_system, box, boxes)
    if faces and (speaker is not None or rttm):
        raise EarmarkError("Nothing says which face goes with --speaker. Enrol the voice so, and then a photograph.")
    batch = Batch(labelled or files or (), part, root, allow_commands, photos=faces)
    clips = [replace(clip, speaker=person or clip.speaker) for clip in batch.clips]
    known = Gallery(gallery, model, workers=workers, float32=float32)
    if speaker is not None or rttm:
        common.report_failures(batch.failures)
        if speaker is None or person is None or len(clips) != 1:
            raise EarmarkError("To enrol one speaker of a recording, give a NAME, one FILE and --speaker.")
        return report_enrolled(known.enroll(person, voice_of_speaker(known.model, clips[0], speaker, rttm)), json)
    if box and (boxes or len(clips) > 1):
        raise EarmarkError("--box is for one FILE. For several, list all their boxes in --boxes.")
    with progress_bar("Enrolling") as progress:
        if faces:
            from earmark.formats.boxes import Box

            marked = boxes or {clip.id: [Box.parse(text) for text in box or ()] for clip in clips}
            result = known.with_faces(**engine).enroll_clips(clips, boxes=marked, vad=vad, progress=progress)
        else:
            result = known.enroll_clips(clips, vad=vad, progress=progress)
    if check_voices and result.added:
        with progress_bar("Checking") as progress:
            known.check_voices(clips, progress)
    result.failures += batch.failures
    report_enrolled(result, json)
