"""`earmark verify`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

import earmark
from earmark.cli.common import FALSE_ACCEPTS_HELP, Float32, Json, ModelName, Vad, Workers
from earmark.cli.faces import BoxList, FaceModel, Faces, FaceSystem, both_llrs, face_options
from earmark.cli.printing import show_either
from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.tasks.audio_visual import AvVerdict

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
    faces: Faces = False,
    face_model: FaceModel = None,
    face_system: FaceSystem = None,
    box: BoxList = None,
    vad: Vad = True,
    float32: Float32 = False,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Say whether two recordings are of the same speaker.

    The exit status is 0 for the same speaker, 1 for different speakers and 2 for an error.
    """
    from earmark.report.words import in_words
    from earmark.tasks.score import require_calibration
    from earmark.tasks.verify import score_name

    channels, starts = _pair("--channel", channel or [None]), _pair("--start", start or [0.0])
    ends = _pair("--end", end or [None])
    engine = face_options(faces, face_model, face_system, box)
    if gallery is not None and any(first != second for first, second in (channels, starts, ends)):
        raise EarmarkError("With --gallery there is one recording. Give --channel, --start and --end only once.")
    if gallery is not None and box:
        raise EarmarkError("With --gallery the face is already enrolled. Leave out --box.")
    both: dict[str, Any] = {"false_accepts": false_accepts, "channel": channels, "start": starts, "end": ends}
    one: dict[str, Any] = {"false_accepts": false_accepts, "channel": channels[1], "start": starts[1], "end": ends[1]}
    known = None if gallery is None else earmark.Gallery(gallery, model, workers=workers, float32=float32)
    loaded = earmark.load(model, workers=workers, float32=float32) if known is None else known.model
    if faces:
        from earmark.formats.boxes import Box

        if known is None:
            judge, boxes = loaded.with_faces(**engine), [Box.parse(text) for text in box or ()]
            seen = judge.verify(Path(a), b, boxes=boxes, vad=vad, multi_speaker=multi_speaker, **both)
        else:
            people = known.with_faces(**engine)
            judge, seen = people.judge, people.verify(a, b, vad=vad, multi_speaker=multi_speaker, **one)
        show_either(json, seen.as_json(), _with_faces_in_words(seen))
        if seen.llr is None:
            judge.require_calibration()
        raise typer.Exit(0 if seen.same else 1)
    if known is None:
        verdict = loaded.verify(Path(a), b, vad=vad, multi_speaker=multi_speaker, **both)
    else:
        verdict = known.verify(a, b, vad=vad, multi_speaker=multi_speaker, **one)
    if verdict.llr is None:
        name = score_name(loaded.data)
        show_either(
            json, {name: verdict.score, "speech_seconds": verdict.speech_seconds}, f"{name} {verdict.score:.3f}"
        )
    require_calibration(loaded.data)
    show_either(json, verdict.as_json(), in_words(verdict))
    raise typer.Exit(0 if verdict.same else 1)


def _with_faces_in_words(verdict: "AvVerdict") -> str:
    if verdict.llr is None:
        return f"face cosine {verdict.face_cosine:.3f}"
    decision = "same person" if verdict.same else "different people"
    return f"{decision}: LLR {verdict.llr:.1f}, threshold {verdict.threshold:.1f}\n{both_llrs(verdict)}"


def _pair(option: str, values: Sequence[Value]) -> tuple[Value, Value]:
    if len(values) > 2:
        raise EarmarkError(
            f"{option} is given {len(values)} times. Give it once for both recordings, or once for each."
        )
    return values[0], values[-1]
