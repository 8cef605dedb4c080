"""`earmark diarize`"""

import os
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from earmark.cli import common
from earmark.errors import EarmarkError


def diarize(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files, folders, CSV lists or Kaldi data directories.")
    ],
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
    from earmark.api import Gallery, load, within
    from earmark.audio.reading import Part, describe
    from earmark.formats.inputs import find_clips
    from earmark.formats.rttm import write_rttm
    from earmark.output import check_writable
    from earmark.report.turns import timeline
    from earmark.tasks.diarize import Settings, diarize_clips
    from earmark.tasks.diarize_files import check_replaceable, output_names, recording_ids

    settings, part = Settings(speakers, min_speakers, max_speakers, method), Part(channel, start, end)
    page = None
    if report:
        from earmark.report.turns_page import TurnsPage

        # `--report a.wav b.wav`, with the page's name forgotten, must not overwrite a recording.
        if report.suffix.lower() not in (".html", ".htm"):
            raise EarmarkError(f"{report}: is not the name of a page. Give --report a name that ends in .html.")
        check_writable(report)
        page = TurnsPage()
    known = None if gallery is None else Gallery(gallery, model, workers=workers, float32=float32, cluster=cluster)
    search = None if known is None else known.search()
    loaded = load(model, workers=workers, float32=float32, cluster=cluster) if known is None else known.model
    clips, failures = [], []
    for given in inputs:
        try:
            clips += [within(clip, part) for clip in find_clips(given, root=root, allow_commands=allow_commands)]
        except EarmarkError as error:
            failures.append(error)
    clips = list(dict.fromkeys(clips))
    names = output_names(clips)
    for clip, name in zip(clips, names, strict=True) if output else ():
        check_replaceable(Path(output or "", f"{name}.rttm"), clip, search.names if search else ())
    shown = []
    with common.progress_bar("Diarizing" if clips[1:] else "Diarizing seconds") as progress:
        results = diarize_clips(
            loaded,
            clips,
            settings,
            search=search,
            false_accepts=false_accepts,
            samples=page is not None,
            progress=lambda done, total: progress(done, total or None),  # type: ignore[arg-type]
        )
        for clip, name, recording, result in zip(clips, names, recording_ids(names), results, strict=True):
            if isinstance(result, EarmarkError):
                failures.append(result)
                continue
            if output:
                write_rttm(output / f"{name}.rttm", recording, result.turns, clip.part.channel or 1)
            if page:
                page.add(name, result)
            if json:
                common.print_json({"file": describe(str(clip.audio)), "id": describe(name), **result.as_json()})
            else:
                marks = " ░▒█" if "utf" in (sys.stdout.encoding or "").lower() else " .:#"
                colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
                shown.append(timeline(name, result, shutil.get_terminal_size().columns, marks=marks, colour=colour))
    if shown:
        print("\n\n".join(shown))
    if page and report:
        page.write(report, loaded.data.name)
    common.report_failures(failures)
