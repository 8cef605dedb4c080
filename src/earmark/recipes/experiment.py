"""Calibrate and fuse systems on one set of trials, and score them on another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from earmark.backend.calibration import Calibration
from earmark.backend.thresholds import Thresholds
from earmark.errors import AudioError
from earmark.extractors.spec import ExtractorSpec
from earmark.formats.embeddings import read_embeddings, write_embeddings
from earmark.formats.scores import write_scores
from earmark.formats.trials import Trials, write_trials
from earmark.formats.voiceprint import Voiceprint, Voiceprints
from earmark.metrics.costs import PRESETS
from earmark.model.folder import ModelData, System, write_model
from earmark.model.names import open_model
from earmark.recipes.material import Material
from earmark.recipes.results import Results
from earmark.recipes.trial_set import TrialSet
from earmark.tasks import multi_speaker
from earmark.tasks.evaluate import evaluate
from earmark.tasks.fingerprints import clips_fingerprint
from earmark.tasks.gallery_search import Voice
from earmark.tasks.score import Enrolments, raw_scores, score_trials
from earmark.training.kept import note_failures
from earmark.training.settings import require_within

MOST_COMPARED = 500  # Enrolments that are set against one another for the thresholds.


@dataclass(frozen=True)
class Fusion:
    """Each system is calibrated, the results are fused, and the sum is calibrated again."""

    ridge: float = 0.003  # Shrinks the weights, so that a few speakers cannot make systems cancel one another.
    average: bool = False  # Equal weights.

    def __post_init__(self) -> None:
        require_within(self, {"ridge": (0, 1000)})


class Experiment:
    """Each `add` makes a row. `finish` measures them all, and writes the models and scores that have a name."""

    def __init__(self, material: Material, dev: TrialSet, test: TrialSet, preset: str, fusion: Fusion) -> None:
        self.run, self.draws, self.preset, self.fusion = material.run, material.amounts.draws, preset, fusion
        self.dev, self.test = dev.spoken(), test.spoken()
        self._scores: dict[str, np.ndarray] = {}
        self._saved: dict[str, tuple[str, ModelData | None]] = {}
        self._embedded: dict[tuple[TrialSet, str, bool], Voiceprints] = {}

    def add_default(self, *, diarized: bool = False) -> str:
        """The model that Earmark ships, with its own calibration. Returns the name of its row."""
        model = open_model(self.run.model)
        name = f"{model.name}{', diarized' if diarized else ''} (not trained or calibrated here)"
        return self.add_scores(name, self.llrs(model, self.test, diarized), "default" + "-diarized" * diarized)

    def add(self, name: str, *systems: System, diarized: bool = False, save: str = "") -> str:
        """One system, or the fusion of several. Returns `name`."""
        model = self.fit(systems, diarized)
        return self.add_scores(name, self.llrs(model, self.test, diarized), save, model)

    def add_scores(self, name: str, llrs: np.ndarray, save: str = "", model: ModelData | None = None) -> str:
        self._scores[name] = llrs
        if save:
            self._saved[name] = save, model
        return name

    def calibration(self, scores: np.ndarray) -> Calibration:
        """Of (N, S) scores on the development trials."""
        prior = PRESETS[self.preset].priors[0]
        return Calibration.fit(
            scores, self.dev.labels, prior=prior, ridge=self.fusion.ridge, average=self.fusion.average
        )

    def fit(self, systems: Sequence[System], diarized: bool = False) -> ModelData:
        """A calibrated model. If `diarized`, a test counts by the best of the groups that the first system finds."""
        model, trials = ModelData("model", systems), self.dev.trials
        sets = self._voiceprints(model, self.dev, diarized)
        models = _enrolments(self.dev, sets)
        if not diarized:
            calibration = self.calibration(raw_scores(model, trials, sets, models))
            return replace(model, calibration=self._guarded(calibration, model, sets, models))
        voices, columns = self._voices(model, self.dev), []
        for place, system in enumerate(systems):
            own = {name: [voice[place : place + 1] for voice in groups] for name, groups in voices.items()}
            alone = ModelData("system", [system])
            columns.append(multi_speaker.scores_and_thresholds(alone, trials, [sets[place]], own, models, None)[0])
        calibration = self.calibration(np.column_stack(columns))
        model = replace(model, calibration=self._guarded(calibration, model, sets, models))
        return multi_speaker.calibrated(model, trials, sets, voices, enrolments=models)

    def llrs(self, model: ModelData, trials: TrialSet, diarized: bool = False) -> np.ndarray:
        """As `earmark score` gives them, but NaN where a side has no voiceprint."""
        sets = self._voiceprints(model, trials, diarized)
        models = _enrolments(trials, sets)
        if diarized:
            voices = self._voices(model, trials)
            return multi_speaker.scores_and_thresholds(model, trials.trials, sets, voices, models, None)[0]
        llrs, scored = score_trials(model, trials.trials, sets, enrolments=models)
        return np.where(scored, llrs, np.nan)

    def finish(self, key: str = "eval") -> Results:
        """The key is written too, under this name."""
        trials, folder = self.test.trials, self.run.output
        self.run.progress("Measuring", 0, 1)
        cost = PRESETS[self.preset]
        cost = replace(cost, partitions=tuple(name for name in cost.partitions if name in trials.columns))
        scores = {name: np.nan_to_num(llrs) for name, llrs in self._scores.items()}
        evaluation = evaluate(trials, scores, preset=cost, speakers=self.test.known, draws=self.draws)
        results = Results(evaluation, {name: int(np.isnan(llrs).sum()) for name, llrs in self._scores.items()})
        write_trials(folder / "scores" / f"{key}.trials", trials)
        for name, (save, model) in self._saved.items():
            write_scores(folder / "scores" / f"{key}-{save}.scores", trials, scores[name].astype(np.float32))
            if model:
                about = f"{name}. From the recipe {self.preset} at {self.run.scale}, calibrated on {self.dev}."
                card = {"about": about, "eer": {self.test.source: round(results.rows[name].measures["eer"], 2)}}
                write_model(folder / "models" / save, replace(model, name=save, card=card))
        return results

    def _guarded(
        self, calibration: Calibration, model: ModelData, sets: Sequence[Voiceprints], models: Enrolments
    ) -> Calibration:
        """Two enrolments share a channel, which makes impostors sound closer. Thresholds must hold for them too."""
        ids, owners = self.dev.trials.enrol_ids, self.dev.speakers.enrol
        some = np.arange(len(ids))[:: -(-len(ids) // MOST_COMPARED)]
        first, second = (some[side] for side in np.nonzero(owners[some, None] < owners[some]))
        if not len(first):
            return calibration
        pairs = Trials.from_pairs([ids[i] for i in first], [(models.get(ids[i]) or [ids[i]])[0] for i in second])
        own = Thresholds.fit(calibration.apply(raw_scores(model, pairs, sets, models)))
        return replace(calibration, thresholds=replace(own, llrs=np.maximum(own.llrs, calibration.thresholds.llrs)))

    def _voiceprints(self, model: ModelData, trials: TrialSet, diarized: bool) -> list[Voiceprints]:
        """For each system: of all the clips or, if the tests are to be `diarized`, of the enrolled ones."""
        clips = trials.enrolled if diarized else trials.used
        for spec in _specs(model):
            if (trials, spec.id, diarized) not in self._embedded:
                embedded = self.run.embed(spec, clips, f"{_title(spec)}: Embedding the trials")
                self._embedded[trials, spec.id, diarized] = embedded.voiceprints
        return [self._embedded[trials, spec.id, diarized] for spec in _specs(model)]

    def _voices(self, model: ModelData, trials: TrialSet) -> dict[str, list[Voice]]:
        specs = _specs(model)
        sets = [self._groups(specs[0], spec, trials) for spec in specs]
        return {name: list(zip(*(each.get(name, []) for each in sets), strict=False)) for name in sets[0]}

    def _groups(self, listener: ExtractorSpec, spec: ExtractorSpec, trials: TrialSet) -> Mapping[str, list[Voiceprint]]:
        """The voiceprints of the groups that `listener` finds in each test."""

        def embed(folder: Path) -> None:
            made, failures = dict[str, Voiceprint](), []
            progress = self.run.titled(f"{_title(spec)}: Embedding the speakers that {_title(listener)} finds")
            found = multi_speaker.voices_in(
                [self.run.embedder(spec)], trials.tests, progress, self.run.embedder(listener)
            )
            for clip, voices in zip(trials.tests, found, strict=True):
                if not isinstance(voices, AudioError):
                    made |= {f"{place}/{clip.id}": voice[0] for place, voice in enumerate(voices)}
                elif self.run.is_fault(clip, voices):
                    failures.append(str(voices))
            if not made:
                raise AudioError(f"{trials.source}: no test has speech. {''.join(failures[:1])}".strip())
            write_embeddings(folder / "groups.npz", Voiceprints.stack(made, made.values()))
            note_failures(folder, failures)

        stage = self.run.keep("groups", (listener.id, spec.id, clips_fingerprint(trials.tests)), embed)
        stored, groups = read_embeddings(stage / "groups.npz"), dict[str, list[Voiceprint]]()
        for name, voiceprint in zip(stored.ids, stored, strict=True):
            groups.setdefault(name.partition("/")[2], []).append(voiceprint)
        return groups


def _specs(model: ModelData) -> list[ExtractorSpec]:
    return [system.extractor for system in model.systems if system.extractor]


def _title(spec: ExtractorSpec) -> str:
    return f"{spec.network.get('name', spec.kind)} on {spec.features.kind}"


def _enrolments(trials: TrialSet, sets: Sequence[Voiceprints]) -> Enrolments:
    """A model does without a clip, such as a short mark, that has no voiceprint."""
    return {
        model: [name for name in names if all(name in each for each in sets)] or names
        for model, names in trials.enrolments.items()
    }
