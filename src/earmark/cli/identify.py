"""`earmark identify`"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from earmark.cli import common
from earmark.cli.faces import FaceModel, Faces, FaceSystem, both_llrs, face_options
from earmark.cli.gallery import GalleryModel
from earmark.errors import AudioError, EarmarkError, warn

if TYPE_CHECKING:
    from earmark.audio.reading import Part
    from earmark.formats.clip import Clip
    from earmark.tasks.closed_set import Ranking
    from earmark.tasks.gallery_search import Identity

Result = TypeVar("Result")


def identify(
    gallery: Annotated[
        Path, typer.Argument(metavar="GALLERY", help="The gallery file, or the folder of a closed-set model.")
    ],
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders, CSV lists or Kaldi data directories.")
    ],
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
    """Name the speaker of each recording, or say that it is nobody known.

    A closed-set model always names one of its speakers, with a probability.
    A bad file is named and left out, and the exit status is then 2.
    """
    from earmark.api import Gallery
    from earmark.audio.reading import Part
    from earmark.model.folder import MANIFEST
    from earmark.tasks.multi_speaker import identify_among, voices_in
    from earmark.tasks.score import require_calibration
    from earmark.tasks.verify import FALSE_ACCEPTS, score_name

    part, engine = Part(channel, start, end), face_options(faces, face_model, face_system)
    if (gallery / MANIFEST).is_file() or gallery.name == MANIFEST:
        from earmark.tasks.closed_set import CAUTION, Identifier

        identifier = Identifier(gallery, workers=workers)
        given = {"--false-accepts": false_accepts is not None, "--multi-speaker": multi_speaker, "--model": model}
        given["--faces"] = faces
        if refused := [option for option, value in given.items() if value]:
            raise EarmarkError(f"{gallery}: is a closed-set model, and {refused[0]} needs a gallery. Leave it out.")
        print(f"note: {CAUTION} To tell strangers apart, use a gallery.", file=sys.stderr)
        batch = _Batch(inputs, part, root, allow_commands)
        with common.progress_bar("Identifying") as progress:
            rankings = list(identifier.identify_clips(batch.clips, runners_up=runners_up, vad=vad, progress=progress))
        batch.show(rankings, json, lambda each: each.as_json(), lambda each: _ranked(each, len(identifier.speakers)))
        common.report_failures(batch.failures)
        return

    known = Gallery(gallery, model, workers=workers, float32=float32)
    false_accepts = FALSE_ACCEPTS if false_accepts is None else false_accepts
    if not known.search().names and not (faces and len(known)):
        warn(f"{gallery}: holds {'no voice' if len(known) else 'nobody'}. Add people with `earmark enroll`.")
    batch = _Batch(inputs, part, root, allow_commands, photos=faces)
    options: dict[str, Any] = {"false_accepts": false_accepts, "runners_up": runners_up, "vad": vad}
    if faces:
        people = known.with_faces(**engine)
        with common.progress_bar("Identifying") as progress:
            seen = list(people.identify_clips(batch.clips, multi_speaker=multi_speaker, progress=progress, **options))
        batch.show(seen, json, lambda each: each.as_json(), lambda each: f"{_in_words(each, 'llr')}; {both_llrs(each)}")
        common.report_failures(batch.failures)
        return
    with common.progress_bar("Identifying") as progress:
        if multi_speaker:
            results = [
                each
                if isinstance(each, AudioError)
                else identify_among(known.search(), each, false_accepts, runners_up)
                for each in voices_in(known.model.embedders, batch.clips, progress)
            ]
        else:
            results = list(known.identify_clips(batch.clips, progress=progress, **options))
    scale = score_name(known.model.data)
    batch.show(results, json, lambda each: each.as_json(scale), lambda each: _in_words(each, scale))
    try:
        require_calibration(known.model.data)
    except EarmarkError as error:
        batch.failures.append(error)
    common.report_failures(batch.failures)


class _Batch:
    """The clips of the inputs, and what has gone wrong so far."""

    def __init__(
        self, inputs: Sequence[str], part: "Part", root: Path | None, allow_commands: bool, photos: bool = False
    ) -> None:
        from earmark.api import within
        from earmark.formats.inputs import find_clips

        self.clips: list[Clip] = []
        self.failures: list[EarmarkError] = []
        self._files: list[str] = []  # As the user gave them.
        self._part = part
        for given in inputs:
            try:
                for clip in find_clips(given, root=root, allow_commands=allow_commands, photos=photos):
                    self.clips.append(within(clip, part))
                    self._files.append(given if clip.audio == Path(given) else str(clip.audio))
            except EarmarkError as error:
                self.failures.append(error)

    def show(
        self,
        results: Sequence[Result | AudioError],
        json: bool,
        as_json: Callable[[Result], dict[str, object]],
        in_words: Callable[[Result], str],
    ) -> None:
        """Print each result after its clip's name. The errors join `failures`."""
        from earmark.audio.reading import describe

        for clip, file, result in zip(self.clips, self._files, results, strict=True):
            if isinstance(result, AudioError):
                self.failures.append(result)
            elif json:
                # A path that is not valid text cannot be printed as it is.
                shown = file if file.encode(errors="replace").decode() == file else describe(file)
                common.print_json({"file": shown, "id": describe(clip.id)} | as_json(result))
            else:
                print(f"{describe(file if clip.part == self._part else clip.id)}: {in_words(result)}")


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
