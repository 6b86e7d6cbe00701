"""An export folder: the extractor's file, and the weights that it runs. It can be moved anywhere."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...server.models import model_files
from ..config.files import EXTRACTOR_NAME, read_extractor
from ..errors import InputError
from ..llm.model import Model

TAGGER, MODEL = "tagger", "model"
"""The subfolders for a tagger's and a language model's weights. The key `holds` lists those that exist."""


def is_folder(path: Path) -> bool:
    """An export is a folder, unless its name ends in .json or is that of an existing file."""
    return path.is_dir() or not (path.suffix.lower() == ".json" or path.exists())


def with_weights(table: dict[str, Any], file: Path) -> dict[str, Any]:
    """The table of an extractor's file, pointing at the weights that lie beside that file."""
    holds, folder = _held(table), file.absolute().parent
    table = {key: value for key, value in table.items() if key != "holds"}
    for name, key, field in ((TAGGER, "trained", "folder"), (MODEL, "model", "name")):
        if name in holds and isinstance(table.get(key), dict):
            if not (folder / name).is_dir():
                raise InputError(f"{folder / name} is missing. Copy the whole folder, or export it again.")
            table[key] = table[key] | {field: str(folder / name)}
    return table


def copy_model(model: Model, target: Path) -> bool:
    """Copies a model that lies in a folder, such as a tuned one. One on the hub or at a URL is only named."""
    if model.url or not model.name or not Path(model.name).is_dir():
        return False
    target.mkdir()
    for file in model_files(Path(model.name)):
        shutil.copyfile(file, target / file.name)
    return True


@contextmanager
def replacing_folder(folder: Path) -> Iterator[Path]:
    """An empty folder to write. If the block succeeds, what it wrote replaces an earlier export's files."""
    _earlier_weights(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".draft-", dir=folder) as scratch:
            (draft := Path(scratch, "new")).mkdir()
            yield draft
            for name in _earlier_weights(folder):
                with suppress(FileNotFoundError):
                    (folder / name).rename(Path(scratch, name))
            # The extractor's file comes first, since it says which subfolders the next export may replace.
            for each in sorted(draft.iterdir(), key=lambda each: each.name != EXTRACTOR_NAME):
                each.replace(folder / each.name)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise


def _earlier_weights(folder: Path) -> list[str]:
    """The subfolders that an earlier export wrote. Raises InputError if the folder has another use."""
    names = {each.name for each in folder.glob("[!.]*")}
    table = read_extractor(folder) if EXTRACTOR_NAME in names else {}
    if names and "holds" not in table:
        raise InputError(f"{folder} is not empty, and is not an earlier export. Name a new folder.")
    if others := names.intersection([TAGGER, MODEL]).difference(_held(table)):
        raise InputError(f"{folder / min(others)} is not part of the earlier export. Name a new folder.")
    return _held(table)


def _held(table: dict[str, Any]) -> list[str]:
    holds = table.get("holds")
    return [name for name in (TAGGER, MODEL) if isinstance(holds, list) and name in holds]
