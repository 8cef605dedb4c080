"""What is kept of a clip."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from earmark.errors import FormatError, ModelError
from earmark.formats.names import find_names


@dataclass(frozen=True, eq=False)
class Voiceprint:
    """All that scoring needs of one clip."""

    vector: np.ndarray  # (D,) float32, as the extractor gave it.
    extractor: str  # The extractor's id, or "" if unknown.
    speech_seconds: float  # NaN if unknown.
    quality: Mapping[str, float] = field(default_factory=dict)  # Named measures. An absent one is unknown.
    clip_hash: str = ""  # Of the samples, or "" if unknown.

    def as_json(self) -> dict[str, object]:
        """The measures, without the vector."""
        return {"speech_seconds": self.speech_seconds, **self.quality}


@dataclass(frozen=True, eq=False)
class Voiceprints:
    """The voiceprints of N clips from one extractor, by column."""

    ids: list[str]
    vectors: np.ndarray  # (N, D) float32
    extractor: str
    speech_seconds: np.ndarray  # (N,), NaN where unknown.
    quality: Mapping[str, np.ndarray]  # Each (N,), NaN where unknown.
    clip_hashes: list[str]

    def __post_init__(self) -> None:
        columns: list[Sized] = [self.vectors, self.speech_seconds, self.clip_hashes, *self.quality.values()]
        if self.vectors.ndim != 2 or any(len(column) != len(self.ids) for column in columns):
            raise FormatError(
                f"{len(self.ids)} ids do not match vectors of shape {self.vectors.shape} and their measures. "
                "Give one row for each id."
            )

    @classmethod
    def from_vectors(cls, ids: Iterable[str], vectors: np.ndarray, extractor: str = "") -> Self:
        """Voiceprints of unknown quality, from `vectors` of shape (N, D)."""
        names = list(ids)
        unknown = np.full(len(names), np.nan)
        return cls(names, np.asarray(vectors, dtype=np.float32), extractor, unknown, {}, [""] * len(names))

    @classmethod
    def stack(cls, ids: Iterable[str], voiceprints: Iterable[Voiceprint]) -> Self:
        """Put single voiceprints together. A measure that one of them lacks is NaN there."""
        rows = list(voiceprints)
        extractor = same_extractor(*{row.extractor for row in rows})
        _same_size({row.vector.size for row in rows})
        measures = dict.fromkeys(name for row in rows for name in row.quality)
        return cls(
            list(ids),
            np.array([row.vector for row in rows], dtype=np.float32) if rows else np.empty((0, 0), np.float32),
            extractor,
            np.array([row.speech_seconds for row in rows], dtype=float),
            {name: np.array([row.quality.get(name, np.nan) for row in rows], dtype=float) for name in measures},
            [row.clip_hash for row in rows],
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Put sets of voiceprints end to end."""
        if len(parts) < 2:
            return parts[0] if parts else cls.stack([], [])
        extractor = same_extractor(*(part.extractor for part in parts))
        _same_size({part.vectors.shape[1] for part in parts})
        return cls(
            [name for part in parts for name in part.ids],
            np.concatenate([part.vectors for part in parts]),
            extractor,
            np.concatenate([part.speech_seconds for part in parts]),
            {
                name: np.concatenate([part.quality.get(name, np.full(len(part), np.nan)) for part in parts])
                for name in dict.fromkeys(name for part in parts for name in part.quality)
            },
            [clip_hash for part in parts for clip_hash in part.clip_hashes],
        )

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[Voiceprint]:
        return (self[row] for row in range(len(self)))

    def __contains__(self, name: object) -> bool:
        return name in self._rows

    def __getitem__(self, key: int | str) -> Voiceprint:
        """One voiceprint, by row or by id."""
        row = self.rows([key])[0] if isinstance(key, str) else key
        known = {name: float(values[row]) for name, values in self.quality.items() if not np.isnan(values[row])}
        seconds = float(self.speech_seconds[row])
        return Voiceprint(self.vectors[row], self.extractor, seconds, known, self.clip_hashes[row])

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.ids)}

    def rows(self, ids: Sequence[str]) -> np.ndarray:
        """The row of each id. An unknown id is an error."""
        rows = np.array(find_names(ids, self._rows), dtype=np.intp)
        if absent := [ids[i] for i in np.flatnonzero(rows < 0).tolist()]:
            others = f" and {len(absent) - 1:,} more" if absent[1:] else ""
            hint = f", or spell the ids as the embeddings do ({self.ids[0]})" if self.ids else ""
            raise FormatError(f"There is no embedding for {absent[0]}{others}. Embed what is missing{hint}.")
        return rows

    def take(self, rows: Sequence[int] | np.ndarray | slice) -> Self:
        """The voiceprints at `rows`: indices, a mask or a slice."""
        picked = np.arange(len(self))[rows]
        return type(self)(
            [self.ids[row] for row in picked.tolist()],
            self.vectors[picked],
            self.extractor,
            self.speech_seconds[picked],
            {name: values[picked] for name, values in self.quality.items()},
            [self.clip_hashes[row] for row in picked.tolist()],
        )

    def select(self, ids: Sequence[str]) -> Self:
        """The voiceprints of `ids`, in that order."""
        return self.take(self.rows(ids))

    def check(self) -> None:
        """Refuse what must never be stored or scored: a repeated id, or a vector that points nowhere."""
        if len(self._rows) < len(self):
            raise FormatError(f"the id {Counter(self.ids).most_common(1)[0][0]} is repeated. Keep one vector for it.")
        broken = np.flatnonzero(~(np.isfinite(self.vectors).all(axis=1) & (self.vectors != 0).any(axis=1)))
        if len(broken):
            raise FormatError(
                f"the vector of {self.ids[broken[0]]} is NaN, infinite or all zero "
                f"({len(broken):,} of {len(self):,} are). Embed those clips again, or leave them out."
            )


def same_extractor(*extractors: str) -> str:
    """The one extractor id among `extractors`, or "" if any is unknown. Two different ids are an error."""
    if len(known := sorted(set(extractors) - {""})) > 1:
        raise ModelError(
            f"Voiceprints of the extractors {known[0]} and {known[1]} cannot be mixed. Embed every clip with one model."
        )
    return known[0] if known and all(extractors) else ""


def _same_size(sizes: set[int]) -> None:
    if len(sizes) > 1:
        raise ModelError(f"Vectors of {min(sizes)} and {max(sizes)} values cannot be mixed. Embed all with one model.")
