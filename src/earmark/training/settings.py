"""Settings are frozen dataclasses that check themselves. A TOML file changes them."""

import difflib
import math
import tomllib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from earmark.errors import EarmarkError
from earmark.frontend.features import PRESETS, FeatureSettings

S = TypeVar("S")
WINDOWS_PATHS = "Write a Windows path in single quotes, or with /."


def require(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise EarmarkError(f"The setting {name} is {value!r}. Make it {wanted}.")


def require_within(settings: object, limits: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in limits.items():
        require(low <= getattr(settings, name) <= high, name, getattr(settings, name), f"{low:g} to {high:g}")


def read_settings(path: Path, defaults: S) -> S:
    """Return the dataclass `defaults` with the changes in a TOML file. Folders are relative to that file."""
    table = read_toml(path)
    try:
        return changed(defaults, table, path.parent)
    except EarmarkError as error:
        raise EarmarkError(f"{path}: {error}") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise EarmarkError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        raise EarmarkError(f"{path}: is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        fix = WINDOWS_PATHS if "\\" in text else 'Write lines such as rate = 0.002 or name = "a".'
        raise EarmarkError(f"{path}: is not TOML: {error}. {fix}") from error
    if odd := next((each for each in _texts(table) if min(each, default=" ") < " "), None):  # The \t of "data\train".
        raise EarmarkError(f"{path}: {odd!r} holds an escape, such as a tab. {WINDOWS_PATHS}")
    return table


def _texts(value: object) -> list[str]:
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in _texts(each)]
    return [value] if isinstance(value, str) else []


def changed(settings: Any, table: Mapping[str, Any], folder: Path = Path()) -> Any:
    """Return a copy of a settings dataclass with the values of `table`, whose tables change nested dataclasses."""
    kinds = get_type_hints(type(settings))
    values: dict[str, Any] = {}
    for name, value in table.items():
        if name not in kinds:
            raise EarmarkError(f"There is no setting {name!r} there. {_suggestion(name, settings)}")
        current = getattr(settings, name)
        if isinstance(current, FeatureSettings) and isinstance(value, str):
            require(value in PRESETS, name, value, f"a table, or one of {', '.join(PRESETS)}")
            values[name] = PRESETS[value]
        elif is_dataclass(current):
            require(isinstance(value, dict), name, value, f"a table, under a line [{name}]")
            values[name] = changed(current, value, folder)
        else:
            values[name] = _typed(name, value, kinds[name])
            if name.endswith(("_folder", "_file")):
                values[name] = str(folder / Path(value).expanduser())
    return replace(settings, **values)


def _typed(name: str, value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Literal:
        require(value in arguments, name, value, f"one of {', '.join(map(str, arguments))}")
        return value
    if origin is tuple:
        require(isinstance(value, list | tuple), name, value, "a list in square brackets")
        return tuple(_typed(name, item, arguments[0]) for item in value)
    if origin is UnionType:  # TOML has no None.
        return _typed(name, value, arguments[0])
    if kind is float:
        require(type(value) in (int, float) and math.isfinite(value), name, value, "a number")
        return float(value)
    require(type(value) is kind, name, value, {int: "a whole number", bool: "true or false"}.get(kind, "quoted text"))
    return value


def _suggestion(name: str, settings: Any) -> str:
    places = {item.name: "" for item in fields(settings)}
    for table in list(places):
        if is_dataclass(nested := getattr(settings, table)):
            places = {item.name: f", under [{table}]" for item in fields(nested)} | places
    if close := difflib.get_close_matches(name.lower(), places, 1):
        return f"Did you mean {close[0]}{places[close[0]]}?"
    return f"Choose from {', '.join(item.name for item in fields(settings))}. Other settings go above the first table."
