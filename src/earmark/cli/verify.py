"""`earmark verify`"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from earmark.cli.common import FALSE_ACCEPTS_HELP, Float32, Json, ModelName, Vad, print_json
from earmark.errors import EarmarkError, ModelError

TWICE = "Give it twice to set A and B apart."
Value = TypeVar("Value")


def verify(
    a: Annotated[Path, typer.Argument(metavar="A", help="A recording of one person.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The recording to compare with it.")],
    model: ModelName = None,
    false_accepts: Annotated[float, typer.Option(metavar="SHARE", help=FALSE_ACCEPTS_HELP)] = 0.01,
    channel: Annotated[list[int] | None, typer.Option(metavar="N", help=f"The channel, from 1. {TWICE}")] = None,
    start: Annotated[list[float] | None, typer.Option(metavar="SECONDS", help=f"Where to start. {TWICE}")] = None,
    end: Annotated[list[float] | None, typer.Option(metavar="SECONDS", help=f"Where to end. {TWICE}")] = None,
    vad: Vad = True,
    float32: Float32 = False,
    json: Json = False,
) -> None:
    """Say whether two recordings are of the same speaker.

    The exit status is 0 for the same speaker, 1 for different speakers and 2 for an error.
    """
    from earmark.api import load
    from earmark.report.words import in_words
    from earmark.tasks.verify import score_name

    loaded = load(model, float32=float32)
    verdict = loaded.verify(
        a,
        b,
        false_accepts=false_accepts,
        channel=_pair("--channel", channel or [None]),
        start=_pair("--start", start or [0.0]),
        end=_pair("--end", end or [None]),
        vad=vad,
    )
    if verdict.llr is None:
        name = score_name(loaded.data)
        if json:
            print_json({name: verdict.score, "speech_seconds": verdict.speech_seconds})
        else:
            print(f"{name} {verdict.score:.3f}")
        raise ModelError(
            f"{loaded.data.name}: has no calibration, so there is no decision. Fit one with `earmark calibrate`."
        )
    if json:
        print_json({key: getattr(verdict, key) for key in ("llr", "same", "threshold", "speech_seconds")})
    else:
        print(in_words(verdict))
    raise typer.Exit(0 if verdict.same else 1)


def _pair(option: str, values: Sequence[Value]) -> tuple[Value, Value]:
    if len(values) > 2:
        raise EarmarkError(
            f"{option} is given {len(values)} times. Give it once for both recordings, or once for each."
        )
    return values[0], values[-1]
