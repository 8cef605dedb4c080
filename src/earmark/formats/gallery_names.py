"""People's names, which are users' text."""

import re
import unicodedata

from earmark.errors import FormatError
from earmark.formats.names import plain_name
from earmark.formats.text import excerpt

LONGEST = 200
# Marks that come along unseen when text is pasted, or that turn the rest of a line round. Joiners stay: Persian and
# emoji are spelled with them.
_UNSEEN = re.compile("[\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SMART = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013", "''\"\"--")


def person_name(text: str) -> str:
    """The name as it is kept and shown: one line, which cannot steer a terminal."""
    if not isinstance(text, str):
        raise FormatError(f"A name must be text, not {type(text).__name__}. Give the name first, as a string.")
    name = plain_name(_UNSEEN.sub("", text))
    if not name.strip(" \u200c\u200d"):
        raise FormatError("The name is empty. Give the person a name.")
    if len(name) > LONGEST:
        raise FormatError(f"The name {excerpt(name)} has {len(name):,} characters. Use at most {LONGEST}.")
    if _NOT_TEXT.search(name):
        raise FormatError(f"The name {excerpt(name)} holds a control character, or bytes that are not text. Retype it.")
    return name


def name_key(text: str) -> str:
    """What two spellings of one name share, whatever keyboard typed them. Case counts, as it does in ids."""
    return unicodedata.normalize("NFKC", person_name(text)).translate(_SMART)
