"""`earmark verify`"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from earmark.cli.common import FALSE_ACCEPTS_HELP, Float32, Json, ModelName, Vad, print_json
from earmark.errors import EarmarkError

TWICE = "Give it twice to set A and B apart."
Value = TypeVar("Value")


def verify(
    a: Annotated[str, typer.Argument(metavar="A", help="A recording of one person, or with --gallery a name.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The recording to compare with it.")],
    gallery: Annotated[
        Path | None, typer.Option("--gallery", metavar="GALLERY", help="Compare B with a person in this gallery.")
    ] = None,
    model: ModelName = None,
    false_accepts: Annotated[float, typer.Option(metavar="SHARE", help=FALSE_ACCEPTS_HELP)] = 0.01,
    channel: Annotated[list[int] | None, typer.Option(metavar="N", help=f"The channel, from 1. {TWICE}")] = None,
    start: Annotated[list[float] | None, typer.Option(metavar="SECONDS", help=f"Where to start. {TWICE}")] = None,
    end: Annotated[list[float] | None, typer.Option(metavar="SECONDS", help=f"Where to end. {TWICE}")] = None,
    multi_speaker: Annotated[
        bool, typer.Option("--multi-speaker", help="B may hold several people: is A among them?")
    ] = False,
    vad: Vad = True,
    float32: Float32 = False,
    json: Json = False,
) -> None:
    """Say whether two recordings are of the same speaker.

    The exit status is 0 for the same speaker, 1 for different speakers and 2 for an error.
    """
    from earmark.api import Gallery, load
    from earmark.report.words import in_words
    from earmark.tasks.score import require_calibration
    from earmark.tasks.verify import score_name

    channels, starts = _pair("--channel", channel or [None]), _pair("--start", start or [0.0])
    ends = _pair("--end", end or [None])
    if gallery is None:
        loaded = load(model, float32=float32)
        verdict = loaded.verify(
            Path(a),
            b,
            false_accepts=false_accepts,
            channel=channels,
            start=starts,
            end=ends,
            vad=vad,
            multi_speaker=multi_speaker,
        )
        data = loaded.data
    else:
        if any(first != second for first, second in (channels, starts, ends)):
            raise EarmarkError("With --gallery there is one recording. Give --channel, --start and --end only once.")
        known = Gallery(gallery, model, float32=float32)
        judge = known.verify_among if multi_speaker else partial(known.verify, vad=vad)
        verdict = judge(a, b, false_accepts=false_accepts, channel=channels[1], start=starts[1], end=ends[1])
        data = known.model.data
    if verdict.llr is None:
        name = score_name(data)
        if json:
            print_json({name: verdict.score, "speech_seconds": verdict.speech_seconds})
        else:
            print(f"{name} {verdict.score:.3f}")
    require_calibration(data)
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
