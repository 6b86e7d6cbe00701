"""The SQLite file of a run folder. docs/run-folder.md describes its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import InputError, RunInterrupted

_APPLICATION_ID = int.from_bytes(b"slot")
# A reader and the writer wait for each other this long.
_BUSY_SECONDS = 120

# The format's version is the number of these that have run. Released ones never change.
MIGRATIONS = (
    """
    CREATE TABLE models (id TEXT PRIMARY KEY, record TEXT NOT NULL);
    CREATE TABLE corpora (checksum TEXT PRIMARY KEY, record TEXT NOT NULL, splits BLOB NOT NULL);
    CREATE TABLE cells (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record TEXT NOT NULL, seed INTEGER NOT NULL
    );
    CREATE TABLE answers (
        cell INTEGER NOT NULL, sentence INTEGER NOT NULL, reply BLOB, settled INTEGER,
        PRIMARY KEY (cell, sentence)
    ) WITHOUT ROWID;
    CREATE TABLE replies (
        key BLOB PRIMARY KEY, text TEXT NOT NULL, outcome TEXT NOT NULL,
        prompt_tokens INTEGER, cached_tokens INTEGER, completion_tokens INTEGER, seconds REAL
    );
    CREATE TABLE selections (
        model TEXT NOT NULL, corpus TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (model, corpus)
    );
    """,
)


@contextmanager
def open_database(path: Path, *, create: bool) -> Iterator[sqlite3.Connection]:
    """Also turns SQLite's failures within the block into messages."""
    try:
        # Even a reader opens it for writing where it may: it must roll back what a killed writer left.
        address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
        with closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)) as database:
            # The journal mode stays the default, since WAL is unsafe on NFS.
            database.execute("PRAGMA cache_size = -32768")
            _migrate(database, path)
            yield database
    except sqlite3.DatabaseError as error:
        cause = getattr(error, "sqlite_errorname", "")
        if cause.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise InputError(f"{path} is damaged ({error}). Restore it, or use another folder.") from None
        if isinstance(error, sqlite3.OperationalError):
            raise RunInterrupted(f"Cannot use {path}: {error}. What was stored is kept.") from None
        raise


def _migrate(database: sqlite3.Connection, path: Path) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    (application,) = database.execute("PRAGMA application_id").fetchone()
    if application != _APPLICATION_ID and database.execute("SELECT 1 FROM sqlite_master").fetchone():
        raise InputError(f"{path} is another program's database.")
    if version > len(MIGRATIONS):
        raise InputError(f"{path} was written by a newer slotbench (format {version}). Upgrade to open it.")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        stamp = f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {number};"
        database.executescript(f"BEGIN; {script} {stamp} COMMIT;")
