"""Lists as people save them: find the delimiter, the header and the meaning of each column."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from earmark.errors import FormatError, warn
from earmark.formats.paths import PathLike
from earmark.formats.text import Line, excerpt, read_lines, split_fields
from earmark.formats.text import number as value_of

DELIMITERS = ("\t", ";", ",", "|", " ")  # The first wins when two fit equally well.
HEAD_LINES = 40  # How far down a header may stand.
SAMPLE_LINES = 200
SAMPLE_WIDTH = 10_000
# What a spreadsheet's formula leaves where it fails. As a name it would make one person of many.
FAILED_CELL = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|average:?", re.IGNORECASE)


class Fit(IntEnum):
    """How well a field suits a role. `1` may be a label, a score or a name, but `target` is surely a label."""

    NO = 0
    MAYBE = 1
    SURELY = 3


@dataclass(frozen=True)
class ListKind:
    """What one kind of list may look like. Each column has a role, such as "enrol" or "score"."""

    example: str  # For messages.
    headings: Mapping[str, str]  # Role -> pattern of its heading, in lower case with letters and digits only.
    required: tuple[str, ...]  # The roles that a header must name.
    orders: tuple[str, ...]  # The roles of the columns, in each form that needs no header.
    checks: Mapping[str, Callable[[str], Fit]] = field(default_factory=dict)  # Other roles take any text.
    ragged: bool = False  # Whether a line may go on past the last role.


@dataclass(frozen=True)
class Layout:
    """How to read the lines of one file."""

    kind: ListKind
    delimiter: str
    roles: tuple[str, ...]  # A column of no known role goes by its heading.
    first_line: int = 1
    header: str = ""

    def fields(self, line: str) -> list[str]:
        fields = split_fields(line, self.delimiter)
        if self.delimiter != " ":
            fields += [""] * (len(self.roles) - len(fields))  # A spreadsheet leaves out empty last cells.
        return fields

    def fault(self, fields: Sequence[str]) -> str:
        """Why `fields` are no row of this list, or "" if they are one."""
        if len(fields) < len(self.roles) or (len(fields) > len(self.roles) and not self.kind.ragged):
            return f"has {len(fields)} fields, not {len(self.roles)}. Mend it, and put names with spaces in quotes"
        for role, text in zip(self.roles, fields, strict=False):
            check = self.kind.checks.get(role)
            if not (check(text) if check else text or role not in self.kind.required):
                cause = f"has {excerpt(text)} as its {role}" if text else f"has no {role}"
                return f"{cause}. Write it like {self.kind.example}"
        return ""

    def evidence(self, fields: Sequence[str]) -> int:
        """0 for fields that are no row of this list, and more the better they fit."""
        if self.fault(fields):
            return 0
        checks = self.kind.checks
        return 1 + sum(checks[role](text) for role, text in zip(self.roles, fields, strict=False) if role in checks)

    def rows(self, path: PathLike, lines: Iterable[Line]) -> Iterator[tuple[int, list[str]]]:
        """Yield the number and fields of each row. A line that is no row, header or comment is an error."""
        for number, line in lines:
            if number < self.first_line or line == self.header or line.lstrip().startswith("# "):
                continue
            fields = self.fields(line)
            if (
                self.delimiter != " "
                and line.count('"') % 2
                and re.search(f'(^|[{self.delimiter}])"[^"]*$', line.replace('""', ""))
            ):
                fault = "opens a quote and does not close it. Close it, and take line breaks out of the cell"
            elif self.delimiter != " " and _is_total(fields):
                warn(f"{path}, line {number}: took {excerpt(line)} for a row of totals.")
                continue
            elif "#" in line and (failed := self._failed_cell(fields)):
                raise FormatError(f"{path}, line {number}: has {failed}, where a formula failed. Mend that cell.")
            else:
                fault = self.fault(fields)
            if not fault:
                yield number, fields
            elif not line.lstrip().startswith("#"):
                raise FormatError(f"{path}, line {number}: {excerpt(line)} {fault}.")

    def _failed_cell(self, fields: Sequence[str]) -> str:
        """A failed score is left to its check, since a trial may have none."""
        cells = zip(self.roles, fields, strict=False)
        failed = ((role, text) for role, text in cells if role in self.kind.headings and FAILED_CELL.fullmatch(text))
        return next((f"{text} as its {role}" for role, text in failed if role != "score"), "")


def _is_total(fields: Sequence[str]) -> bool:
    title, *sums = [text for text in fields if text] or [""]
    return bool(_TOTAL.fullmatch(title)) and all(value_of(text) is not None for text in sums)


def read_table(path: PathLike, kind: ListKind) -> tuple[Layout, list[tuple[int, list[str]]]]:
    """Read a list that is short enough for plain Python."""
    lines = list(read_lines(path))
    layout = find_layout(path, lines, kind)
    if not (rows := list(layout.rows(path, lines))):
        raise no_rows(path, kind)
    return layout, rows


def no_rows(path: PathLike, kind: ListKind) -> FormatError:
    return FormatError(f"{path}: has a header and nothing below it. It needs lines like {kind.example}.")


def find_layout(path: PathLike, lines: Sequence[Line], kind: ListKind) -> Layout:
    """Choose the layout that fits `lines`, which come from the start of the file."""
    rest = lines[HEAD_LINES:]
    sample = [*lines[:HEAD_LINES], *rest[:: 1 + len(rest) // SAMPLE_LINES]]
    sample = [(number, line[:SAMPLE_WIDTH]) for number, line in sample]
    if not sample:
        raise FormatError(f"{path}: is empty. It needs lines like {kind.example}.")
    return _by_header(sample, kind) or _by_content(path, sample, kind)


def _role(heading: str, kind: ListKind) -> str:
    plain = re.sub(r"\(.*?\)|\[.*?\]|[\s_#:'-]", "", heading[:200].lower())  # Units in brackets go too.
    known = (role for role, pattern in kind.headings.items() if re.fullmatch(pattern, plain))
    return next(known, heading.lower())


def _shapes(fields: Iterable[str]) -> set[str]:
    """`utt1 utt2` is a header above file names, but a row above `utt3 utt4`. So numbers are blurred."""
    return {re.sub(r"\d+", "0", text) for text in fields if not text.isdigit()}


def _id_shapes(layout: Layout, sample: Sequence[Line]) -> set[str]:
    """The shapes of the ids in `sample`. A line that holds one of them is neither a header nor a title."""
    rows = [layout.fields(line) for _, line in sample if line != layout.header]
    wanted = set(layout.kind.required) - {"score"}
    return _shapes(text for row in rows for role, text in zip(layout.roles, row, strict=False) if role in wanted)


def _by_header(sample: Sequence[Line], kind: ListKind) -> Layout | None:
    best, most = None, 0.0
    for place, (number, line) in enumerate(sample[:HEAD_LINES]):
        below = sample[place + 1 :]
        for delimiter in reversed(DELIMITERS):
            headings = [heading.lower() for heading in split_fields(line.lstrip("# "), delimiter)]
            roles = [_role(heading, kind) for heading in headings]
            if not set(kind.required) <= set(roles) or (not below and re.search(r"\d", line)):
                continue
            # Of two columns that claim a role, the one whose heading is the role's own name has it, or else the first.
            owner = {role: (headings if role in headings else roles).index(role) for role in roles}
            roles = [role if owner[role] == i else f"{headings[i]}_{i + 1}" for i, role in enumerate(roles)]
            layout = Layout(kind, delimiter, tuple(roles), number + 1, line)
            above = [fields for _, text in sample[:place] if not layout.fault(fields := layout.fields(text))]
            shapes, rows = _id_shapes(layout, below), [layout.fields(text) for _, text in below]
            if any(shapes & _shapes(fields) for fields in [layout.fields(line), *above]):
                continue
            if any(_is_value(role, kind) for role in roles if role not in kind.headings):
                continue
            # A header with a name for every column stands even if the cells below are wrong: the error is then exact.
            named = 2 * sum(len(row) == len(roles) or kind.ragged for row in rows) >= len(rows)
            if named and (evidence := sum(map(layout.evidence, rows)) / max(1, len(rows))) >= most:
                best, most = layout, evidence
    return best


def _is_value(text: str, kind: ListKind) -> bool:
    """Whether `text` is surely a label, a score or a path."""
    return any(check(text) == Fit.SURELY for check in kind.checks.values())


def _by_content(path: PathLike, sample: Sequence[Line], kind: ListKind) -> Layout:
    body = [(number, line) for number, line in sample if not line.lstrip().startswith("# ")]
    layouts = [Layout(kind, delimiter, tuple(order.split())) for delimiter in DELIMITERS for order in kind.orders]
    split = {delimiter: [split_fields(line, delimiter) for _, line in body] for delimiter in DELIMITERS}
    evidence = [[layout.evidence(fields) for fields in split[layout.delimiter]] for layout in layouts]
    totals = [sum(each) for each in evidence]
    best, *rivals = (i for i, total in enumerate(totals) if total == max(totals))
    layout = layouts[best]
    if not totals[best]:
        number, line = (body or sample)[min(1, len(body or sample) - 1)]
        raise FormatError(
            f"{path}, line {number}: cannot tell the columns of {excerpt(line)}. "
            f"Write lines like {kind.example}, or name the columns in a header: {', '.join(kind.headings)}."
        )
    first = next(place for place, fit in enumerate(evidence[best]) if fit)
    if rival := next((layouts[i] for i in rivals if layouts[i].delimiter == layout.delimiter), None):
        raise FormatError(
            f"{path}, line {body[first][0]}: the columns may be '{' '.join(layout.roles)}' or "
            f"'{' '.join(rival.roles)}'. Add a header line that names them."
        )
    _refuse_half_header(path, layout, body[first:])
    shapes = _id_shapes(layout, body[first:])
    for (number, line), fields in zip(body[:first], split[layout.delimiter], strict=False):
        if line.lstrip().startswith("#"):
            continue
        values = len(fields) >= len(layout.roles) and (_is_value(fields[0], kind) or _is_value(fields[-1], kind))
        if values or shapes & _shapes(fields) or first > HEAD_LINES:
            return Layout(kind, layout.delimiter, layout.roles, number)  # A damaged row, which `rows` will report.
        if len(fields) != len(layout.roles) or not any(_role(text, kind) in kind.headings for text in fields):
            warn(f"{path}, line {number}: took {excerpt(line)} for a title.")
    return Layout(kind, layout.delimiter, layout.roles, body[first][0])


def _refuse_half_header(path: PathLike, layout: Layout, lines: Sequence[Line]) -> None:
    """`model,notes` fits an enrolment map as a row, but is a header that lacks a column."""
    (number, line), *below = lines
    kind, fields = layout.kind, layout.fields(line)
    roles = {_role(text, kind) for text in fields} & set(kind.headings)
    words = not any(re.search(r"[\d./\\]", text) or _is_value(text, kind) for text in fields)
    lacking = [role for role in kind.required if role not in roles]
    if roles and lacking and words and below and not _shapes(fields) & _id_shapes(layout, below):
        raise FormatError(
            f"{path}, line {number}: the header {excerpt(line)} names no {lacking[0]} column. "
            f"Head one '{lacking[0]}'. If this line is a row, put a header above it."
        )
