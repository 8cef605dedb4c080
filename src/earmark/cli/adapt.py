"""`earmark adapt`"""

from typing import Annotated

import typer

from earmark.cli import common
from earmark.cli.printing import progress_bar, show_either


def adapt(
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT", help="Recordings like those that the model will meet.")
    ],
    output: common.NewModel,
    model: common.ModelName = None,
    labels: Annotated[bool, typer.Option(help="Take speakers from <speaker>/<session>/clip, or from a list.")] = True,
    root: common.Root = None,
    channel: common.Channel = None,
    allow_commands: common.AllowCommands = False,
    workers: common.Workers = None,
    json: common.Json = False,
) -> None:
    """Fit a model to your own audio, with or without speaker labels.

    It needs 30 clips of 8 speakers or more. Stored voiceprints and galleries work with the new model as they are.
    """
    from earmark.api.model import load
    from earmark.model.folder import check_model_path, write_model

    check_model_path(output)
    with progress_bar("Embedding") as progress:
        _, done = load(model, workers=workers).adapt(
            inputs, labels=labels, root=root, channel=channel, allow_commands=allow_commands, progress=progress
        )
    write_model(output, done.model)
    chosen = {key: getattr(done, key) for key in ("labelled", "speakers", "damping", "whitening")}
    figures = {
        f"{key}_{when}": value
        for key, pair in done.expected.items()
        for when, value in zip(("before", "after"), pair, strict=True)
    }
    show_either(json, chosen | figures, str(done))
    common.report_failures(done.failures.values())
