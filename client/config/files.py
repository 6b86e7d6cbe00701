"""Reading the files of settings: studies, tunings, recipes and exported extractors."""

import json
import tomllib
from collections.abc import Callable
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from ...server import ServeError
from ..data.load import is_name
from ..errors import InputError
from ..settings import as_tuple, settings_of
from .formats import format_names, is_format_file, one_format
from .functions import names_a_file
from .recipe import Recipe
from .study import Study
from .tuning import Tuning

T = TypeVar("T")
_LARGEST_FILE = 1 << 20
_LARGEST_EXTRACTOR = 1 << 30
EXTRACTOR_NAME = "extractor.json"
"""The extractor's file in an export folder."""


def read_text(path: Path, *, limit: int = _LARGEST_FILE) -> str:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {limit >> 20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_table(path: Path, *, limit: int = _LARGEST_FILE) -> dict[str, Any]:
    """A JSON object, or else TOML."""
    text = read_text(path, limit=limit)
    parse: Callable[[str], dict[str, Any]] = json.loads if text.lstrip().startswith("{") else tomllib.loads
    try:
        return parse(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def extractor_file(path: Path) -> Path:
    if path.is_dir() and not (path / EXTRACTOR_NAME).exists():
        raise InputError(f"{path} is not an exported extractor: it has no {EXTRACTOR_NAME}.")
    return path / EXTRACTOR_NAME if path.is_dir() else path


def read_extractor(path: Path) -> dict[str, Any]:
    """An exported file or folder, or a file of a recipe's settings."""
    return read_table(extractor_file(path), limit=_LARGEST_EXTRACTOR)


def load_study(path: str | Path) -> Study:
    """Reads a TOML file whose keys are the fields of `Study`. Its paths are relative to its folder."""
    path = Path(path)
    study = _with_own_formats(_as_fields(Study, read_table(path), path), path)
    return validated(Study, _with_shared_server(study), path)


def load_tunings(path: str | Path) -> list[Tuning]:
    """Reads a TOML file whose keys are the fields of `Tuning`.

    Each `[[grid]]` table gives one `Tuning`, with the file's top-level keys as its defaults.
    """
    path = Path(path)
    table = read_table(path)
    grids = validated(list[dict[str, Any]], table.pop("grid", [{}]), path)
    shared = _as_fields(Tuning, table, path)
    tables = (_with_own_formats(shared | _as_fields(Tuning, grid, path), path) for grid in grids)
    return [validated(Tuning, each, path) for each in tables]


def load_recipe(path: str | Path) -> Recipe:
    """Reads a TOML or JSON file of a recipe's settings, or the recipe of an exported extractor."""
    table = read_extractor(Path(path))
    return validated(Recipe, table.get("recipe", table), Path(path))


def validated(kind: type[T], table: object, path: Path) -> T:
    try:
        return TypeAdapter(kind).validate_python(table, extra="forbid")
    except ValidationError as error:
        # A value that fits no member of a union fails once for each. The deepest failure says the most.
        cause = max(error.errors(), key=lambda each: len(each["loc"]))
        where = ".".join(
            str(part) for part in cause["loc"] if not str(part)[:1].isupper() and "[" not in str(part)
        )
        unknown = cause["type"] == "unexpected_keyword_argument"
        raise InputError(f"{path}: {where}: {'no such setting' if unknown else cause['msg']}.") from None
    except (InputError, ServeError) as error:
        raise InputError(f"{path}: {error}") from None


def _as_fields(kind: type, written: dict[str, Any], path: Path) -> dict[str, Any]:
    """Renames flags to fields, wraps single values in lists, and resolves paths from the file's folder."""
    declared = settings_of(kind)
    by_flag = {flag[2:].replace("-", "_"): name for name, each in declared.items() for flag in each.flags}
    table: dict[str, Any] = {}
    for key, value in written.items():
        name = by_flag.get(key, key)
        if name in table:
            raise InputError(
                f"{path}: {name} is set twice, under its own name and under its flag's. Remove one."
            )
        if setting := declared.get(name):
            if setting.is_list:
                value = list(as_tuple(value))
            elif setting.value_types == {Path} and isinstance(value, str):
                value = str(path.parent / Path(value).expanduser())
            elif isinstance(setting.type, type) and is_dataclass(setting.type) and isinstance(value, dict):
                value = _as_fields(setting.type, value, path)
        table[name] = value
    if isinstance(files := table.get("predictions"), dict):
        table["predictions"] = {name: _beside(path, file) for name, file in files.items()}
    if isinstance(rules := table.get("rules"), str) and rules != "none":
        table["rules"] = path.parent / Path(rules).expanduser()
    if isinstance(systems := table.get("systems"), list):
        table["systems"] = [_beside(path, each) if names_a_file(each) else each for each in systems]
    if isinstance(data := table.get("data"), list):
        table["data"] = [_beside(path, source) for source in data]
    return table


def _with_own_formats(study: dict[str, Any], path: Path) -> dict[str, Any]:
    """Runs the files of the user's formats first, since a recipe may name one of those formats."""

    def located(file: str) -> str:
        return str(path.parent / Path(file).expanduser())

    if isinstance(formats := study.get("formats"), list):
        study["formats"] = format_names(located(each) if is_format_file(each) else each for each in formats)
    for recipe in as_tuple(study.get("recipes", ())):
        if isinstance(recipe, dict) and is_format_file(recipe.get("format")):
            recipe["format"] = one_format(located(recipe["format"]))
    return study


def _with_shared_server(study: dict[str, Any]) -> dict[str, Any]:
    """A model's `server` takes from the one at the top of the file whatever it does not set."""
    if isinstance(shared := study.get("server"), dict):
        for model in (*as_tuple(study.get("models", ())), *as_tuple(study.get("model", ()))):
            if isinstance(model, dict) and isinstance(own := model.get("server", {}), dict):
                model["server"] = shared | own
    return study


def _beside(study: Path, source: object) -> object:
    if isinstance(source, str) and not is_name(source):
        return str(study.parent / Path(source).expanduser())
    return source
