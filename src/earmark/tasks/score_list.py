"""Score a list of trials as a user gives it: from its recordings, or from embedding files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from earmark.errors import AudioError, EarmarkError
from earmark.formats.trials import Trials
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.score import score_trials, trial_thresholds, with_cohort
from earmark.tasks.trial_clips import TrialList, clip_ids

if TYPE_CHECKING:
    from earmark.tasks.embed import Embedder, Progress


@dataclass(frozen=True, eq=False)
class Scored:
    """The outcome of N trials. A trial with a clip that failed scores 0 and is rejected."""

    trials: Trials
    scores: np.ndarray  # (N,) LLRs, if the model is calibrated.
    accepted: np.ndarray | None  # (N,) bool, if `false_accepts` was given.
    failures: dict[str, EarmarkError]  # By clip.


@dataclass(frozen=True, eq=False)
class Scoring:
    """A list, and how it is to be scored. For `cohort` and `top`, see `with_cohort`."""

    model: ModelData
    listed: TrialList
    cohort: Voiceprints | None
    top: int | None
    false_accepts: float | None

    def of_stored(self, sets: Sequence[Voiceprints]) -> Scored:
        stored = set().union(*(each.ids for each in sets))
        failures = {
            name: EarmarkError(f"{name}: has no embedding. Embed it, under exactly that id.")
            for name in clip_ids(self.listed.trials, self.listed.enrolments)
            if name not in stored
        }
        return self._scored(self.listed.trials, sets, failures)

    def of_recordings(self, embedders: Sequence["Embedder"], vad: bool, progress: "Progress | None") -> Scored:
        return self._scored(self.listed.keyed, *self._embed(embedders, list(self.listed.clips), vad, progress))

    def among_speakers(self, embedders: Sequence["Embedder"], vad: bool, progress: "Progress | None") -> Scored:
        """Like `of_recordings`, where a test may hold several people."""
        from earmark.tasks.multi_speaker import score_among, voices_in

        listed, trials = self.listed, self.listed.keyed
        model = self.model if self.cohort is None else with_cohort(self.model, self.cohort, self.top)
        sets, failures = self._embed(embedders, listed.enrolled_ids, vad, progress)
        heard = voices_in(embedders, [listed.clips[name] for name in trials.test_ids], progress)
        found = dict(zip(trials.test_ids, heard, strict=True))
        failures |= {name: each for name, each in found.items() if isinstance(each, AudioError)}
        voices = {name: each for name, each in found.items() if not isinstance(each, AudioError)}
        results = score_among(
            model, trials, sets, voices, enrolments=listed.enrolments, false_accepts=self.false_accepts
        )
        return Scored(listed.trials, *results, failures)

    def _embed(
        self, embedders: Sequence["Embedder"], ids: Sequence[str], vad: bool, progress: "Progress | None"
    ) -> tuple[list[Voiceprints], dict[str, EarmarkError]]:
        clips = [self.listed.clips[name] for name in ids]
        made = [embedder.embed_clips(clips, vad=vad, progress=progress) for embedder in embedders]
        return [each.voiceprints for each in made], {i: error for each in made for i, error in each.failures.items()}

    def _scored(self, trials: Trials, sets: Sequence[Voiceprints], failures: dict[str, EarmarkError]) -> Scored:
        enrolments, accepted = self.listed.enrolments, None
        scores, scored = score_trials(self.model, trials, sets, enrolments=enrolments, cohort=self.cohort, top=self.top)
        if self.false_accepts is not None:
            thresholds = trial_thresholds(self.model, trials, sets, self.false_accepts, enrolments=enrolments)
            accepted = scored & (scores >= thresholds)
        return Scored(self.listed.trials, scores, accepted, failures)
