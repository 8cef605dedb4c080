"""Degraded copies of clips, and trials made of them, for data that has no far-field or telephone speech of its own."""

import io
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from earmark.errors import AudioError
from earmark.formats.clip import Clip
from earmark.formats.trials import Trials
from earmark.recipes.run import Run
from earmark.recipes.trial_set import TrialSet
from earmark.tasks import pairs
from earmark.tasks.fingerprints import clips_fingerprint, fingerprint
from earmark.tasks.shards import in_threads
from earmark.training.augment import CLEAN, Augmenter, AugmentSettings, augmenter_for, match_power
from earmark.training.held_out import by_speaker
from earmark.training.kept import note_failures
from earmark.training.sources import samples_of

ROOM = replace(CLEAN, reverb=1.0)
FAR = replace(ROOM, noise=0.5, babble=0.5, noise_snr=(5, 15), babble_snr=(5, 15))
PHONE = replace(CLEAN, telephone=1.0, telephone_codecs=("gsm",))
DEGRADED = replace(CLEAN, reverb=0.7, noise=0.45, music=0.15, babble=0.3, equalise=0.6)  # Nearly always something.
RATE, PHONE_RATE = 16000, 8000
MOST_PEOPLE = 4  # In one recording.
POWER = 0.04**2


def copies(run: Run, name: str, clips: Sequence[Clip], how: AugmentSettings, rate: int = RATE) -> list[Clip]:
    """A copy of each clip that can be read, with the id `name/id`. Another name gives other rooms and noises."""
    augmenter = augmenter_for(how, rate, clips)
    made = {f"{name}/{clip.id}": clip for clip in clips}
    key = clips_fingerprint(clips), how
    files = _written(run, name, key, list(made), lambda id_, rng: augmenter(samples_of(made[id_], rate), rng), rate)
    return [Clip(id_, file, speaker=made[id_].speaker, session=made[id_].session) for id_, file in files.items()]


def pair_trials(source: str, clips: Sequence[Clip], tests: Sequence[Clip] | None = None) -> TrialSet:
    """Each clip against each other or, given `tests`, against each other's copy. Targets span two sessions."""
    first, second, same = pairs.trials(clips)
    ids = np.array([clip.id for clip in clips])
    if tests is None:
        return TrialSet(source, Trials.from_pairs(ids[first].tolist(), ids[second].tolist(), same), _by_id(clips))
    first, second, same = np.r_[first, second], np.r_[second, first], np.r_[same, same]
    copy_of = {copy.id.partition("/")[2]: copy.id for copy in tests}
    copied = np.array([copy_of.get(name, "") for name in ids])
    kept = copied[second] != ""
    trials = Trials.from_pairs(ids[first[kept]].tolist(), copied[second[kept]].tolist(), same[kept])
    return TrialSet(source, trials, _by_id([*clips, *tests]))


def multi_trials(run: Run, source: str, clips: Sequence[Clip], how: AugmentSettings) -> TrialSet:
    """Half of each person's clips are enrolled. Each test holds one to four people, who speak in turn."""
    speakers, rng = list(by_speaker(clips).values()), np.random.default_rng(0)
    enrolled = [clip for own in speakers for clip in own[: -(-len(own) // 2)]]
    casts = {}
    for number in range(len(clips) // 3):
        people = rng.permutation(len(speakers))[: 1 + number % min(MOST_PEOPLE, max(len(speakers) - 1, 1))]
        casts[f"multi/{number}"] = [speakers[person][rng.integers(len(speakers[person]))] for person in people]
    augmenter = Augmenter(how, RATE)

    def recording(name: str, rng: np.random.Generator) -> np.ndarray:
        return augmenter(np.concatenate([match_power(samples_of(clip, RATE), POWER) for clip in casts[name]]), rng)

    files = _written(run, "multi", (clips_fingerprint(clips), how), list(casts), recording, RATE)
    rows = [
        (clip.id, name, clip.speaker in present)
        for name in files
        if (present := {each.speaker: each.session for each in casts[name]})
        for clip in enrolled
        if present.get(clip.speaker, "") != clip.session  # A target never shares its session with the test.
    ]
    recordings = [Clip(name, file) for name, file in files.items()]
    return TrialSet(source, Trials.from_pairs(*zip(*rows, strict=True)), _by_id([*enrolled, *recordings]))


def write_sound(path: Path, samples: np.ndarray, rate: int) -> None:
    """In 16 bits, as the suffix says. Through memory, since libsndfile would not say that a disk is full."""
    soundfile.write(encoded := io.BytesIO(), samples, rate, "PCM_16", format=path.suffix[1:])
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encoded.getbuffer())


def _written(
    run: Run,
    kind: str,
    key: object,
    names: Sequence[str],
    make: Callable[[str, np.random.Generator], np.ndarray],
    rate: int,
) -> dict[str, Path]:
    """A stage of sounds, each seeded by its name. One that cannot be made is a failure of the run, and is left out."""

    def place(folder: Path, name: str) -> Path:
        return folder / fingerprint(name)[:2] / f"{fingerprint(name)}.flac"

    def write(folder: Path, name: str) -> str | None:
        try:
            write_sound(place(folder, name), make(name, np.random.default_rng(int(fingerprint(name), 16))), rate)
        except AudioError as error:
            return str(error)
        return None

    def write_all(folder: Path) -> None:
        results = in_threads(partial(write, folder), names, run.workers, run.titled(f"Simulating {kind} audio"))
        if len(failures := [failure for failure in results if failure]) == len(names) > 0:
            raise AudioError(failures[0])
        note_failures(folder, failures)

    folder = run.keep(kind, (key, rate), write_all)
    return {name: file for name in names if (file := place(folder, name)).exists()}


def _by_id(clips: Sequence[Clip]) -> dict[str, Clip]:
    return {clip.id: clip for clip in clips}
