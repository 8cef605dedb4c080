"""A gallery as text: JSON lines that hold everything, or a table of its people for a spreadsheet."""

import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from earmark.errors import EarmarkError, FormatError, printable
from earmark.formats.gallery import VERSION
from earmark.formats.gallery_names import person_name
from earmark.formats.gallery_records import Entry, Person
from earmark.formats.text import read_lines
from earmark.formats.voiceprint import Voiceprint
from earmark.output import whole

FORMAT = "earmark gallery"
_SPELLED_AT_ONCE = 4096
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def write_export(path: Path, model: str, entries: Sequence[Entry]) -> None:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with _private(path, "utf-8") as file:
        print(json.dumps({"format": FORMAT, "version": VERSION, "model": model, "entries": len(entries)}), file=file)
        for entry, vector in zip(entries, _vector_texts(entries), strict=True):
            made = entry.voiceprint
            fields = {
                "name": entry.name,
                "source": entry.source,
                "clip": made.clip_hash,
                "modality": entry.modality,
                "extractor": made.extractor,
                "speech_seconds": made.speech_seconds if math.isfinite(made.speech_seconds) else None,
                "quality": {name: value for name, value in made.quality.items() if math.isfinite(value)},
            }
            file.write(f"{encode(fields)[:-1]}, {vector[1:]}\n")


def _vector_texts(entries: Sequence[Entry]) -> Iterator[str]:
    """`{"vector":[...]}` for each entry. Polars spells float32 ten times as fast as Python, and in half the digits."""
    import polars as pl

    for first in range(0, len(entries), _SPELLED_AT_ONCE):
        vectors = [entry.voiceprint.vector for entry in entries[first : first + _SPELLED_AT_ONCE]]
        sizes = sorted({len(vector) for vector in vectors})  # Faces have a size of their own.
        tables = {size: np.array([each for each in vectors if len(each) == size], np.float32) for size in sizes}
        texts = {
            size: iter(pl.DataFrame({"vector": table}).write_ndjson().splitlines()) for size, table in tables.items()
        }
        yield from (next(texts[len(vector)]) for vector in vectors)


def read_export(path: Path) -> tuple[str, list[Entry]]:
    """The model that the gallery remembered, and its entries."""
    model, entries, promised = None, [], 0
    for number, line in read_lines(path):
        try:
            fields = json.loads(line)
            if model is None or "format" in fields:  # Exports may have been joined.
                if fields["version"] > VERSION:
                    raise FormatError(
                        f"it has version {fields['version']}, and this Earmark reads {VERSION}. Upgrade it."
                    )
                model, promised = printable(fields["model"]), promised + fields["entries"]
            else:
                entries.append(_entry(fields))
        except EarmarkError as error:
            raise FormatError(f"{path}, line {number}: {error}") from error
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError) as error:
            raise FormatError(
                f"{path}, line {number}: is cut off, or is not from `earmark gallery export`. Export it again."
            ) from error
    if len(entries) < promised:
        raise FormatError(f"{path}: is cut off, with {len(entries):,} of its {promised:,} entries. Export it again.")
    return model or "", entries


def write_people(path: Path, people: Iterable[Person]) -> None:
    with _private(path, "utf-8-sig") as file:  # Excel takes a file without the mark for a local encoding.
        # Where the list separator is a semicolon, only quotes keep a name in one cell.
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["name", "clips", "speech_seconds"])
        for person in people:
            name = f"'{person.name}" if person.name.startswith(_FORMULA) else person.name
            table.writerow([name, person.clips, round(person.speech_seconds, 2)])


def _entry(fields: dict[str, Any]) -> Entry:
    with np.errstate(over="ignore"):
        vector = np.array(fields["vector"], np.float32)
    if not (vector.ndim == 1 and np.isfinite(vector).all() and vector.any() and re.fullmatch(r"\w+", fields["clip"])):
        raise ValueError("not a voiceprint")
    seconds = math.nan if fields["speech_seconds"] is None else float(fields["speech_seconds"])
    quality = {name: float(value) for name, value in fields["quality"].items()}
    voiceprint = Voiceprint(vector, printable(fields["extractor"]), seconds, quality, fields["clip"])
    return Entry(person_name(fields["name"]), printable(fields["source"]), voiceprint, printable(fields["modality"]))


@contextmanager
def _private(path: Path, encoding: str) -> Iterator[TextIO]:
    with whole(path) as draft:
        draft.touch(0o600)
        with draft.open("w", encoding=encoding, newline="") as file:
            yield file
