"""A gallery's tables, and every query on them. docs/gallery.md says what they hold."""

import json
import secrets
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from earmark.errors import EarmarkError, ModelError
from earmark.formats.gallery_names import name_key, person_name
from earmark.formats.gallery_records import FACE, MODEL_FACTS, VOICE, Entry, Person, UnknownPersonError
from earmark.formats.voiceprint import Voiceprint, Voiceprints

NOTED_WRITES, NOTED_PEOPLE = 100, 256  # The file notes whom its latest writes changed, if they changed this few.
TABLES = """
    CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE extractors (
        modality TEXT NOT NULL, extractor TEXT NOT NULL, size INTEGER NOT NULL, PRIMARY KEY (modality, extractor));
    CREATE TABLE people (id INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, name TEXT NOT NULL);
    CREATE TABLE prints (
        person INTEGER NOT NULL REFERENCES people, clip TEXT NOT NULL, modality TEXT NOT NULL, extractor TEXT NOT NULL,
        source TEXT NOT NULL, seconds REAL, quality_names TEXT NOT NULL, quality BLOB NOT NULL, vector BLOB NOT NULL,
        UNIQUE (person, clip, modality, extractor));
    CREATE INDEX clips ON prints (clip)
"""
_read_names, _spell_names = lru_cache(json.loads), lru_cache(json.dumps)  # Nearly all clips have the same measures.


class Tables:
    """A gallery during one transaction. `reading` and `writing` make one."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self.path, self._run = path, database.execute
        self._changed: set[int | None] = set()  # The people whom this transaction changed.

    def fact(self, key: str) -> str:
        """`model` and `face_model` are names or paths. `revision` changes with every write. "" if there is none."""
        return next(_typed(self._run("SELECT value FROM facts WHERE key = ?", [key]), str), [""])[0]

    def set_fact(self, key: str, value: str) -> None:
        self._run("REPLACE INTO facts VALUES (?, ?)", [key, value])

    def changed_since(self, revision: str) -> set[int] | None:
        """The numbers of the people who came, went or changed since `revision`. None if that is no longer known."""
        writes, people = json.loads(self.fact("changes") or "{}"), set()
        while revision in writes:
            revision, changed = writes.pop(revision)
            people.update(changed)
        return people if revision == self.fact("revision") else None

    def revise(self) -> None:
        """End a write: take a new revision, and note what leads to it from the last."""
        writes, revision = json.loads(self.fact("changes") or "{}"), secrets.token_hex(8)
        if len(self._changed) <= NOTED_PEOPLE:
            writes[self.fact("revision")] = revision, list(self._changed)
        self.set_fact("changes", json.dumps(dict(list(writes.items())[-NOTED_WRITES:])))
        self.set_fact("revision", revision)

    def extractors(self, modality: str = VOICE) -> dict[str, int]:
        """The size of each extractor's vectors."""
        return dict(
            _typed(self._run("SELECT extractor, size FROM extractors WHERE modality = ?", [modality]), str, int)
        )

    def check_extractors(self, wanted: Iterable[str], modality: str = VOICE) -> None:
        """Refuse an extractor that the gallery's people were not enrolled with."""
        if (known := self.extractors(modality)) and (others := set(wanted) - set(known)):
            model = self.fact(MODEL_FACTS.get(modality, "")) or "another model"
            raise ModelError(
                f"{self.path}: was made with {model} (extractor {min(known)}), and "
                f"the extractor {min(others) or 'of these vectors'} does not match. "
                "Use that model, or enrol the recordings again into a new gallery."
            )

    def names(self) -> dict[int, str]:
        return dict(_typed(self._run("SELECT id, name FROM people ORDER BY id"), int, str))

    def count(self) -> int:
        return next(self._run("SELECT count(*) FROM people"))[0]

    def people(self) -> list[Person]:
        rows = self._run(
            """SELECT name, count(*), total(seconds), sum(face) FROM people JOIN
            (SELECT person, max(seconds) AS seconds, max(modality = ?) AS face FROM prints GROUP BY person, clip)
            ON person = id GROUP BY id""",
            [FACE],
        )
        return sorted(
            (Person(*row) for row in _typed(rows, str)), key=lambda person: (person.name.casefold(), person.name)
        )

    def find(self, name: str) -> int | None:
        return next(self._run("SELECT id FROM people WHERE key = ?", [name_key(name)]), [None])[0]

    def person(self, name: str) -> int:
        """The number of a person who must be there."""
        if (number := self.find(name)) is not None:
            return number
        name = person_name(name)
        known = {other.casefold(): other for (other,) in _typed(self._run("SELECT name FROM people LIMIT 5000"), str)}
        alike = get_close_matches(name.casefold(), known, 1, 0.75)
        fix = f"Did you mean {known[alike[0]]}?" if alike else "See `earmark gallery list`."
        raise UnknownPersonError(f"{self.path}: has nobody named {name}. {fix}")

    def name(self, person: int) -> str:
        return next(_typed(self._run("SELECT name FROM people WHERE id = ?", [person]), str))[0]

    def holders(self, clip: str) -> list[str]:
        """The names of the people who have this clip."""
        rows = self._run("SELECT DISTINCT name FROM prints JOIN people ON person = id WHERE clip = ?", [clip])
        return [name for (name,) in rows]

    def voiceprints(
        self, extractor: str, people: Iterable[int] | None = None, modality: str = VOICE
    ) -> tuple[np.ndarray, Voiceprints]:
        """The number of each clip's person, and its voiceprint, whose id is its hash. By default, everybody's."""
        query = "SELECT person, clip, seconds, quality_names, quality, vector FROM prints"
        query += " WHERE modality = ? AND extractor = ?"
        rows: Iterable[Any] = (
            self._run(query, [modality, extractor])
            if people is None
            else (row for one in people for row in self._run(f"{query} AND person = ?", [modality, extractor, one]))
        )
        owners, clips, seconds, blobs = [], [], [], bytearray()
        alike: dict[str, tuple[list[int], bytearray]] = defaultdict(lambda: ([], bytearray()))  # By their measures.
        for row, (person, clip, speech, names, values, vector) in enumerate(rows):
            owners.append(person)
            clips.append(clip)
            seconds.append(speech)
            blobs += vector
            places, measured = alike[names]
            places.append(row)
            measured += values
        quality: dict[str, np.ndarray] = {}
        for names, (places, measured) in alike.items():
            table = np.frombuffer(measured, "<f8").reshape(len(places), -1)
            for name, column in zip(_read_names(names), table.T, strict=True):
                quality.setdefault(name, np.full(len(clips), np.nan))[places] = column
        vectors = _vectors(blobs).reshape(len(clips), self.extractors(modality).get(extractor, 0))
        voiceprints = Voiceprints(clips, vectors, extractor, np.array(seconds, float), quality, clips)
        return np.array(owners, np.intp), voiceprints

    def entries(self, people: Iterable[int] | None = None) -> Iterator[Entry]:
        query = """SELECT name, source, modality, extractor, clip, seconds, quality_names, quality, vector
            FROM prints JOIN people ON person = id WHERE person = ? ORDER BY prints.rowid"""
        for person in self.names() if people is None else people:
            rows = _typed(self._run(query, [person]), str, str, str, str, str, float | None)
            for name, source, modality, extractor, clip, seconds, names, values, vector in rows:
                quality = dict(zip(_read_names(names), np.frombuffer(values, "<f8").tolist(), strict=True))
                seconds = np.nan if seconds is None else seconds
                voiceprint = Voiceprint(_vectors(vector), extractor, seconds, quality, clip)
                yield Entry(name, source, voiceprint, modality)

    def add(self, entries: Sequence[Entry], model: str) -> list[bool]:
        """Store entries, and say of each whether it was new. A gallery with no voice yet takes `model` as its own."""
        if not self.extractors():
            self.set_fact("model", model)
        kinds = {(each.modality, each.voiceprint.extractor, each.voiceprint.vector.size) for each in entries}
        for modality, extractor, _ in kinds:
            self.check_extractors([extractor], modality)
        for modality, extractor, size in sorted(kinds):
            self._run("INSERT OR IGNORE INTO extractors VALUES (?, ?, ?)", [modality, extractor, size])
            if (usual := self.extractors(modality)[extractor]) != size:
                raise ModelError(f"{self.path}: cannot mix vectors of {usual} and {size} values. Embed with one model.")
        numbers = {
            name: self.find(name)
            or self._run("INSERT INTO people (key, name) VALUES (?, ?)", [name_key(name), person_name(name)]).lastrowid
            for name in dict.fromkeys(each.name for each in entries)
        }
        self._changed.update(numbers.values())
        insert = "INSERT INTO prints VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        return [self._run(insert, [numbers[each.name], *_columns(each)]).rowcount > 0 for each in entries]

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        person, other = self.person(old), self.find(new)
        self._changed |= {person, other or person}
        if other in (None, person):
            self._run("UPDATE people SET key = ?, name = ? WHERE id = ?", [name_key(new), person_name(new), person])
        elif merge:
            self._run("UPDATE OR IGNORE prints SET person = ? WHERE person = ?", [other, person])
            self.remove(person)
        else:
            raise EarmarkError(
                f"{self.path}: already has {person_name(new)}. Choose another name, or --merge if they are one person."
            )

    def remove(self, person: int, clip: str | None = None) -> None:
        """Delete a person, or one of their clips. Whoever has no clip left goes too."""
        self._changed.add(person)
        self._run(
            "DELETE FROM prints WHERE person = :who AND clip = coalesce(:clip, clip)", {"who": person, "clip": clip}
        )
        self._run("DELETE FROM people WHERE id = ? AND NOT EXISTS (SELECT 1 FROM prints WHERE person = id)", [person])
        self._run(
            """DELETE FROM extractors AS e WHERE NOT EXISTS
            (SELECT 1 FROM prints WHERE modality = e.modality AND extractor = e.extractor)"""
        )
        self.set_fact("unswept", secrets.token_hex(8))


def _columns(entry: Entry) -> list[object]:
    made = entry.voiceprint
    quality = _spell_names(tuple(made.quality)), np.array(list(made.quality.values()), "<f8").tobytes()
    vector = np.asarray(made.vector, "<f4").tobytes()
    return [made.clip_hash, entry.modality, made.extractor, entry.source, float(made.speech_seconds), *quality, vector]


def _typed(rows: Iterable[Any], *types: Any) -> Iterator[Any]:
    """Check the first cells of each row. SQLite keeps a cell's type beside it, where damage can change it."""
    for row in rows:
        if not all(map(isinstance, row, types)):
            raise ValueError("a cell has the wrong type")
        yield row


def _vectors(stored: bytes | bytearray) -> np.ndarray:
    """SQLite keeps no checksums, so this is all the damage to a vector that shows."""
    values = np.frombuffer(stored, "<f4")
    if not np.isfinite(values).all():
        raise ValueError("a voiceprint holds NaN or infinity")
    return values
