"""`earmark identify`"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from earmark.cli import common
from earmark.cli.faces import FaceModel, Faces, FaceSystem, both_llrs, face_options
from earmark.cli.gallery import GalleryModel
from earmark.cli.printing import progress_bar, show_either, tell
from earmark.errors import EarmarkError, warn

if TYPE_CHECKING:
    from earmark.api.gallery import Gallery
    from earmark.tasks.closed_set import Ranking
    from earmark.tasks.gallery_search import Identity


def identify(
    gallery: Annotated[
        Path, typer.Argument(metavar="GALLERY", help="The gallery file, or the folder of a closed-set model.")
    ],
    inputs: common.Inputs,
    false_accepts: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="The share of strangers who may get any name.  [default: 0.01]"),
    ] = None,
    runners_up: Annotated[int, typer.Option(metavar="N", min=0, help="How many other people to show.")] = 3,
    multi_speaker: Annotated[
        bool, typer.Option("--multi-speaker", help="A recording may hold several people: name the likeliest.")
    ] = False,
    faces: Faces = False,
    face_model: FaceModel = None,
    face_system: FaceSystem = None,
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
    """Name the speaker of each recording, if it is somebody known.

    A closed-set model always names one of its speakers, with a probability.
    A bad file is named and left out, and the exit status is then 2.
    """
    from earmark.audio.reading import Part, describe
    from earmark.cli.batch import Batch
    from earmark.formats.paths import exists
    from earmark.model.folder import MANIFEST, folder_of

    part, engine = Part(channel, start, end), face_options(faces, face_model, face_system)
    options: dict[str, Any] = {"runners_up": runners_up, "vad": vad}
    if exists(folder_of(gallery) / MANIFEST):
        given = {"--false-accepts": false_accepts is not None, "--multi-speaker": multi_speaker, "--model": model}
        asked = _closed_set(gallery, workers, [name for name, value in (given | {"--faces": faces}).items() if value])
    else:
        from earmark.api.gallery import Gallery

        options |= {"multi_speaker": multi_speaker} | (
            {} if false_accepts is None else {"false_accepts": false_accepts}
        )
        asked = _people(Gallery(gallery, model, workers=workers, float32=float32), engine if faces else None)
    batch = Batch(inputs, part, root, allow_commands, photos=faces)
    with progress_bar("Identifying") as progress:
        for place, result in batch.good(asked.identify(batch.clips, progress=progress, **options)):
            clip, file = batch.clips[place], batch.files[place]
            # A path that is not valid text cannot be printed as it is.
            names = {"file": file if file.encode(errors="replace").decode() == file else describe(file)}
            words = f"{describe(file if clip.part == part else clip.id)}: {asked.in_words(result)}"
            show_either(json, names | {"id": describe(clip.id)} | asked.as_json(result), words)
    common.report_failures([*batch.failures, *asked.failures])


class _Asked(NamedTuple):
    """What answers, and how its answers are shown."""

    identify: Callable[..., Iterable[Any]]
    as_json: Callable[[Any], dict[str, object]]
    in_words: Callable[[Any], str]
    failures: Sequence[EarmarkError] = ()


def _closed_set(path: Path, workers: int | None, refused: Sequence[str]) -> _Asked:
    from earmark.tasks.closed_set import CAUTION, Identifier, Ranking

    identifier = Identifier(path, workers=workers)
    if refused:
        raise EarmarkError(f"{path}: is a closed-set model, and {refused[0]} needs a gallery. Leave it out.")
    tell(f"note: {CAUTION} To tell strangers apart, use a gallery.")
    return _Asked(identifier.identify_clips, Ranking.as_json, partial(_ranked, speakers=len(identifier.speakers)))


def _people(known: "Gallery", faces: dict[str, Any] | None) -> _Asked:
    from earmark.tasks.gallery_search import Identity
    from earmark.tasks.score import require_calibration
    from earmark.tasks.verify import score_name

    if not known.search().names and not (faces and len(known)):
        warn(f"{known.path}: holds {'no voice' if len(known) else 'nobody'}. Add people with `earmark enroll`.")
    if faces:
        identify = known.with_faces(**faces).identify_clips
        return _Asked(identify, Identity.as_json, lambda each: f"{_in_words(each, 'llr')}; {both_llrs(each)}")
    scale, failures = score_name(known.model.data), []
    try:
        require_calibration(known.model.data)
    except EarmarkError as error:  # The people are ranked all the same.
        failures.append(error)
    as_json = partial(Identity.as_json, scale=scale)
    return _Asked(known.identify_clips, as_json, partial(_in_words, scale=scale), failures)


def _ranked(ranking: "Ranking", speakers: int) -> str:
    from earmark.audio.reading import describe

    def percent(share: float) -> str:
        return "over 99.9%" if share > 0.999 else "under 0.1%" if share < 0.001 else f"{share:.1%}"

    others = ", ".join(f"{describe(each.name)} {percent(each.probability)}" for each in ranking.runners_up)
    best = f"{describe(ranking.name)} ({percent(ranking.probability)} in a closed set of {speakers})"
    return f"{best}; next: {others}" if others else best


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
