"""One run of a recipe: its options and its kept stages."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from earmark.errors import AudioError, NoSpeechError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.formats.paths import PathLike
from earmark.output import writing
from earmark.recipes.data import Data
from earmark.report.training import write_training_report
from earmark.tasks.embed import Embedded, Embedder
from earmark.tasks.fingerprints import clips_fingerprint, fingerprint
from earmark.training.job import Job, Outcome, Progress, silently
from earmark.training.kept import failures_in, kept, note_failures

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
        folder = kept(self.work / f"{kind}-{fingerprint(key)}", make)
        self.failures.extend(failures_in(folder))
        return folder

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
        with writing(shards := self.work / f"voiceprints-{spec.id}"):
            shards.mkdir(parents=True, exist_ok=True)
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
            job = Job(clips, folder / "model", self.work / "training", validation, target)
            job = replace(job, start=str(start) if start else None, progress=progress, scored=scored)
            outcome = trainer(replace(job, device=self.device, workers=self.workers, cluster=self.cluster), settings)
            assert outcome is not None
            write_training_report(folder / "report.html", name, outcome, settings)
            note_failures(folder, outcome.failures)

        sets = [clips_fingerprint(each) for each in (clips, validation or (), target)]
        folder = self.keep("trained", (settings, sets, start and start.parent.name, scored), make)
        (self.output / "training").mkdir(exist_ok=True)
        shutil.copy(folder / "report.html", self.output / "training" / f"{name}.html")
        return folder / "model"
