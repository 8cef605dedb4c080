"""`earmark faces`, and the options of other commands that add faces."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from earmark.cli import common
from earmark.cli.printing import progress_bar, show, show_either, show_json
from earmark.errors import EarmarkError

if TYPE_CHECKING:
    from earmark.tasks.audio_visual import AvVerdict
    from earmark.tasks.gallery_faces import AvIdentity


class System(StrEnum):
    sample = "sample"
    track = "track"


faces = typer.Typer(help="Find faces, and download and calibrate face models.", no_args_is_help=True)
Faces = Annotated[bool, typer.Option("--faces", help="Use the faces in videos and photographs too.")]
FaceModel = Annotated[
    str | None,
    typer.Option(metavar="FOLDER", help="dlib's weights, or two ONNX files.  [default: EARMARK_FACE_MODEL, or dlib]"),
]
FaceSystem = Annotated[
    System | None,
    typer.Option(help="Look at one frame a second, or track and cluster faces at five.  [default: sample]"),
]
BoxList = Annotated[
    list[str] | None,
    typer.Option(metavar="SECONDS:LEFT,TOP,RIGHT,BOTTOM", help="Where the face to enrol is. May be repeated."),
]
BoxFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The faces to enrol: `clip seconds left top right bottom`.")
]


def face_options(wanted: bool, model: str | None, system: System | None, *boxes: object) -> dict[str, Any]:
    """The arguments of `with_faces`. An option for faces must not be dropped in silence."""
    if not wanted and (model or system or any(boxes)):
        raise EarmarkError("A face model, a face system or a box is given, but faces are not used. Add --faces.")
    return {"face_model": model} | ({"system": system.value} if system else {})


def both_llrs(result: "AvVerdict | AvIdentity") -> str:
    """The voice's and the face's LLR, and why either is absent."""
    llrs = {"voice": result.voice_llr, "face": result.face_llr}
    words = ", ".join(f"no {kind} LLR" if llr is None else f"{kind} LLR {llr:.1f}" for kind, llr in llrs.items())
    return f"{words} ({'; '.join(result.missing)})" if result.missing else words


@faces.command()
def find(
    video: Annotated[Path, typer.Argument(metavar="FILE", help="A video or a photograph.")],
    face_model: FaceModel = None,
    start: common.Start = 0.0,
    end: common.End = None,
    workers: common.Workers = None,
    json: common.Json = False,
) -> None:
    """List the people who are seen, the most prominent first, each with a --box that enrols them."""
    from earmark.audio.reading import describe
    from earmark.model.faces import open_face_model
    from earmark.tasks.clips import clip_of
    from earmark.tasks.faces import Watcher, box_of

    watcher = Watcher(open_face_model(face_model), "track", workers)
    people = watcher.people(clip_of(video, None, start, end))
    if not json:
        show("   from       to  tracks  frames  box" if people else f"{describe(video)}: has no face")
    for person in people:
        if json:
            span = {"start": round(person.first, 3), "end": round(person.last, 3)}
            show_json(span | {"tracks": person.pieces, "frames": person.hits, "box": str(box_of(person))})
        else:
            show(f"{person.first:7.1f}  {person.last:7.1f}  {person.pieces:6}  {person.hits:6}  {box_of(person)}")


@faces.command()
def calibrate(
    trials: Annotated[Path, typer.Argument(metavar="TRIALS", help="Lines `enrol test target|nontarget`.")],
    output: common.NewModel,
    model: common.ModelName = None,
    face_model: FaceModel = None,
    face_system: FaceSystem = None,
    root: common.Root = None,
    enrolments: common.Enrolments = None,
    boxes: BoxFile = None,
    multi_speaker: common.MultiSpeaker = False,
    workers: common.Workers = None,
    json: common.Json = False,
) -> None:
    """Fit the face LLR, and its fusion with the voice, to your own videos or photographs."""
    from earmark.api.model import load
    from earmark.model.folder import check_model_path, write_model

    check_model_path(output)
    judge = load(model, workers=workers).with_faces(**face_options(True, face_model, face_system))
    with progress_bar("Embedding") as progress:
        fitted = judge.calibrate(
            trials, root=root, enrolments=enrolments, boxes=boxes, multi_speaker=multi_speaker, progress=progress
        )
    write_model(output, fitted)
    use = f"--faces --face-system {judge.watcher.system} --model {output}"
    show_either(json, {"model": str(output)}, f"Wrote {output}. Use it with {use}")


@faces.command()
def download(output: common.OfflineCopy = None, json: common.Json = False) -> None:
    """Fetch dlib's weights now, so that later commands need no network."""
    import shutil

    from earmark.model.faces import DLIB_FILES
    from earmark.model.folder import check_model_path
    from earmark.output import whole

    if output:
        check_model_path(output)
    paths = [weights.path(None) for weights in DLIB_FILES]
    if output:
        with whole(output) as draft:
            draft.mkdir()
            for path in paths:
                shutil.copy(path, draft)
    words = f"Wrote dlib's weights. Use them with --face-model {output}" if output else "dlib's weights are installed."
    show_either(json, {"folder": str(output or paths[0].parent)}, words)
