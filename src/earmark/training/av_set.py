"""A seeded audio-visual set, made by pairing photographs of some people with the voices of others.

The pairing is artificial. A face says nothing of its voice here, and poor pictures do not come with poor sound, so
the two kinds of error are independent. That is the best case for fusion.
"""

import csv
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from earmark.audio.reading import WHOLE, Part, read
from earmark.errors import EarmarkError
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.paths import PathLike
from earmark.formats.pictures import open_pictures
from earmark.formats.trials import Trials, write_trials
from earmark.frontend.windows import middle
from earmark.output import whole
from earmark.tasks.workers import threads, usual_workers
from earmark.training.augment import add, loop, match_power, reverberate
from earmark.training.scenes import RATE, SIZE, Actor, film, write_video
from earmark.training.sources import find_recordings, samples_of

SPLITS = ("dev", "eval")
LOOKS = ("moving", "blurred", "small", "hidden")
ENROL_SECONDS, FAR_SECONDS, TURN_SECONDS = 5, 4, 2
POWER = 0.04**2


@dataclass(frozen=True)
class _Person:
    name: str
    sex: str  # Of the voice.
    photos: list[Path]
    enrol: list[Clip]  # One session.
    test: list[Clip]  # The others.


@dataclass(frozen=True)
class _Sounds:
    rooms: list[Path]
    noises: list[Path]
    babble: list[Path]


def face_folders(data: PathLike, split: str) -> list[Path]:
    """The people of DATA/faces go to `dev` and `eval` in turn."""
    folders = sorted(path for path in Path(data, "faces").glob("*") if path.is_dir())
    return folders[SPLITS.index(split) :: 2]


def build_av_set(
    data: PathLike, out: PathLike, split: str, *, people: int | None = None, enrolments: int = 2, tests: int = 12
) -> Path:
    """Write the new folder `out` for one split, and return its trial list.

    Each person gets videos `enrol/<person>/<n>.mp4` and `test/<person>/<n>-<look>-<sound>.mp4`, which share no
    photograph and no session. Impostors have voices of the same sex, and are not in the test video.
    """
    data, everybody = Path(data), _people(Path(data), split)[:people]
    if len(everybody) < 2 or min(len(person.photos) for person in everybody) <= enrolments:
        raise EarmarkError(
            f"{data}: needs two people for {split}, each with {enrolments + 1} photographs in faces/<person> "
            f"and a voice with two sessions in speech/{split}/<speaker>/<session>. Add them."
        )
    rooms, noises = (find_recordings(data / kind / split) for kind in ("rooms", "noise"))
    sounds = _Sounds(rooms, noises, find_recordings(data / "babble")[SPLITS.index(split) :: 2])
    with whole(out) as draft, threads(workers := usual_workers()) as spread:
        jobs = [(person, number) for person in everybody for number in range(enrolments)]
        enrolled = list(zip(jobs, spread(partial(_enrolment, draft), jobs, workers), strict=True))
        jobs = [(person, number) for person in everybody for number in range(tests)]
        tested = spread(partial(_test, draft, everybody, sounds, enrolments), jobs, workers)
        rows = [
            (enrolment, test, sought is cast[0])
            for test, cast in tested
            for (sought, _), enrolment in enrolled
            if sought.sex == cast[0].sex and sought not in cast[1:]
        ]
        write_trials(draft / "av.trials", Trials.from_pairs(*zip(*rows, strict=True)))
    return Path(out, "av.trials")


def read_photo(path: Path) -> np.ndarray:
    with open_pictures(path) as pictures:
        return next(pictures.sample(1, WHOLE))[1]


def _people(data: Path, split: str) -> list[_Person]:
    sexes: dict[str, str] = {}
    if (table := data / "speakers.tsv").exists():
        sexes = {row["speaker"]: row["sex"] for row in csv.DictReader(table.read_text().splitlines(), delimiter="\t")}
    voices: dict[str, list[Clip]] = {}
    for clip in find_clips(data / "speech" / split):
        voices.setdefault(clip.speaker or "", []).append(clip)
    # Nearly all the photographs are of men, so men's voices are taken first.
    speakers = sorted((s for s in voices if len({c.session for c in voices[s]}) > 1), key=lambda s: sexes.get(s) != "M")
    people = []
    for folder, speaker in zip(face_folders(data, split), speakers, strict=False):
        photos, clips = [Path(str(clip.audio)) for clip in find_clips(folder, photos=True)], voices[speaker]
        enrol = [clip for clip in clips if clip.session == clips[0].session]
        people.append(_Person(folder.name, sexes.get(speaker, ""), photos, enrol, clips[len(enrol) :]))
    return people


def _enrolment(folder: Path, job: tuple[_Person, int]) -> str:
    person, number = job
    name = f"enrol/{person.name}/{number}.mp4"
    samples, centre = _speech(person.enrol[number % len(person.enrol)], ENROL_SECONDS), (SIZE[0] / 2, SIZE[1] / 2)
    actor = Actor(read_photo(person.photos[number]), centre, centre, scale=1.3, tilt=3)
    write_video(folder / name, film([actor], len(samples) / RATE, _seeded(name)), samples)
    return name


def _test(
    folder: Path, everybody: Sequence[_Person], sounds: _Sounds, enrolments: int, job: tuple[_Person, int]
) -> tuple[str, list[_Person]]:
    """Returns the video's name and who is in it, the person first."""
    person, number = job
    look, far = LOOKS[number % 4], (number + number // 4) % 2 == 0
    name = f"test/{person.name}/{number:02}-{look}-{'far' if far else 'multi'}.mp4"
    rng, others = _seeded(name), [each for each in everybody if each is not person]
    count = min(int(rng.integers(0 if far else 1, 3)), len(others) - 1)  # Somebody is left to be an impostor.
    cast = [person, *(others[index] for index in rng.permutation(len(others))[:count])]
    clips = [each.test[number % len(each.test)] for each in cast]
    room = read(_pick(rng, sounds.rooms), RATE)
    if far:
        samples = reverberate(_speech(clips[0], FAR_SECONDS), room)
        samples = add(samples, _noise(rng, sounds, room, len(samples)), rng.uniform(5, 15))
    else:
        samples = reverberate(
            np.concatenate([_speech(clips[i], TURN_SECONDS) for i in rng.permutation(count + 1)]), room
        )
    photos = [each.photos[enrolments + number % (len(each.photos) - enrolments)] for each in cast]
    actors = list(_actors(rng, photos, look))[::-1]
    write_video(folder / name, film(actors, len(samples) / RATE, rng), samples.clip(-1, 1))
    return name, cast


def _actors(rng: np.random.Generator, photos: Sequence[Path], look: str) -> Iterator[Actor]:
    """Each has a third of the picture. The first has the `look`, and the others have one by chance."""
    for index, (photo, third) in enumerate(zip(photos, rng.permutation(3), strict=False)):
        start, end = (((third + rng.uniform(0.4, 0.6)) * SIZE[0] / 3, rng.uniform(0.35, 0.65) * SIZE[1]) for _ in "ab")
        actor = Actor(read_photo(photo), start, end, rng.uniform(0.7, 1.1), rng.uniform(2, 8))
        changes: dict[str, dict[str, Any]] = {
            "moving": {"shake": rng.uniform(20, 40), "tilt": rng.uniform(10, 20)},
            "blurred": {"blur": rng.uniform(1, 2.5)},
            "small": {"scale": rng.uniform(0.4, 0.6)},
            "hidden": {"hidden": rng.uniform(0.1, 0.25)},
        }
        yield replace(actor, **changes[LOOKS[rng.integers(4)] if index else look])


def _noise(rng: np.random.Generator, sounds: _Sounds, room: np.ndarray, size: int) -> np.ndarray:
    """A recorded noise, or five people who talk in the room."""
    if rng.random() < 0.5:
        return loop(rng, read(_pick(rng, sounds.noises), RATE), size)
    voices = [loop(rng, read(_pick(rng, sounds.babble), RATE, Part(end=6)), size) for _ in range(5)]
    return reverberate(np.sum([match_power(voice, POWER) for voice in voices], axis=0), room)


def _speech(clip: Clip, seconds: float) -> np.ndarray:
    """The middle of a clip, which has no silent lead."""
    return match_power(middle(samples_of(clip, RATE), round(seconds * RATE)), POWER)


def _pick(rng: np.random.Generator, paths: Sequence[Path]) -> Path:
    return paths[int(rng.integers(len(paths)))]


def _seeded(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))
