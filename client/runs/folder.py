"""Opening a run folder: one writer at a time, and any number of readers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from ..errors import InputError
from .database import open_database
from .store import Store

DATABASE_NAME = "run.sqlite"


@contextmanager
def writing(folder: Path, file_name: str = DATABASE_NAME) -> Iterator[Store]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # The system lets go of this lock when its process dies.
        lock = FileLock(folder / f"{file_name}.lock", timeout=0, thread_local=False).acquire()
    except Timeout:
        raise InputError(
            f"Another client is writing to {folder}. Wait for it, or use another folder."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from None
    with lock, open_database(folder / file_name, create=True) as database:
        try:
            yield Store(folder, database)
        finally:
            database.commit()


@contextmanager
def reading(folder: Path) -> Iterator[Store]:
    if not (folder / DATABASE_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {DATABASE_NAME}.")
    with open_database(folder / DATABASE_NAME, create=False) as database:
        yield Store(folder, database)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
