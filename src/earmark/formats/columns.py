"""Long lists, read block by block into compact columns."""

import itertools
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from earmark.errors import FormatError
from earmark.formats.names import unescape
from earmark.formats.paths import PathLike
from earmark.formats.table import FAILED_CELL, Layout, ListKind, find_layout, no_rows
from earmark.formats.text import block_lines, number, read_blocks

SAMPLE_CHARACTERS = 1 << 19


@dataclass(frozen=True, eq=False)
class Column:
    """A column of text that keeps each distinct value once."""

    values: list[str]  # In order of first appearance.
    index: np.ndarray  # (N,) int32

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        places: dict[str, int] = {}
        index = np.fromiter((places.setdefault(text, len(places)) for text in texts), np.int32)
        return cls(list(places), index)

    def renamed(self, values: Sequence[str]) -> Self:
        """The column with `values` in place of its own. Those that have become equal are merged."""
        merged = self.of(values)
        return type(self)(merged.values, self.index if len(merged.values) == len(values) else merged.index[self.index])

    def take(self, rows: np.ndarray | slice) -> Self:
        """The column at `rows`, without the values that no longer occur."""
        index = self.index[rows]
        used = pl.Series(index).unique(maintain_order=True).to_numpy()
        places = np.zeros(len(self.values), np.int32)
        places[used] = np.arange(len(used))
        return type(self)([self.values[place] for place in used.tolist()], places[index])


def read_columns(path: PathLike, kind: ListKind) -> tuple[dict[str, Column], np.ndarray | None]:
    """Read a list as its columns of text, by role, and its "score" column if it has one."""
    blocks = read_blocks(path)
    start = next(blocks, "")
    sample = start[: start.find("\n", SAMPLE_CHARACTERS) + 1 or None]
    layout = find_layout(path, list(block_lines(sample)), kind)
    # With categories of its own, a column's codes are dense and agree from block to block.
    types: dict[str, pl.DataType] = {
        role: pl.Float64()
        if role == "score" and role in kind.checks
        else pl.Categorical(pl.Categories(uuid.uuid4().hex))
        for role in layout.roles
    }
    frames, line = [], layout.first_line
    for text in itertools.chain(start.split("\n", line - 1)[line - 1 :], blocks):
        frame = _read_tidy(text, layout, types)
        if frame is None and layout.delimiter == " ":
            frame = _read_tidy(_single_spaced(text), layout, types)
        frames.append(_read_untidy(path, text, line, layout, types) if frame is None else frame)
        line += text.count("\n")
    if not sum(map(len, frames)):
        raise no_rows(path, kind)
    table = pl.concat(frames, rechunk=False)
    columns = {role: _column(table[role]) for role in layout.roles if types[role] != pl.Float64}
    if blank := [role for role in kind.required if role in columns and "" in columns[role].values]:
        raise FormatError(f"{path}: a line has only spaces as its {blank[0]}. Write it like {kind.example}.")
    return columns, table["score"].to_numpy(writable=True) if types.get("score") == pl.Float64 else None


def _read_tidy(text: str, layout: Layout, types: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """Read a block at Polars' speed, or return None if any line needs a closer look."""
    marks = "\ufeff\t\"'\u201c" if layout.delimiter == " " else "\ufeff"
    if any(mark in text for mark in marks):
        return None
    if "#" in text and (text.lstrip().startswith("#") or "\n#" in text or FAILED_CELL.search(text)):
        return None
    try:
        frame = pl.read_csv(text.encode(), has_header=False, separator=layout.delimiter, schema=types)
    except pl.exceptions.PolarsError:
        return None
    if any(frame.null_count().row(0)):
        frame = frame.filter(~pl.all_horizontal(pl.all().is_null()))
        if any(frame.null_count().row(0)):
            return None
    texts = frame.select(pl.selectors.categorical())
    if '"' in text and any(series.unique().cast(pl.String).str.contains('["\n]').any() for series in texts):
        return None
    for role, check in layout.kind.checks.items():
        if role != "score" and role in types and not all(check(value.strip()) for value in frame[role].unique()):
            return None
    return None if layout.header and layout.header.strip() in text else frame


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _read_untidy(path: PathLike, text: str, line: int, layout: Layout, types: dict[str, pl.DataType]) -> pl.DataFrame:
    rows = [fields for _, fields in layout.rows(path, block_lines(text, line))]
    columns: dict[str, Sequence[object]] = {role: [row[i] for row in rows] for i, role in enumerate(layout.roles)}
    if types.get("score") == pl.Float64:
        columns["score"] = [number(str(field)) for field in columns["score"]]  # An empty cell or "NA" becomes NaN.
    return pl.DataFrame(columns, schema=types)


def _column(series: pl.Series) -> Column:
    distinct = series.unique(maintain_order=True)
    codes = distinct.to_physical().to_numpy()
    places = np.zeros(codes.max() + 1, np.int32)
    places[codes] = np.arange(len(codes))
    texts = distinct.cast(pl.String)
    column = Column(texts.to_list(), places[series.to_physical().to_numpy()])
    if not texts.str.contains(r"[\s\\]").any():
        return column
    return column.renamed([unescape(value.strip()) for value in column.values])
