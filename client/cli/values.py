"""The settings whose flag is written differently from their value, such as a file's name for its content."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..config.formats import format_names
from ..config.recipe import Recipe
from ..llm.usage import Prices


def _labels(file: str) -> dict[str, str]:
    from ..config.labels import read_labels

    return read_labels(Path(file))


def _descriptions(files: str | Sequence[str]) -> object:
    """One file for an extractor, or several for a study to compare, where `none` stands for no file."""
    if isinstance(files, str):
        return _labels(files)
    return [{} if _is_word(file, "none") else _labels(file) for file in files]


def _guidelines(files: str | Sequence[str]) -> object:
    """One file or several, as for `_descriptions`."""
    from ..config.labels import read_guidelines

    if isinstance(files, str):
        return None if _is_word(files, "none") else read_guidelines(Path(files))
    return list(map(_guidelines, files))


def _templates(files: Sequence[str]) -> dict[str, str | None]:
    from ..config.files import read_text

    stems = [Path(file).stem for file in files]
    names = stems if len(set(stems)) == len(files) else files
    texts = (None if _is_word(file, "default") else read_text(Path(file)) for file in files)
    return dict(zip(names, texts, strict=True))


def _is_word(given: str, word: str) -> bool:
    return given == word and not Path(given).exists()


def _recipes(files: Sequence[str]) -> list[Recipe]:
    from ..config.files import load_recipe

    return list(map(load_recipe, files))


def _json_objects(texts: Sequence[str]) -> list[object]:
    try:
        parsed = [json.loads(text or "{}") for text in texts]
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    if not all(isinstance(each, dict) for each in parsed):
        raise ValueError('must be a JSON object, like {"top_k": 1}')
    return parsed


def _named_files(texts: Sequence[str]) -> dict[str, Path]:
    files = {}
    for text in texts:
        name, named, file = text.partition("=")
        name, file = (name, file) if named else (Path(text).stem, text)
        if not (name and file) or name in files:
            raise ValueError("write NAME=FILE, with a different name for each")
        files[name] = Path(file)
    return files


def _headers(texts: Sequence[str]) -> dict[str, str]:
    parts = [text.partition(":") for text in texts]
    if not all(name.strip() and colon for name, colon, _ in parts):
        raise ValueError("write it as 'Name: value'")
    return {name.strip(): value.strip() for name, _, value in parts}


def _prices(text: str) -> Prices:
    try:
        return Prices(*map(float, text.split(",")))
    except (TypeError, ValueError):
        raise ValueError("write two or three numbers, like 0.15,0.60,0.075") from None


# By the setting's name. Each takes what was typed, and may raise ValueError.
READERS: dict[str, Callable[[Any], Any]] = {
    "baselines": lambda names: [] if names == ["none"] else names,
    "descriptions": _descriptions,
    "extra_body": _json_objects,
    "formats": format_names,  # runs the user's files before a recipe names one of their formats
    "guidelines": _guidelines,
    "headers": _headers,
    "predictions": _named_files,
    "prices": _prices,
    "recipes": _recipes,
    "separator": lambda text: "\t" if text in ("tab", "\\t") else text,
    "template": _templates,
    "wording": _labels,
}
# What a flag's help adds to its setting's help.
HINTS = {
    "baselines": "`none` turns them off.",
    "descriptions": "The file has lines of `label: description`.",
    "guidelines": "The file is plain text or Markdown. `none` stands for no guidelines.",
    "template": "`default` stands for the built-in prompt.",
    "wording": "The file has lines of `label: words`.",
}
