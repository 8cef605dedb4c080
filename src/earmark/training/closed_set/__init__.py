"""Train a closed-set identifier, from labelled clips to a model folder with calibrated probabilities."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np

from earmark.backend.certainty import Certainty
from earmark.errors import FitError
from earmark.extractors.closed_set import Classifier
from earmark.frontend.windows import Windows, middle
from earmark.model.closed_set import ClosedSetModel, write_closed_set
from earmark.tasks.closed_set import CAUTION
from earmark.tasks.fingerprints import fingerprint, stamp
from earmark.training.closed_set.loop import build, fit, to_onnx
from earmark.training.closed_set.settings import ClosedSetSettings
from earmark.training.closed_set.speech import Stored, store_speech
from earmark.training.held_out import by_speaker, in_turn
from earmark.training.job import Job, Outcome
from earmark.training.optimisers import count_parameters
from earmark.training.processes import take_place

CROP_SECONDS = (0.5, 1.5, 8.0)  # The probabilities are fitted on the middle of each held-out clip, at each length.
MOST_HELD_OUT = 2000


def train_closed_set(job: Job, settings: ClosedSetSettings) -> Outcome | None:
    """Without validation clips it trains twice. A rehearsal holds speech out, and the model then learns from all."""
    check_job(job)
    windows, size = settings.windows, count_parameters(build(settings, len({clip.speaker for clip in job.clips})))
    with take_place(job.device) as place:
        if place.rank:  # These networks are too small to share among processes.
            return None
        speech = store_speech(job.clips, windows, settings.vad, job)
        validation = store_speech(job.validation or (), windows, settings.vad, job)
        check_speech(job, speech, validation)

        def train(title: str, ends: Sequence[int]) -> tuple[bytes, np.ndarray]:
            tapes = [tape.rows[:end] for tape, end in zip(speech.tapes.values(), ends, strict=True)]
            checkpoint = job.work / f"run-{fingerprint(settings, speech.name, ends)}.npz"
            network, losses = fit(tapes, settings, checkpoint, place.device, partial(job.progress, title))
            return to_onnx(network, windows), losses

        graph, losses = train("Training", [len(tape.rows) for tape in speech.tapes.values()])
        if job.validation:
            judged, held = graph, {name: tape.clips() for name, tape in validation.tapes.items()}
        else:
            judged, _ = train("Rehearsing", [tape.rehearsal_end() for tape in speech.tapes.values()])
            held = {name: tape.clips(tape.rehearsal_end()) for name, tape in speech.tapes.items()}
    speakers = list(speech.tapes)
    certainty, measured = calibrate(Classifier(judged, windows), windows, [held.get(name, ()) for name in speakers])
    card = {"about": f"{settings.title}, trained on {len(speakers)} speakers. {CAUTION}", **measured}
    write_closed_set(job.output, ClosedSetModel(job.output.name, speakers, windows, graph, certainty, card))
    facts: dict[str, float | str] = {
        "network": settings.title,
        "parameters": size,
        "speakers": len(speakers),
        "clips": sum(len(tape.ends) for tape in speech.tapes.values()),
        "speech_seconds": round(sum(len(tape.rows) for tape in speech.tapes.values()) / windows.rows_per_second, 1),
        "steps": len(losses),
    }
    return Outcome(facts | dict(measured), {}, {"Training loss": losses}, speech.failures + validation.failures)


def check_job(job: Job) -> None:
    known, learned = by_speaker(job.clips), {(stamp(clip.audio), clip.part) for clip in job.clips}
    if job.target:
        raise FitError("A closed-set model learns from labelled speech alone. Leave out --target.")
    for clip in chain(*by_speaker(job.validation or ()).values()):
        if clip.speaker not in known or (stamp(clip.audio), clip.part) in learned:
            cause = "is also a training clip" if clip.speaker in known else f"{clip.speaker} is not a training speaker"
            raise FitError(f"{clip.id}: {cause}. Validate a closed-set model on other clips of the same speakers.")


def check_speech(job: Job, speech: Stored, validation: Stored) -> None:
    if len(speech.tapes) < 2:
        advice = speech.failures[0] if speech.failures else "Give a folder that holds one folder for each speaker."
        raise FitError(f"A closed-set model needs two speakers with speech, but has {len(speech.tapes)}. {advice}")
    if job.validation and not validation.tapes.keys() & speech.tapes.keys():
        raise FitError(f"No validation clip can be used. {[*validation.failures, *speech.failures][0]}")


def calibrate(
    classifier: Classifier, windows: Windows, held: Sequence[Sequence[np.ndarray]]
) -> tuple[Certainty, Mapping[str, float]]:
    """`held` has each speaker's held-out clips, as rows. Also returns how many are named rightly, in percent."""
    clips = in_turn([(speaker, rows) for rows in own] for speaker, own in enumerate(held))[:MOST_HELD_OUT]
    crops = [middle(rows, windows.count(seconds)) for seconds in CROP_SECONDS for _, rows in clips]
    logits = np.array([classifier.logits(crop) for crop in crops])
    if not np.isfinite(logits).all():
        raise FitError("Training diverged: the network's outputs are no longer numbers. Lower the setting rate.")
    speakers = np.tile([speaker for speaker, _ in clips], len(CROP_SECONDS))
    seconds = np.array([len(crop) for crop in crops]) / windows.rows_per_second
    right = 100 * (logits.argmax(axis=1) == speakers).reshape(len(CROP_SECONDS), -1).mean(axis=1)
    measured = {f"held_out_accuracy_{s:g}s": round(float(r), 2) for s, r in zip(CROP_SECONDS, right, strict=True)}
    return Certainty.fit(logits, seconds, speakers, len(clips)), {"held_out_clips": len(clips), **measured}
