"""Train a recipe's extractors, and give them back ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from earmark.backend.adaptation import adapt_backend, align, default_strength
from earmark.backend.chain import Backend
from earmark.backend.cohort import Cohort
from earmark.backend.training import BackendSettings, ScorerName, train_backend
from earmark.errors import FitError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.clip import Clip
from earmark.model.folder import ModelData, System, read_model, write_model
from earmark.recipes import simulate
from earmark.recipes.material import Material
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.training.held_out import evenly
from earmark.training.ivector import train_ivector
from earmark.training.ivector.settings import IvectorSettings
from earmark.training.neural import train_neural
from earmark.training.neural.settings import NeuralSettings
from earmark.training.scoring import ScoringSettings, fit_denoising
from earmark.training.settings import require_within

# In the order in which they are applied. "cohort" makes "snorm" use voices of the target domain.
Step = Literal["centre", "fda", "coral", "plda", "snorm", "cohort"]
ENOUGH_VOICES = 250  # For a cohort, whose members are each the mean of five.


@dataclass(frozen=True)
class Adaptation:
    method: Literal["kaldi", "coral+", "supervised"] = "kaldi"  # Of a PLDA. "supervised" mixes in a second one.
    strength: float | None = None  # 1 is each published method. None shrinks it where there are few speakers.

    def __post_init__(self) -> None:
        if self.strength is not None:
            require_within(self, {"strength": (0, 1)})


@dataclass(frozen=True, eq=False)
class _Vectors:
    values: np.ndarray  # (N, D)
    speakers: np.ndarray  # (N,) Numbers from 0. An unlabelled clip counts as a speaker.
    clips: list[Clip]


@dataclass(frozen=True, eq=False)
class Trainer:
    material: Material
    backend: Sequence[Clip]  # What the back ends learn from.
    adapt: Sequence[Clip]  # Of the target domain.
    adaptation: Adaptation

    def train(
        self,
        name: str,
        settings: NeuralSettings | IvectorSettings,
        clips: Sequence[Clip],
        *,
        target: Sequence[Clip] = (),
        start: "Trained | None" = None,
    ) -> "Trained":
        """`target` is unlabelled audio for an adversary, and `start` a network to fine-tune."""
        own = replace(settings, augment=self.material.with_sounds(settings.augment), scoring=ScoringSettings())
        trainer = train_ivector if isinstance(settings, IvectorSettings) else train_neural
        origin = start.folder if start else None
        folder = self.material.run.train(name, trainer, own, clips, target=target, start=origin, scored=False)
        return Trained(name, folder, settings.scoring, self)


@dataclass(frozen=True, eq=False)
class Trained:
    """An extractor, which `system` gives any of the papers' back ends."""

    name: str
    folder: Path
    scoring: ScoringSettings
    trainer: Trainer

    @cached_property
    def spec(self) -> ExtractorSpec:
        spec = read_model(self.folder).systems[0].extractor
        assert spec is not None
        return spec

    @property
    def strength(self) -> float:
        given = self.trainer.adaptation.strength
        return default_strength(self._domain.values, self._domain.speakers) if given is None else given

    @property
    def has_own_cohort(self) -> bool:
        """Whether the target domain alone has enough voices for S-norm."""
        return bool(self._domain.speakers.max() + 1 >= ENOUGH_VOICES)

    def system(self, *steps: Step, scorer: ScorerName | None = None, denoiser: bool | None = None) -> System:
        """The back end of its settings, after these steps. `scorer` and `denoiser` overrule the settings."""
        settings = replace(self.scoring.backend, scorer=scorer or self.scoring.backend.scorer)
        denoised = self.scoring.denoiser if denoiser is None else denoiser
        adapted = (clips_fingerprint(self.trainer.adapt), self.trainer.adaptation) if {*steps} - {"snorm"} else None
        top = self.scoring.snorm if "snorm" in steps else 0

        def fit(folder: Path) -> None:
            backend = self._fit(steps, settings, self._denoising if denoised else Backend())
            _keep(folder, replace(backend, cohort=self._cohort("cohort" in steps, top) if top else None))

        key = self._key, sorted(steps), settings, denoised, adapted, top
        return System(self.spec, self.spec.id, _kept(self.trainer.material.run.keep("backend", key, fit)))

    def _fit(self, steps: Sequence[Step], settings: BackendSettings, front: Backend) -> Backend:
        vectors, speakers = front.transform(self._training.values), self._training.speakers
        if settings.lda:  # A narrow network or a few speakers leave fewer directions than the papers keep.
            settings = replace(settings, lda=min(settings.lda, vectors.shape[1], int(speakers.max())))
        domain = None
        for alignment in ("centre", "fda", "coral"):  # The last two centre too.
            if alignment in steps:
                settings = replace(settings, alignment=alignment, strength=self.strength)
                domain = front.transform(self._domain.values)
        backend = train_backend(vectors, speakers, settings, in_domain=domain)
        if "plda" in steps and settings.scorer != "cosine":
            method, own = self.trainer.adaptation.method, self._domain
            rows = [row for row, clip in enumerate(own.clips) if clip.speaker or method != "supervised"]
            backend = adapt_backend(
                backend, front.transform(own.values[rows]), method, speakers=own.speakers[rows], strength=self.strength
            )
        return backend.after(front)

    def _cohort(self, in_domain: bool, top: int) -> Cohort:
        """Too few voices of the target domain are joined by the training speakers, moved towards them."""
        vectors, speakers = self._training.values, self._training.speakers
        if in_domain and self.has_own_cohort:
            vectors, speakers = self._domain.values, self._domain.speakers
        elif in_domain:
            moved = align(vectors, self._domain.values, "centre", strength=self.strength).apply(vectors)
            vectors = np.concatenate([moved, self._domain.values])
            speakers = np.concatenate([speakers, self._domain.speakers + speakers.max() + 1])
        return Cohort.fit(vectors, speakers, top=top)

    @cached_property
    def _denoising(self) -> Backend:
        def fit(folder: Path) -> None:
            own, originals = self._training, {clip.id for clip in self.trainer.backend}
            _keep(folder, fit_denoising(own.values, own.speakers, np.array([c.id in originals for c in own.clips])))

        return _kept(self.trainer.material.run.keep("denoiser", self._key, fit))

    @cached_property
    def _clips(self) -> list[Clip]:
        """The back ends' clips, and their degraded copies."""
        material, clips = self.trainer.material, self.trainer.backend
        clips = evenly(clips, self.scoring.clips) if len(clips) > self.scoring.clips else clips
        how, rate = material.with_sounds(simulate.DEGRADED), self.spec.features.rate
        names = [f"degraded{number + 1}" for number in range(material.amounts.copies)]
        return [*clips, *(copy for name in names for copy in simulate.copies(material.run, name, clips, how, rate))]

    @cached_property
    def _key(self) -> tuple[str, str]:
        return self.spec.id, clips_fingerprint(self._clips)

    @cached_property
    def _training(self) -> _Vectors:
        return self._embedded(self._clips, "the back end's speech")

    @cached_property
    def _domain(self) -> _Vectors:
        return self._embedded(self.trainer.adapt, "the target domain")

    def _embedded(self, clips: Sequence[Clip], what: str) -> _Vectors:
        embedded = self.trainer.material.run.embed(self.spec, clips, f"{self.name}: Embedding {what}", spare=True)
        if len(embedded.voiceprints) < 2:
            raise FitError(f"Too little of {what} can be used. {''.join(map(str, [*embedded.failures.values()][:1]))}")
        kept = [clip for clip in clips if clip.id not in embedded.failures]
        names = [clip.speaker or f"/{clip.id}" for clip in kept]
        return _Vectors(embedded.voiceprints.vectors, np.unique(names, return_inverse=True)[1], kept)


def _keep(folder: Path, backend: Backend) -> None:
    write_model(folder / "model", ModelData("backend", [System(None, "", backend)]))


def _kept(folder: Path) -> Backend:
    return read_model(folder / "model").systems[0].backend
