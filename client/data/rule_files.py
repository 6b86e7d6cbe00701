"""Reading the file of `--rules`: TOML, or Rasa's YAML."""

import tomllib
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...grammars.words import folded
from ..errors import InputError
from ..rules import NO_RULES, Rules, joined
from .files import excerpt, open_input
from .options import ReadOptions
from .readers.rasa import match_rasa, read_rasa

_KEYS = [each.name for each in fields(Rules)]


def read_rules(path: str | Path) -> Rules:
    """A TOML file of rules, or the lookup tables, regexes and synonyms of a Rasa file."""
    with open_input(Path(path).expanduser()) as file:
        if match_rasa(file, ReadOptions()):
            list(read_rasa(file, ReadOptions()))
            rules = joined(file.rules)
        else:
            try:
                rules = _from_table(tomllib.loads(file.read_text()), file.path.parent)
            except (tomllib.TOMLDecodeError, RecursionError) as error:
                raise file.error(
                    None,
                    f"not valid TOML ({error}). A pattern goes in 'single quotes', and a file of words is "
                    'named under [lists], as in city = "cities.txt"',
                ) from None
            except InputError as error:
                raise file.error(None, error) from None
        if not rules:
            raise file.error(None, "there are no lists, patterns or synonyms in it")
    return rules


def with_rules(own: Rules, given: str | Path | Rules | None) -> Rules:
    """The rules that data or an extractor brings, with those of `--rules`. `none` drops them all."""
    if given == "none":
        return NO_RULES
    if given is None:
        return own
    return own.updated(given if isinstance(given, Rules) else read_rules(given))


def list_files(path: str | None) -> list[Path]:
    """The files of words that a file of rules names. `read_rules` reports whatever is wrong with it."""
    if not path or not (rules := Path(path).expanduser()).is_file():
        return []
    with suppress(InputError, tomllib.TOMLDecodeError, RecursionError), open_input(rules) as file:
        return list(_list_paths(tomllib.loads(file.read_text()), rules.parent).values())
    return []


def _list_paths(table: dict[str, Any], folder: Path) -> dict[str, Path]:
    lists = table["lists"] if isinstance(table.get("lists"), dict) else {}
    return {name: folder / Path(each).expanduser() for name, each in lists.items() if isinstance(each, str)}


def _from_table(table: dict[str, Any], folder: Path) -> Rules:
    if unknown := table.keys() - _KEYS:
        raise InputError(f"the key {excerpt(min(unknown))} is not one of {', '.join(_KEYS)}")
    if any(isinstance(part, dict) and "direct" in part for part in table.values()):
        raise InputError("`direct` must stand at the top of the file, above the first [table]")
    for name, path in _list_paths(table, folder).items():
        table["lists"][name] = _lines(path)
    rules = Rules(**table)
    values: dict[str, str] = {}
    for value, texts in rules.synonyms.items():
        for text in texts:
            if (other := values.setdefault(folded(text), value)) != value:
                raise InputError(
                    f"{excerpt(text)} is a synonym of both {excerpt(other)} and {excerpt(value)}"
                )
    for name, patterns in rules.patterns.items():
        if any("\b" in pattern for pattern in patterns):
            raise InputError(
                f"in double quotes, \\b is a backspace. Put the pattern of {name} in 'single quotes'"
            )
    return rules


def _lines(path: Path) -> list[str]:
    with open_input(path) as file:
        return [line.strip() for _, line in file.lines(filled=True)]
