"""Seeded damage, what every reader must make of it, and a full disk."""

import random
import re
import warnings
from contextlib import contextmanager

import pytest

from earmark.errors import EarmarkError, EarmarkWarning

NUMBERS = [b"\xff" * 4, b"\xff" * 8, bytes(4), b"\x7f\xff\xff\xff", b"\xff\xff\xff\x7f", b"\0\0\0\1", b"\1\0\0\0"]
WORDS = [
    *"\"',;|#:-/\\[]{} \t\r\n\x0b\x1a\ufeff\xb2",
    *("", "# ", "\n\u2003\n", "\\x00", "\\udc80", "nan", "inf", "1e30", "1e999", "9" * 5000, "null", "label", "#N/A"),
]


@contextmanager
def room_for(size):
    """No file can grow past `size`, as on a disk that is full."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def garbled_bytes(content, seed):
    """Wrong bytes, absurd numbers, holes and cuts, mostly near the ends, where headers and indexes are."""
    rng, data = random.Random(seed), bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        near = rng.randrange(min(len(data), rng.choice([60, 300])))
        at = rng.choice([near, near, len(data) - 1 - near, rng.randrange(len(data))])
        number, hole = rng.choice(NUMBERS), rng.randrange(1, 40)
        size, new = rng.choice([(1, rng.randbytes(1)), (len(number), number), (hole, b"\0"), (0, rng.randbytes(3))])
        data[at : at + size] = new
    return bytes(data if seed % 10 else data[: rng.randrange(len(data))])


def garbled_text(content, seed):
    """Odd words and marks in place of, or beside, fields and delimiters."""
    rng, pieces = random.Random(seed), re.split(rb"([ ,\t\n:])", content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, word = rng.randrange(len(pieces)), rng.choice(WORDS).encode()
        pieces[at] = rng.choice([word, word, word + pieces[at], pieces[at] + word])
    return b"".join(pieces)


def outcomes(read, path, contents, capfd):
    """What `read` gives for each content, and whether it warned. Anything else must be an error that names the place.

    No library may raise, warn or print on its own.
    """
    results = []
    for number, content in enumerate(contents):
        path.write_bytes(content)
        capfd.readouterr()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", EarmarkWarning)
            try:
                results.append((read(path), bool(caught)))
            except EarmarkError as error:
                assert str(path.parent) in str(error), number
        assert {warning.category for warning in caught} <= {EarmarkWarning}, number
        assert capfd.readouterr() == ("", ""), number
    return results
