"""`earmark embed`"""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common


def embed(
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Files, folders, CSV lists or Kaldi data directories.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="An .npz file, or Kaldi's .ark.")],
    model: common.ModelName = None,
    root: common.Root = None,
    channel: common.Channel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    vad: common.Vad = True,
    allow_commands: common.AllowCommands = False,
    float32: common.Float32 = False,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    json: common.Json = False,
) -> None:
    """Make a voiceprint of each recording.

    A large job that is stopped resumes when it is run again.
    A bad file is named and left out, and the exit status is then 2.
    """
    from earmark.api import load
    from earmark.formats.embeddings import check_embeddings_name, write_embeddings
    from earmark.output import check_writable

    check_embeddings_name(output)
    check_writable(output, *inputs)
    check_writable(output.with_suffix(".scp") if output.suffix == ".ark" else output, *inputs)
    shards = output.with_name(f"{output.name}.earmark-shards")
    with common.progress_bar("Embedding") as progress:
        embedded = load(model, workers=workers, float32=float32, cluster=cluster).embed_files(
            inputs,
            root=root,
            channel=channel,
            start=start,
            end=end,
            vad=vad,
            allow_commands=allow_commands,
            progress=progress,
            shards=shards,
        )
    voiceprints = embedded.voiceprints
    if len(voiceprints):
        write_embeddings(output, voiceprints)
        shutil.rmtree(shards, ignore_errors=True)
        if json:
            for name, voiceprint in zip(voiceprints.ids, voiceprints, strict=True):
                common.print_json({"id": name, **voiceprint.as_json()})
        elif sys.stderr.isatty():
            print(f"Wrote {len(voiceprints):,} voiceprints to {output}.", file=sys.stderr)
    common.report_failures(embedded.failures.values())
