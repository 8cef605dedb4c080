"""Look for one person in a test recording of several: score groups of its speech, and keep the best."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from earmark.audio.reading import describe
from earmark.backend.calibration import Calibration
from earmark.backend.speakers import nested_groups
from earmark.backend.thresholds import check_share
from earmark.errors import AudioError, NoSpeechError
from earmark.formats.clip import Clip
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.clips import usable
from earmark.tasks.diarize import embed_groups
from earmark.tasks.diarize_steps import listen
from earmark.tasks.embed import Embedder, Progress
from earmark.tasks.gallery_search import Candidate, Identity, Search, Voice
from earmark.tasks.score import Enrolments, score_trials, trial_thresholds
from earmark.tasks.shards import over_clips
from earmark.tasks.verify import Verdict

if TYPE_CHECKING:
    from earmark.formats.trials import Trials

PEOPLE = 4  # The most groups in one cut, and so an impostor's number of chances.


def voices_in(
    embedders: Sequence[Embedder],
    clips: Sequence[Clip],
    progress: Progress | None = None,
    listener: Embedder | None = None,
) -> Iterator[list[Voice] | AudioError]:
    """For each clip, the voices of the whole and of its groups, or why there are none.

    The groups are found by `listener`, or else by the first embedder.
    """
    return over_clips(partial(_voices_in, embedders, listener or embedders[0]), clips, embedders[0].cluster, progress)


def _voices_in(
    embedders: Sequence[Embedder], listener: Embedder, clips: Sequence[Clip], progress: Progress | None
) -> Iterator[list[Voice] | AudioError]:
    heard = listen(listener, clips, progress=progress if clips[1:] else None)
    for clip, steps in zip(clips, heard, strict=True):
        if isinstance(steps, AudioError):
            yield steps
            continue
        groups = nested_groups(steps.vectors, steps.starts, PEOPLE) if len(steps.spans) else []
        made = embed_groups(embedders, clip.id, steps, groups) if groups else []
        yield [voice for voice in made if not isinstance(voice, AudioError)] or NoSpeechError(
            f"{describe(clip.id)}: found too little speech. Use a recording with more, and check the channel."
        )


def voices_of(embedders: Sequence[Embedder], clip: Clip) -> list[Voice]:
    (voices,) = _voices_in(embedders, embedders[0], [clip], None)
    return usable(voices)


def verify_among(
    model: ModelData, voices: Sequence[Voice], judge: Callable[[Voice, float], Verdict], false_accepts: float
) -> Verdict:
    """`judge` compares one voice with the person who is sought, at a share of false accepts."""
    verdicts = [judge(voice, _each(false_accepts)) for voice in voices]
    best = max(verdicts, key=lambda verdict: verdict.score if verdict.llr is None else verdict.llr)
    if best.llr is None:
        return best
    llr, threshold = recording_llrs(model, best.llr).item(), _thresholds(model, best.threshold, false_accepts).item()
    return replace(best, llr=llr, threshold=threshold, same=llr >= threshold)


def identify_among(search: Search, voices: Sequence[Voice], false_accepts: float, runners_up: int) -> Identity:
    """Name the known person who is likeliest to be there. Any others lead the runners-up."""
    model, share = search.model, _each(false_accepts)
    if not search.names:
        return search.identify(voices[0], share, runners_up)
    raws, llrs = zip(*map(search.scores, voices), strict=True)
    raw = np.array(raws)[:, :, 0]  # (voices, people)
    scores = np.array(llrs) if model.calibration else raw
    groups = scores.argmax(axis=0)
    people = np.argsort(-scores.max(axis=0), kind="stable")[: runners_up + 1].tolist()
    ranked = tuple(
        Candidate(
            search.names[person],
            recording_llrs(model, scores[groups[person], person]).item() if model.calibration else None,
            raw[groups[person], person].item(),
        )
        for person in people
    )
    best = search.identify(voices[groups[people[0]]], share, 0)
    if (llr := ranked[0].llr) is None:
        return replace(best, runners_up=ranked[:runners_up])
    threshold = _thresholds(model, best.threshold, false_accepts / len(search.names)).item()
    name, others = (ranked[0].name, ranked[1:]) if llr >= threshold else (None, ranked)
    return replace(best, name=name, llr=llr, threshold=threshold, runners_up=others[:runners_up])


def score_among(
    model: ModelData,
    trials: "Trials",
    enrolled: Sequence[Voiceprints],
    tests: Mapping[str, Sequence[Voice]],
    *,
    enrolments: Enrolments | None = None,
    false_accepts: float | None = None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Each trial's score and, with `false_accepts`, its decision. `enrolled` has a set for each system.

    A trial that lacks a side scores 0 and is rejected.
    """
    scores, thresholds = scores_and_thresholds(model, trials, enrolled, tests, enrolments, false_accepts)
    return np.nan_to_num(scores), None if false_accepts is None else scores >= thresholds


def scores_and_thresholds(
    model: ModelData,
    trials: "Trials",
    enrolled: Sequence[Voiceprints],
    tests: Mapping[str, Sequence[Voice]],
    enrolments: Enrolments | None,
    false_accepts: float | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Each trial's score, NaN where it lacks a side, and what it must reach. That is infinite without a rate."""
    best, thresholds = np.full(len(trials), -np.inf), np.full(len(trials), np.inf)
    ids = [f"\0{name}" for name in trials.test_ids]  # A test may be an enrolment too.
    renamed = replace(trials, test_ids=ids)
    for place in range(max(map(len, tests.values()), default=0)):
        voices = {f"\0{name}": own[place] for name, own in tests.items() if place < len(own)}
        sets = [
            Voiceprints.concatenate([each, Voiceprints.stack(voices, (voice[system] for voice in voices.values()))])
            for system, each in enumerate(enrolled)
            if len(each)
        ]
        if len(sets) < len(enrolled):
            break
        scores, scored = score_trials(model, renamed, sets, enrolments=enrolments)
        better = scored & (scores > best)
        best[better] = scores[better]
        if false_accepts is not None:
            needed = trial_thresholds(model, renamed, sets, _each(false_accepts), enrolments=enrolments)
            thresholds[better] = _thresholds(model, needed[better], false_accepts)
    scored = np.isfinite(best)
    best[~scored] = 0
    return np.where(scored, recording_llrs(model, best) if model.calibration else best, np.nan), thresholds


def calibrated(
    model: ModelData,
    trials: "Trials",
    enrolled: Sequence[Voiceprints],
    tests: Mapping[str, Sequence[Voice]],
    *,
    enrolments: Enrolments | None = None,
) -> ModelData:
    """The model with its `multi_speaker` calibration fitted to labelled trials, on top of its usual one."""
    assert model.calibration is not None and trials.labels is not None
    llrs, _ = scores_and_thresholds(replace(model, multi_speaker=None), trials, enrolled, tests, enrolments, None)
    return replace(model, multi_speaker=Calibration.fit(llrs + np.log(PEOPLE), trials.labels))


def _each(false_accepts: float) -> float:
    """The share of false accepts that each of an impostor's chances may take."""
    check_share(false_accepts)
    return false_accepts / PEOPLE


def recording_llrs(model: ModelData, best: np.ndarray | float | None) -> np.ndarray:
    """From the best group's LLR to the recording's. With no fit, the person is as likely in any one of the groups."""
    llrs = np.atleast_1d(np.asarray(best, float))
    return model.multi_speaker.apply(llrs) if model.multi_speaker else llrs - np.log(PEOPLE)


def _thresholds(model: ModelData, best: np.ndarray | float | None, false_accepts: float) -> np.ndarray:
    """The best group must pass its own threshold, which holds on any channel, and the recording the fitted one."""
    fitted = model.multi_speaker.threshold(false_accepts) if model.multi_speaker else -np.inf
    return np.maximum(recording_llrs(model, best), fitted)
