"""Opening a run folder and its database: one writer at a time, and any number of readers."""

import glob
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ..errors import InputError, RunInterrupted
from .migrations import MIGRATIONS
from .store import ReplyCache, Store

DATABASE_NAME = "run.sqlite"
_SUMMARIES = ("record.json", "report.html")
_APPLICATION_ID = int.from_bytes(b"slot")
# A reader and the writer wait for each other this long.
_BUSY_SECONDS = 120
_MAX_RECENT_REPLIES = 10_000
_TEMPORARY = ""  # SQLite's name for a file that it deletes on closing


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    if not (folder / DATABASE_NAME).exists() and (taken := [n for n in _SUMMARIES if (folder / n).exists()]):
        raise InputError(
            f"{folder} is not a run folder, and its {taken[0]} would be lost. Give another --out."
        )
    with _writable(folder):
        try:
            # The operating system releases this lock when its process dies.
            lock = FileLock(folder / f"{DATABASE_NAME}.lock", timeout=0, thread_local=False).acquire()
        except Timeout:
            raise InputError(
                f"Another client is writing to {folder}. Wait for it, or use another folder."
            ) from None
    with (
        lock,
        _open_database(folder / DATABASE_NAME, writing=True) as database,
        Store(folder, database) as store,
    ):
        yield store


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    if not (folder / DATABASE_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {DATABASE_NAME}.")
    with _open_database(folder / DATABASE_NAME, writing=False) as database:
        yield Store(folder, database)


@contextmanager
def caching(file: Path) -> Iterator[ReplyCache]:
    """A database of replies alone, which any number of processes may share. Only its owner can read it."""
    with _writable(file.parent, mode=0o700):
        file.touch(mode=0o600)
    with _open_database(file, writing=True) as database, ReplyCache(database) as cache:
        with suppress(OSError):  # another user's file, or a file system without modes
            file.chmod(0o600)
        yield cache


@contextmanager
def caching_in_memory() -> Iterator[ReplyCache]:
    """A cache of the latest replies that never writes to disk."""
    with closing(sqlite3.connect(":memory:")) as database:
        _migrate(database, Path())
        yield _RecentReplies(database)


class _RecentReplies(ReplyCache):
    def commit(self) -> None:
        self._new_replies = dict(list(self._new_replies.items())[-_MAX_RECENT_REPLIES:])


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which replaces `path` only if the block succeeds. The file mode is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for leftover in path.parent.glob(f".{glob.escape(path.name)}.*"):
        pid = leftover.name.removeprefix(f".{path.name}.")
        if pid.isdecimal() and len(pid) < 9 and not psutil.pid_exists(int(pid)):
            leftover.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        if path.is_file() and not path.is_symlink():
            old = path.stat()
            draft.touch(mode=0o600)
            with suppress(OSError):  # only some users may give a file away
                os.chown(draft, -1, old.st_gid)
                os.chown(draft, old.st_uid, -1)
            yield draft
            shutil.copymode(path, draft)
        else:
            yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writable(folder: Path, mode: int = 0o777) -> Iterator[None]:
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None


@contextmanager
def _open_database(path: Path, *, writing: bool) -> Iterator[sqlite3.Connection]:
    """Turns SQLite's errors into messages. A writer migrates the file, and a reader a temporary copy."""
    try:
        # Even a reader opens it for writing where it may: it must roll back what a killed writer left.
        address = f"{path.absolute().as_uri()}?mode={'rwc' if writing else 'rw'}"
        with ExitStack() as stack:
            database = stack.enter_context(closing(sqlite3.connect(address, uri=True, timeout=_BUSY_SECONDS)))
            if _format_of(database, path) < len(MIGRATIONS):
                if not writing:
                    copy = stack.enter_context(closing(sqlite3.connect(_TEMPORARY)))
                    database.backup(copy)
                    database = copy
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
        try:
            # Another process may have come first.
            for migration in MIGRATIONS[_format_of(database, path) :]:
                migration(database)
        except zlib.error:
            raise InputError(f"The sentences stored in {path} are damaged.") from None
        database.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
