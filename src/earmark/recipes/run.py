"""One run of a recipe: its options, its kept stages and its output folder."""

import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from earmark.errors import AudioError, EarmarkError, NoSpeechError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.formats.text import PathLike
from earmark.output import whole
from earmark.recipes.data import Data
from earmark.report.training import write_training_report
from earmark.tasks.embed import Embedded, Embedder
from earmark.tasks.fingerprints import clips_fingerprint, fingerprint
from earmark.training.job import Job, Outcome, Progress, silently

MARK, DRAFT = ".earmark-recipe", ".earmark-draft"
FAILURES = "failures.json"
LOADED = 4


@dataclass(frozen=True, eq=False)
class Run:
    data: Data
    scale: str
    output: Path  # Empty at first. What a recipe writes here reaches the user's folder if it finishes.
    work: Path  # The kept stages. Recipes may share it.
    model: PathLike | None = None  # To compare with. None is the default model.
    face_model: PathLike | None = None
    device: str = "auto"
    workers: int | None = None
    cluster: str | None = None
    progress: Progress = silently
    failures: list[str] = field(default_factory=list)  # One message for each file that could not be used.
    _embedders: dict[str, Embedder] = field(default_factory=dict)

    def keep(self, kind: str, key: object, make: Callable[[Path], object]) -> Path:
        """A stage's folder, which `make` fills unless it has done so for this `key` before. See `fingerprint`.

        The key holds all that the stage depends on. For an earlier stage, that is the name of its folder.
        """
        folder = self.work / f"{kind}-{fingerprint(key)}"
        if not folder.exists():
            try:
                with whole(folder) as draft:
                    draft.mkdir()
                    make(draft)
            except EarmarkError:
                if not folder.exists():  # Or else another run has made it meanwhile.
                    raise
        if (folder / FAILURES).exists():
            self.failures.extend(json.loads((folder / FAILURES).read_text()))
        return folder

    def note_failures(self, folder: Path, messages: Sequence[str]) -> None:
        """Keep a stage's bad files in its folder, so that every run that uses it names them."""
        (folder / FAILURES).write_text(json.dumps(messages))

    def titled(self, title: str) -> Callable[[int, int], None]:
        return partial(self.progress, title)

    def embedder(self, spec: ExtractorSpec) -> Embedder:
        """The last few stay loaded."""
        own = self._embedders.pop(spec.id, None) or Embedder(spec, workers=self.workers, cluster=self.cluster)
        self._embedders[spec.id] = own
        if len(self._embedders) > LOADED:
            del self._embedders[next(iter(self._embedders))]
        return own

    def embed(self, spec: ExtractorSpec, clips: Sequence[Clip], title: str, *, spare: bool = False) -> Embedded:
        """Each clip is embedded once by an extractor, whichever recipe asks. A `spare` clip may lack speech."""
        (shards := self.work / f"voiceprints-{spec.id}").mkdir(parents=True, exist_ok=True)
        embedded = self.embedder(spec).embed_clips(clips, progress=self.titled(title), shards=shards)
        failed = ((clip, embedded.failures[clip.id]) for clip in clips if clip.id in embedded.failures)
        self.failures.extend(str(error) for clip, error in failed if self.is_fault(clip, error, spare))
        return embedded

    def is_fault(self, clip: Clip, error: AudioError, spare: bool = False) -> bool:
        """A file is not bad for lacking speech in a simulated copy, or in one part of it."""
        derived = bool(clip.part.end) or Path(str(clip.audio)).is_relative_to(self.work)
        return not (isinstance(error, NoSpeechError) and (spare or derived))

    def train(
        self,
        name: str,
        trainer: Callable[[Job, Any], Outcome | None],
        settings: object,
        clips: Sequence[Clip],
        *,
        validation: Sequence[Clip] | None = None,
        target: Sequence[Clip] = (),
        start: Path | None = None,
        scored: bool = True,
    ) -> Path:
        """Train as `earmark train` does, as a stage that resumes from its checkpoints. Returns the model's folder."""

        def progress(title: str, done: int, total: int) -> None:
            self.progress(f"{name}: {title}", done, total)

        def make(folder: Path) -> None:
            job = Job(
                clips, folder / "model", self.work / "training", validation, target, str(start) if start else None
            )
            outcome = trainer(
                replace(job, device=self.device, cluster=self.cluster, progress=progress, scored=scored), settings
            )
            assert outcome is not None
            write_training_report(folder / "report.html", name, outcome, settings)
            self.note_failures(folder, outcome.failures)

        sets = [clips_fingerprint(each) for each in (clips, validation or (), target)]
        folder = self.keep("trained", (settings, sets, start and start.parent.name, scored), make)
        (self.output / "training").mkdir(exist_ok=True)
        shutil.copy(folder / "report.html", self.output / "training" / f"{name}.html")
        return folder / "model"


@contextmanager
def drafting(output: Path, what: str, work: Path) -> Iterator[Path]:
    """Yield a folder whose contents move to `output` on success. They replace only those of `what`, the same run."""
    mark, draft = output / MARK, output.absolute() / DRAFT
    if mark.is_file() and (earlier := mark.read_text()) != what:
        raise EarmarkError(f"{output}: holds the run '{earlier}', which would be lost. Name another folder.")
    others = output.is_file() or any(not work.is_relative_to(each.resolve()) for each in output.glob("[!.]*"))
    if others and not mark.is_file():
        raise EarmarkError(f"{output}: holds files that no recipe wrote. Name a new folder.")
    with whole(mark) as file:
        file.write_text(what)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        yield draft
        for made in [*(each for each in draft.iterdir() if each.is_file()), *draft.glob("*/*")]:
            target = output / made.relative_to(draft)
            target.parent.mkdir(exist_ok=True)
            if target.is_dir():
                target.replace(made.with_name(f".old-{made.name}"))  # It goes with the draft.
            made.replace(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        if [*output.iterdir()] == [mark]:
            mark.unlink()
