"""`earmark embed`"""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.printing import progress_bar, show_json, tell


def embed(
    inputs: common.Inputs,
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
    from earmark.api.model import load
    from earmark.formats.embeddings import check_embeddings_name, write_embeddings
    from earmark.model.names import model_files
    from earmark.output import check_writable

    check_embeddings_name(output)
    loaded = load(model, workers=workers, float32=float32, cluster=cluster)
    read = [*map(Path, inputs), *(Path(each, "wav.scp") for each in inputs), *model_files(loaded.source)]
    for path in (
        [output] if output.suffix.lower() == ".npz" else map(output.with_suffix, (output.suffix, ".ark", ".scp"))
    ):
        check_writable(path, *read)
    shards = output.with_name(f"{output.name}.earmark-shards")
    with progress_bar("Embedding") as progress:
        embedded = loaded.embed_files(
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
                show_json({"id": name, **voiceprint.as_json()})
        elif sys.stderr.isatty():
            tell(f"Wrote {len(voiceprints):,} voiceprints to {output}.")
    common.report_failures(embedded.failures.values())
