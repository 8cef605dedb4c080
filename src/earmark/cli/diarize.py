"""`earmark diarize`"""

import os
import shutil
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Annotated, Literal

import typer

from earmark.cli import common
from earmark.cli.printing import is_unicode, progress_bar, show, show_json


def diarize(
    inputs: common.Inputs,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Gets an RTTM file for each recording.")
    ] = None,
    speakers: Annotated[
        int | None, typer.Option(metavar="N", help="How many people speak. By default it is found.")
    ] = None,
    min_speakers: Annotated[int | None, typer.Option(metavar="N", help="Find at least this many.")] = None,
    max_speakers: Annotated[int | None, typer.Option(metavar="N", help="Find at most this many.")] = None,
    gallery: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Name the people that it knows, with its own model.")
    ] = None,
    false_accepts: Annotated[
        float, typer.Option(metavar="SHARE", help="The share of strangers who may get any name.")
    ] = 0.01,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write a page whose timelines play the audio.")
    ] = None,
    method: Annotated[Literal["vbx", "ahc"], typer.Option(help="VBx, or agglomerative clustering alone.")] = "vbx",
    model: common.ModelName = None,
    root: common.Root = None,
    channel: common.Channel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    allow_commands: common.AllowCommands = False,
    float32: common.Float32 = False,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    json: common.Json = False,
) -> None:
    """Find who spoke when.

    A bad file is named and left out, and the exit status is then 2.
    """
    from earmark.api.gallery import Gallery
    from earmark.api.model import load
    from earmark.audio.reading import Part, describe
    from earmark.cli.batch import Batch
    from earmark.formats.rttm import write_rttm
    from earmark.report.turns import timeline
    from earmark.tasks.diarize import Settings, diarize_clips
    from earmark.tasks.diarize_files import check_replaceable, output_names, recording_ids

    settings, part = Settings(speakers, min_speakers, max_speakers, method), Part(channel, start, end)
    page = None
    if report:
        from earmark.report.turns_page import TurnsPage

        common.check_page(report)
        page = TurnsPage()
    known = None if gallery is None else Gallery(gallery, model, workers=workers, float32=float32, cluster=cluster)
    search = None if known is None else known.search()
    loaded = load(model, workers=workers, float32=float32, cluster=cluster) if known is None else known.model
    batch = Batch(inputs, part, root, allow_commands)
    clips = list(dict.fromkeys(batch.clips))
    names = output_names(clips)
    for clip, name in zip(clips, names, strict=True) if output else ():
        check_replaceable(Path(output or "", f"{name}.rttm"), clip, search.names if search else ())
    marks, colour = " ░▒█" if is_unicode() else " .:#", sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    recordings, width = recording_ids(names), shutil.get_terminal_size().columns
    with progress_bar("Diarizing" if clips[1:] else "Diarizing seconds") as progress:
        results = diarize_clips(
            loaded,
            clips,
            settings,
            search=search,
            false_accepts=false_accepts,
            samples=page is not None,
            progress=progress,
        )
        for count, (place, result) in enumerate(batch.good(results)):
            clip, name = clips[place], names[place]
            if output:
                write_rttm(output / f"{name}.rttm", recordings[place], result.turns, clip.part.channel or 1)
            if page:
                page.add(name, result)
            # The files are the result, so a reader who has seen enough does not stop them.
            with suppress(BrokenPipeError) if output or page else nullcontext():
                if json:
                    show_json({"file": describe(str(clip.audio)), "id": describe(name), **result.as_json()})
                else:
                    show("\n" * (count > 0) + timeline(name, result, width, marks=marks, colour=colour))
    if page and report:
        page.write(report, loaded.data.name)
    common.report_failures(batch.failures)
