"""The gallery file: one SQLite database, used in transactions.

Every release opens every earlier version. Add a column without raising VERSION only if old readers may ignore it.
"""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from earmark.errors import EarmarkError, FormatError, printable
from earmark.formats.gallery_tables import TABLES, Tables
from earmark.formats.paths import exists

VERSION = 1
APPLICATION_ID = int.from_bytes(b"Earm")
PATIENCE = 60  # Seconds to wait for another writer.
_OPENING = threading.Lock()  # Closing any handle of a file drops the locks that the whole process holds on it.


@contextmanager
def reading(path: Path, *, missing_ok: bool = False) -> Iterator[Tables]:
    """One consistent view. With `missing_ok`, a gallery that does not exist yet is empty."""
    if not missing_ok or exists(path):
        with _connection(path) as database:
            database.execute("BEGIN")
            if _is_made(path, database):
                yield Tables(path, database)
                return
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(TABLES)
        yield Tables(path, database)


@contextmanager
def writing(path: Path, *, create: bool = False) -> Iterator[Tables]:
    """All of the block's changes are on the disk when it ends, or else none is."""
    with _connection(path, create=create) as database:
        database.execute("BEGIN IMMEDIATE")
        if not _is_made(path, database):
            path.chmod(0o600)
            for statement in *TABLES.split(";"), f"PRAGMA application_id = {APPLICATION_ID}":
                database.execute(statement)
            database.execute(f"PRAGMA user_version = {VERSION}")
        yield (tables := Tables(path, database))
        tables.revise()
        database.execute("COMMIT")


def sweep(path: Path) -> None:
    """Rebuild the file if anything was removed: deleting zeroes a row, but not the copies left as pages were split.

    The need is noted in the file, so a sweep that a crash or a full disk cut short is made up for by the next.
    """
    with reading(path) as tables:
        removal = tables.fact("unswept")
    if not removal:
        return
    try:
        with _connection(path) as database:
            database.execute("VACUUM")
            database.execute("DELETE FROM facts WHERE key = 'unswept' AND value = ?", [removal])
    except EarmarkError as error:
        raise EarmarkError(
            f"{error} What was forgotten is gone, but may leave traces until you repeat this."
        ) from error


def _is_made(path: Path, database: sqlite3.Connection) -> bool:
    """An empty file is a gallery whose first enrolment has not been confirmed."""
    application, version, changes = (
        database.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("application_id", "user_version", "schema_version")
    )
    if application != APPLICATION_ID and (application or changes or path.stat().st_size):
        raise _not_a_gallery(path)
    if version > VERSION:
        raise FormatError(f"{path}: has format version {version}, and this Earmark reads up to {VERSION}. Upgrade it.")
    return application == APPLICATION_ID


class _Patient(sqlite3.Connection):
    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        """Wait for a lock in short spells, since Ctrl-C cannot stop SQLite while it waits."""
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return super().execute(sql, parameters)
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def _connection(path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    """A connection for each transaction lets threads, forks and other programs share a gallery."""
    try:
        with _OPENING:
            if create and not exists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    path.resolve().touch(0o600, exist_ok=False)
            if not path.is_file():
                cause = "is not a gallery file" if exists(path) else "does not exist"
                raise FormatError(f"{path}: {cause}. Check the path, or start a gallery with `earmark enroll`.")
            database = sqlite3.connect(path.absolute(), timeout=0.2, isolation_level=None, factory=_Patient)
        with closing(database):
            # The rollback journal goes with each commit, whereas a write-ahead log would keep forgotten people.
            for setting in "secure_delete = ON", "synchronous = EXTRA", "fullfsync = ON", "temp_store = MEMORY":
                database.execute(f"PRAGMA {setting}")
            yield database
    except OSError as error:
        raise EarmarkError(f"{path}: cannot be used ({error.strerror}). Choose another path, or make room.") from error
    except (sqlite3.Error, ValueError, TypeError, OverflowError) as error:
        raise _explained(path, error) from error


def _not_a_gallery(path: Path) -> FormatError:
    return FormatError(f"{path}: is not an Earmark gallery. Check the path, and that the gallery comes first.")


def _explained(path: Path, error: Exception) -> EarmarkError:
    match _code(error):
        case sqlite3.SQLITE_NOTADB:
            return _not_a_gallery(path)
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return EarmarkError(f"{path}: the disk is full or failing. What was confirmed before is safe. Make room.")
        case sqlite3.SQLITE_BUSY:
            return EarmarkError(f"{path}: another program has kept it locked for {PATIENCE} s. Try again later.")
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return EarmarkError(f"{path}: cannot be used ({error}). Check who may write to it and to its folder.")
    return FormatError(f"{path}: is damaged ({printable(str(error)[:100])}). Restore it from a copy.")
