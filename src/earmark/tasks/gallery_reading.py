"""Read a gallery's voices, ready to be scored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from earmark.errors import FormatError, ModelError
from earmark.formats.gallery import reading
from earmark.formats.gallery_names import person_name
from earmark.formats.gallery_tables import Tables
from earmark.formats.voiceprint import Voiceprints
from earmark.model.folder import ModelData
from earmark.tasks.gallery_model import extractors_of
from earmark.tasks.gallery_search import Search


class Everybody:
    """Keeps a search in step with the file. After a write, only the people whom it changed are read again."""

    def __init__(self, path: Path, model: ModelData) -> None:
        self._path, self._model, self._revision = path, model, ""
        self._search: Search | None = None

    def search(self) -> Search:
        with reading(self._path) as tables:
            revision = tables.fact("revision")
            if self._search and self._revision == revision:
                return self._search
            changed = tables.changed_since(self._revision) if self._search else None
            if changed is None:
                self._search = None  # Frees its memory before the next is read.
            stored = _stored(tables, self._model, None if changed is None else sorted(changed))
            voiced = (person for people, _ in stored for person in people.tolist())
            names = tables.names() if changed is None else {person: tables.name(person) for person in voiced}
        if not all(np.isin(people, list(names)).all() for people, _ in stored):
            raise FormatError(f"{self._path}: is damaged (a clip belongs to nobody). Restore it from a copy.")
        fresh = Search(self._model, names, stored)
        self._search, self._revision = self._search.updated(changed or (), fresh) if self._search else fresh, revision
        return self._search


def read_person(path: Path, model: ModelData, name: str) -> Search:
    with reading(path) as tables:
        person = tables.person(name)
        search = Search(model, {person: name}, _stored(tables, model, [person]))
    if not search.names:
        raise ModelError(f"{path}: has no voiceprint of {person_name(name)} for this model. Enrol a recording.")
    return search


def _stored(tables: Tables, model: ModelData, people: Sequence[int] | None) -> list[tuple[np.ndarray, Voiceprints]]:
    tables.check_extractors(extractors := extractors_of(model))
    stored = [tables.voiceprints(extractor, people) for extractor in extractors]
    if not all(np.isfinite(voiceprints.vectors).all() for _, voiceprints in stored):
        raise FormatError(f"{tables.path}: is damaged (a vector is not finite). Restore it from a copy.")
    return stored
