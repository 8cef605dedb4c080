"""Boxes that say which face in a video or a photograph is the one to enrol."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from earmark.errors import FormatError, warn
from earmark.formats.labels import CLIP_HEADING, PATH_HEADING
from earmark.formats.names import unescape
from earmark.formats.paths import PathLike
from earmark.formats.table import Fit, ListKind, read_table
from earmark.formats.text import excerpt, number

EDGES = ("left", "top", "right", "bottom")
BOXES = ListKind(
    example="'ann.mp4 2.5 410 96 530 240' (clip, seconds, left, top, right, bottom)",
    headings={
        "clip": f"{CLIP_HEADING}|{PATH_HEADING}|video|photo|image",
        "time": "time|secs?|seconds",
        **{edge: f"{edge}|{axis}" for edge, axis in zip(EDGES, ("x1", "y1", "x2", "y2"), strict=True)},
    },
    required=("clip", "time", *EDGES),
    orders=(f"clip time {' '.join(EDGES)}",),
    checks={role: lambda text: Fit(number(text) is not None) for role in ("time", *EDGES)},
)


@dataclass(frozen=True, order=True)
class Box:
    """A face in the frame at `time` seconds. The edges are pixels of the upright picture, from its top left."""

    time: float
    left: float
    top: float
    right: float
    bottom: float

    def __post_init__(self) -> None:
        finite = all(map(math.isfinite, (self.time, *self.edges)))
        if not (finite and self.time >= 0 and self.right >= self.left + 2 and self.bottom >= self.top + 2):
            raise FormatError(
                f"The box {self} is empty or before the start. Give SECONDS:LEFT,TOP,RIGHT,BOTTOM, "
                "in pixels and with edges, not a width and a height."
            )

    def __str__(self) -> str:
        return f"{round(self.time, 3):.10g}:{','.join(f'{edge:.0f}' for edge in self.edges)}"

    @property
    def edges(self) -> tuple[float, float, float, float]:
        return self.left, self.top, self.right, self.bottom

    @classmethod
    def parse(cls, text: str) -> "Box":
        """Read `SECONDS:LEFT,TOP,RIGHT,BOTTOM`. A photograph needs no seconds."""
        time, _, edges = text.rpartition(":")
        values = [number(part.strip()) for part in (time or "0", *edges.split(","))]
        if len(values) != 5 or None in values:
            raise FormatError(f"The box {excerpt(text)} cannot be read. Write it like 2.5:410,96,530,240.")
        return cls(*(value or 0.0 for value in values))


def read_boxes(path: PathLike) -> dict[str, list[Box]]:
    """The boxes of each clip, from a table with one box a line."""
    layout, rows = read_table(path, BOXES)
    boxes: dict[str, list[Box]] = {}
    for line, fields in rows:
        row = dict(zip(layout.roles, fields, strict=True))
        try:
            box = Box(*(number(row[role]) or 0.0 for role in ("time", *EDGES)))
        except FormatError as error:
            raise FormatError(f"{path}, line {line}: {error}") from None
        boxes.setdefault(unescape(row["clip"]), []).append(box)
    return boxes


def boxes_for(ids: Sequence[str], boxes: PathLike | Mapping[str, Sequence[Box]] | None) -> Mapping[str, Sequence[Box]]:
    """The boxes of the clips to enrol. A list that fits none of them must not pass unnoticed."""
    given = read_boxes(boxes) if isinstance(boxes, str | os.PathLike) else boxes or {}
    if given and ids and given.keys().isdisjoint(ids):
        raise FormatError(f"The boxes are for {min(given)}, which is not enrolled. Name clips like {ids[0]}.")
    if ids and (others := given.keys() - set(ids)):
        warn(
            f"The boxes of {len(others):,} clip(s), such as {min(others)}, are not used, since those are not enrolled."
        )
    return {name: given[name] for name in ids if name in given}
