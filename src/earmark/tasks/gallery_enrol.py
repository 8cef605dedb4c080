"""Add voices to a gallery, and doubt those that seem to be somebody else's."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from earmark.audio.reading import describe
from earmark.errors import AudioError, EarmarkError, FormatError, ModelError, warn
from earmark.formats.gallery import writing
from earmark.formats.gallery_names import person_name
from earmark.formats.gallery_records import SHORT_HASH, Entry
from earmark.formats.gallery_tables import Tables
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.gallery_model import Loaded, extractors_of
from earmark.tasks.gallery_search import Voice, likeness_to_others
from earmark.tasks.score import check_match

BATCH = 256  # Clips that are embedded and then stored, so that a long job keeps what it has done.


@dataclass
class Enrolled:
    """What an enrolment did. All of it is on the disk."""

    added: Counter[str] = field(default_factory=Counter)  # New clips, by name.
    repeated: Counter[str] = field(default_factory=Counter)  # Clips that the person already had, by name.
    doubts: list[str] = field(default_factory=list)  # The warnings about clips that may be somebody else's.
    failures: list[EarmarkError] = field(default_factory=list)  # One for each clip that was left out.

    def as_json(self) -> list[dict[str, object]]:
        """An object for each person."""
        names = self.added + self.repeated
        return [{"name": name, "added": self.added[name], "repeated": self.repeated[name]} for name in names]

    def doubt(self, entry: Entry, why: str) -> None:
        self.doubts.append(
            f"{entry.source}: was enrolled as {entry.name}, but {why}. If it is somebody else, take it out with "
            f"`earmark gallery forget GALLERY NAME --clip {entry.voiceprint.clip_hash[:SHORT_HASH]}`."
        )
        warn(self.doubts[-1])

    def unless_all_failed(self, clips: int) -> "Enrolled":
        """Of this many clips, a bad one is a warning, or an error if none is good."""
        if len(self.failures) == clips:
            raise self.failures[0]
        for error in self.failures:
            warn(f"{error} The other clips were enrolled.")
        return self


def store(
    path: Path,
    model: Loaded,
    clips: Iterable[tuple[str, str, Voice | AudioError]],
    result: Enrolled,
    faces: Sequence[Entry] = (),
) -> None:
    """Add (name, source, voice), and the entries in `faces`, in one transaction."""
    entries = []
    for name, source, voice in clips:
        if isinstance(voice, AudioError):
            result.failures.append(voice)
            continue
        clip = voice[0].clip_hash or hashlib.sha256(voice[0].vector.astype("<f4").tobytes()).hexdigest()[:32]
        entries += [Entry(name, source, v if v.clip_hash == clip else replace(v, clip_hash=clip)) for v in voice]
    if not (entries or faces):
        return
    with writing(path, create=True) as tables:
        new = add_entries(tables, [*entries, *faces], model.source, result)
        doubts = {
            key: f"is also enrolled as {min(others)}"
            for key, entry in new.items()
            if (others := set(tables.holders(key[1])) - {entry.name})
        }
        people, stored = tables.voiceprints(extractors_of(model.data)[0], {person for person, _ in new})
    llrs = likeness_to_others(model.data, people, stored)
    for row in np.flatnonzero(llrs < 0).tolist():
        doubts[people[row], stored.ids[row]] = f"does not sound like that person's other clips (LLR {llrs[row]:.1f})"
    for key, entry in new.items():
        if key in doubts:
            result.doubt(entry, doubts[key])


def add_entries(tables: Tables, entries: Sequence[Entry], model: str, result: Enrolled) -> dict[tuple[int, str], Entry]:
    """Store and count entries. Returns the new clips by person and hash, under the names that the gallery spells."""
    fresh = tables.add(entries, model)
    numbers = {name: tables.person(name) for name in {entry.name for entry in entries}}
    names = {number: tables.name(number) for number in numbers.values()}
    new: dict[tuple[int, str], Entry] = {}
    for entry, is_new in zip(entries, fresh, strict=True):
        if is_new:
            name = names[person := numbers[entry.name]]
            spelled = entry if entry.name == name else replace(entry, name=name)
            new.setdefault((person, entry.voiceprint.clip_hash), spelled)
    # A clip has an entry for each extractor, so it was given as often as any one of those was.
    given = Counter((each.name, each.voiceprint.clip_hash, each.voiceprint.extractor) for each in entries)
    clips: Counter[str] = Counter()
    for (name, _), times in {key[:2]: times for key, times in given.items()}.items():
        clips[names[numbers[name]]] += times
    added = Counter(entry.name for entry in new.values())
    result.added.update(added)
    result.repeated.update(clips - added)
    return new


def check_made_by(model: ModelData, sets: Sequence[Voiceprints]) -> None:
    """Refuse voiceprints that the model did not make. `sets` has one for each system."""
    if len(sets) != len(model.systems):
        raise ModelError(f"{model.name}: needs a voiceprint for each of {len(model.systems)} systems. Give audio.")
    for system, voiceprints in zip(model.systems, sets, strict=True):
        check_match(model, system, voiceprints)
        voiceprints.check()
        if voiceprints.extractor != system.extractor_id:
            raise ModelError(f"{model.name}: is not known to have made these vectors. Embed the clips with it.")


def label_of(clip: str, speaker: str | None) -> str:
    if not speaker:
        raise FormatError(f"{describe(clip)}: has no speaker. Put it in a folder named after one, or list its speaker.")
    try:
        return person_name(speaker)
    except FormatError as error:
        raise FormatError(f"{describe(clip)}: {error}") from None
