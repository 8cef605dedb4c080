"""Where a recipe's data is: a TOML file that names it, or a folder laid out like the test data."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from earmark.errors import FormatError
from earmark.formats.clip import Clip
from earmark.formats.inputs import find_clips
from earmark.formats.paths import absolute
from earmark.training.settings import read_toml

Read = TypeVar("Read")
SHARED_ROLES = ("folder", "train", "rooms", "noise", "music", "babble")  # They may stand above every recipe's table.


@dataclass(frozen=True, eq=False)
class Data:
    """A role, such as `train`, is given a path, a table such as `{ voxceleb = "path" }`, or a list of those."""

    source: Path  # The TOML file, or the folder.
    named: Mapping[str, Any]  # By role.
    roles: Mapping[str, str]  # What each is, for messages.
    allow_commands: bool = False

    def __contains__(self, role: str) -> bool:
        return role in self.named

    def inside(self, relative: str, role: str) -> Path:
        """A part of the folder that is laid out like the test data. It stands in for a `role` that is not named."""
        if "folder" not in self:
            raise FormatError(f'{self.source}: does not name {self.roles[role]}. Add the line {role} = "PATH".')
        if not (path := self.path("folder") / relative).exists():
            raise FormatError(f"{path}: is missing, and is to hold {self.roles[role]}. Add it, or name {role} in TOML.")
        return path

    def has_inside(self, relative: str) -> bool:
        return "folder" in self and (self.path("folder") / relative).exists()

    def path(self, role: str) -> Path:
        return self._path(role, self.named[role])

    def clips(
        self, role: str, relative: str, readers: Mapping[str, Callable[..., list[Clip]]] | None = None
    ) -> list[Clip]:
        """The clips that are named for `role`, or else those at `relative` in the folder. A bare path is any INPUT."""
        if role not in self:
            return find_clips(self.inside(relative, role))
        sets = self.read(role, partial(find_clips, allow_commands=self.allow_commands), readers or {})
        if len(sets) == 1:
            return sets[0]
        return [replace(clip, id=f"{number}/{clip.id}") for number, own in enumerate(sets, 1) for clip in own]

    def read(self, role: str, plain: Callable[..., Read], readers: Mapping[str, Callable[..., Read]]) -> list[Read]:
        """Read each source of `role`. A table's other keys go to its reader, as paths where it takes paths."""
        results = []
        for source in sources if isinstance(sources := self.named[role], list) and sources else [sources]:
            if not isinstance(source, dict):
                results.append(plain(self._path(role, source)))
                continue
            if len(kinds := source.keys() & readers.keys()) != 1:
                tables = f", or a table with one of the keys {', '.join(readers)}" if readers else ""
                raise FormatError(f"{self.source}: {role} is {source!r}. Make it a quoted path{tables}.")
            options, reader = dict(source), readers[kind := kinds.pop()]
            path = self._path(role, options.pop(kind))
            takes = {name: each.annotation for name, each in list(inspect.signature(reader).parameters.items())[1:]}
            for name, value in options.items():
                if name not in takes or not isinstance(value, str):
                    choice = f"It takes {' and '.join(takes)}, in quotes" if takes else "Take it out"
                    raise FormatError(f"{self.source}: {kind} in {role} does not take {name} = {value!r}. {choice}.")
                options[name] = self._path(role, value) if takes[name] == Path | None else value
            results.append(reader(path, **options))
        return results

    def _path(self, role: str, value: object) -> Path:
        if not isinstance(value, str) or not value:
            raise FormatError(f"{self.source}: {role} is {value!r}. Make it a quoted path.")
        if not (path := absolute(self.source.parent / Path(value).expanduser())).exists():
            raise FormatError(f"{self.source}: {role} names {path}, which does not exist. Paths start from this file.")
        return path


def read_data(
    path: Path, recipe: str, roles: Mapping[str, str], recipes: Collection[str], *, allow_commands: bool = False
) -> Data:
    """A key in the table `[recipe]` wins over one above the tables. A wrong key is an error, never a default."""
    if path.is_dir():
        return Data(path, {"folder": str(absolute(path))}, roles, allow_commands)
    table = read_toml(path)
    if not isinstance(own := table.get(recipe, {}), dict):
        raise FormatError(f"{path}: {recipe} is {own!r}. Make it a table, under a line [{recipe}].")
    shared = {role: value for role, value in table.items() if role not in recipes}
    for role in [*(shared.keys() - SHARED_ROLES), *own]:
        if role not in ("folder", *roles):
            raise FormatError(f"{path}: {recipe} takes no data named {role!r}. Choose from folder, {', '.join(roles)}.")
    return Data(path, shared | own, roles, allow_commands)
