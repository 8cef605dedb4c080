r"""Names in space-separated files: `my clip.wav` is written `my\x20clip.wav`.

The web's `%20` would not do: downloaded files really have it in their names, and lists that name them must still work.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence

_CODE = r"(?:x[0-9a-f]{2}|u[0-9a-f]{4})"
# Surrogates stand for bytes of a file name that are not UTF-8.
_UNWRITABLE = r"[\s\x00-\x1f\x7f\ufeff\ud800-\udfff]"
_TO_ESCAPE = re.compile(rf"""{_UNWRITABLE}|^["'\u201c]|^#\Z|\\(?={_CODE})""")
_ESCAPED = re.compile(rf"""{_UNWRITABLE}|["'\u201c#\\]""")
_ESCAPE = re.compile(rf"\\{_CODE}")


def _character(code: str) -> str | None:
    r"""What a code such as `\x20` stands for, or None if it is plain text, as in the Windows path `set\x86`."""
    character = chr(int(code[2:], 16))
    return character if _ESCAPED.match(character) else None


def escape(name: str) -> str:
    """Spell `name` as one field. A name with no white space and no opening quote nearly always stays as it is."""
    if name.isprintable() and " " not in name and "\\" not in name and name[:1] not in "\"'\u201c#":
        return name  # Several times faster than the pattern.

    def spell(match: re.Match[str]) -> str:
        code = _ESCAPE.match(name, match.start())
        if code and _character(code[0]) is None:
            return match[0]
        point = ord(match[0])
        return f"\\x{point:02x}" if point < 256 else f"\\u{point:04x}"

    return _TO_ESCAPE.sub(spell, name)


def unescape(field: str) -> str:
    """Undo `escape`."""
    return _ESCAPE.sub(lambda code: _character(code[0]) or code[0], field) if "\\" in field else field


def plain_name(name: str) -> str:
    """One spelling for names that look the same: macOS splits accents from letters, and editors vary the spaces."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def find_names(names: Sequence[str], places: Mapping[str, int]) -> list[int]:
    """The place of each name, or -1. A name that is not there as it is spelled may match one that looks the same."""
    found = [places.get(name, -1) for name in names]
    if -1 not in found:
        return found
    alike = {plain_name(name): place for name, place in places.items() if not name.isascii()}
    for i, name in enumerate(names):
        if found[i] < 0:
            found[i] = alike.get(plain := plain_name(name), -1 if name.isascii() else places.get(plain, -1))
    return found
