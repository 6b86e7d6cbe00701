"""Opening a run folder: one writer at a time, and any number of readers."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ..errors import InputError
from .database import open_database
from .replies import ReplyCache
from .store import Store

DATABASE_NAME = "run.sqlite"


@contextmanager
def writing(folder: Path) -> Iterator[Store]:
    with _writable(folder):
        try:
            # The system lets go of this lock when its process dies.
            lock = FileLock(folder / f"{DATABASE_NAME}.lock", timeout=0, thread_local=False).acquire()
        except Timeout:
            raise InputError(
                f"Another client is writing to {folder}. Wait for it, or use another folder."
            ) from None
    with (
        lock,
        open_database(folder / DATABASE_NAME, writing=True) as database,
        Store(folder, database) as store,
    ):
        yield store


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    if not (folder / DATABASE_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {DATABASE_NAME}.")
    with open_database(folder / DATABASE_NAME, writing=False) as database:
        yield Store(folder, database)


@contextmanager
def caching(file: Path) -> Iterator[ReplyCache]:
    """Replies alone, which any number of processes may share."""
    with _writable(file.parent):
        file.touch()
    with open_database(file, writing=True) as database, ReplyCache(database) as cache:
        yield cache


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for left in path.parent.glob(f".{glob.escape(path.name)}.*"):
        writer = left.name.removeprefix(f".{path.name}.")
        if writer.isdecimal() and len(writer) < 9 and not psutil.pid_exists(int(writer)):
            left.unlink(missing_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _writable(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
