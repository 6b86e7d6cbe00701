"""The SQLite file of a run folder. docs/run-folder.md describes its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from ..errors import InputError, RunInterrupted
from .migrations import MIGRATIONS

_APPLICATION_ID = int.from_bytes(b"slot")
# A reader and the writer wait for each other this long.
_BUSY_SECONDS = 120
_TEMPORARY = ""  # SQLite's name for a file that it deletes on closing


@contextmanager
def open_database(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    """Also turns SQLite's failures within the block into messages. Only a writer migrates the file."""
    try:
        # Even a reader opens it for writing where it may: it must roll back what a killed writer left.
        address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
        with ExitStack() as stack:
            database = stack.enter_context(closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)))
            if _format_of(database, path) < len(MIGRATIONS):
                if not writing:
                    database.backup(database := stack.enter_context(closing(sqlite3.connect(_TEMPORARY))))
                _migrate(database, path)
            # The journal mode stays the default, since WAL is unsafe on NFS.
            database.execute("PRAGMA cache_size = -32768")
            yield database
    except sqlite3.DatabaseError as error:
        cause = getattr(error, "sqlite_errorname", "")
        if cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise InputError(f"{path} is damaged ({error}). Restore it, or use another folder.") from None
        if isinstance(error, sqlite3.OperationalError):
            raise RunInterrupted(f"Cannot use {path}: {error}. What was stored is kept.") from None
        raise


def _format_of(database: sqlite3.Connection, path: Path) -> int:
    version, application, tables = database.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if application != _APPLICATION_ID and tables:
        raise InputError(f"{path} is another program's database.")
    if version > len(MIGRATIONS):
        raise InputError(f"{path} was written by a newer slotbench (format {version}). Upgrade to open it.")
    return int(version)


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    """In one transaction, so that a kill leaves the old format whole."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        # Another process may have come first.
        for migration in MIGRATIONS[_format_of(database, path) :]:
            migration(database)
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
