"""`earmark identify`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from earmark.cli import common
from earmark.cli.gallery import GalleryModel, GalleryPath
from earmark.errors import AudioError, EarmarkError, warn

if TYPE_CHECKING:
    from earmark.tasks.gallery_search import Identity


def identify(
    gallery: GalleryPath,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders, CSV lists or Kaldi data directories.")
    ],
    false_accepts: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of strangers who may get any name.")
    ] = 0.01,
    runners_up: Annotated[int, typer.Option(metavar="N", min=0, help="How many other people to show.")] = 3,
    multi_speaker: Annotated[
        bool, typer.Option("--multi-speaker", help="A recording may hold several people: name the likeliest.")
    ] = False,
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
    """Name the speaker of each recording, or say that it is nobody known.

    A bad file is named and left out, and the exit status is then 2.
    """
    from earmark.api import Gallery, within
    from earmark.audio.reading import Part, describe
    from earmark.formats.inputs import find_clips
    from earmark.tasks.multi_speaker import identify_among, voices_in
    from earmark.tasks.score import require_calibration
    from earmark.tasks.verify import score_name

    known, part = Gallery(gallery, model, workers=workers, float32=float32), Part(channel, start, end)
    if not known.search().names:
        warn(f"{gallery}: holds nobody. Add people with `earmark enroll`.")
    clips, labels, failures = [], [], []
    for given in inputs:
        try:
            for clip in find_clips(given, root=root, allow_commands=allow_commands):
                clips.append(within(clip, part))
                labels.append(given if clip.audio == Path(given) else str(clip.audio))
        except EarmarkError as error:
            failures.append(error)
    with common.progress_bar("Identifying") as progress:
        if multi_speaker:
            results = [
                each
                if isinstance(each, AudioError)
                else identify_among(known.search(), each, false_accepts, runners_up)
                for each in voices_in(known.model.embedders, clips, progress)
            ]
        else:
            results = list(
                known.identify_clips(
                    clips, false_accepts=false_accepts, runners_up=runners_up, vad=vad, progress=progress
                )
            )
    scale = score_name(known.model.data)
    for clip, file, result in zip(clips, labels, results, strict=True):
        if isinstance(result, EarmarkError):
            failures.append(result)
        elif json:
            # A path that is not valid text cannot be printed as it is.
            shown = file if file.encode(errors="replace").decode() == file else describe(file)
            common.print_json({"file": shown, "id": describe(clip.id), **result.as_json(scale)})
        else:
            print(f"{describe(file if clip.part == part else clip.id)}: {_in_words(result, scale)}")
    try:
        require_calibration(known.model.data)
    except EarmarkError as error:
        failures.append(error)
    common.report_failures(failures)


def _in_words(identity: "Identity", scale: str) -> str:
    others = ", ".join(
        f"{each.name} {each.score:.3f}" if each.llr is None else f"{each.name} {each.llr:.1f}"
        for each in identity.runners_up
    )
    if scale != "llr":
        return f"no decision; closest by {scale}: {others}"
    figures = "" if identity.llr is None else f" (LLR {identity.llr:.1f}, threshold {identity.threshold:.1f})"
    rest = f"; {'next' if identity else 'closest'}: {others}" if others else ""
    return f"{identity.name or 'nobody known'}{figures}{rest}"
