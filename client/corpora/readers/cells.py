"""Lists as a table's cell holds them: JSON, Python's or NumPy's notation, or words between spaces."""

import ast
import re
from typing import Any

import orjson

from ..files import BadRow, excerpt
from ..tags import is_tag

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_NUMPY = re.compile(rf"\[\s*+(?:(?:{_QUOTED}|-?\d++)\s*+)++\]")
_ITEM = re.compile(rf"{_QUOTED}|-?\d+")
_LIST_START = re.compile(r"""\[\s*(['"\[{(\]]|-?\d+\s*[,\]\s])""")


def as_list(value: Any, *, words: bool = False) -> list[Any]:
    """`words` says that plain text is a sentence, whose commas are its own."""
    if isinstance(value, list):
        return value
    if value is None or value != value:  # pandas writes NaN for an empty cell
        return []
    if isinstance(value, dict):
        return _from_mapping(value)
    if not isinstance(value, str):
        raise BadRow(f"expected a list, but found {excerpt(value)}")
    value = value.strip()
    if _LIST_START.match(value) and (value.endswith("]") or not words):
        return _parsed(value)
    if not words and "," in value and any(is_tag(item.strip()) for item in value.split(",")):
        return [item.strip() for item in value.split(",")]
    return str.split(value)


def _from_mapping(value: dict[str, Any]) -> list[Any]:
    groups = list(value.values())
    if not all(isinstance(group, list) for group in groups):
        return [value]
    # spaCy groups spans under names; Hugging Face turns a list of objects into an object of lists.
    if all(isinstance(item, dict | list) for group in groups for item in group):
        return [item for group in groups for item in group]
    if len(set(map(len, groups))) > 1:
        raise BadRow(f"the lists in {excerpt(value)} differ in length")
    return [dict(zip(value, row, strict=True)) for row in zip(*groups, strict=True)]


def _parsed(cell: str) -> list[Any]:
    try:
        value = orjson.loads(cell)
    except orjson.JSONDecodeError:
        # NumPy leaves the commas out, and Python would join the strings.
        literal = f"[{','.join(_ITEM.findall(cell))}]" if _NUMPY.fullmatch(cell) else cell
        try:
            value = ast.literal_eval(literal)
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            raise BadRow(f"the list {excerpt(cell)} is not well formed, or is cut off") from None
    return list(value)
