"""JSON and JSON Lines: their values, and the line on which each record starts."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from ..files import BadRow, InputFile, Match, excerpt
from ..options import ReadOptions
from ..records import Entry
from .fields import read_records
from .nesting import RecordFinder, is_text_pair
from .rasa import read_json_rules
from .schema import Record
from .tabular import names_beside

_START = re.compile(r"""\{\s*("|'\w|\}|$)|\[[\s\[]*+(\{|$)|\[\s*(\[\s*"|"[^\n]*",|\]\s*$|null\b)""")
_SPACE = re.compile(r"\s*")
_STRUCTURE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])')


def match_json(file: InputFile, options: ReadOptions) -> Match:
    if _START.match("\n".join(file.head[:3]).lstrip()):
        return Match.CERTAIN
    return Match.SUFFIX.when(file.suffix in (".json", ".jsonl", ".ndjson"))


def read_json(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return read_records(file, _records(file, options), options, lambda field: names_beside(file.path, field))


def _records(file: InputFile, options: ReadOptions) -> Iterator[tuple[int, Record]]:
    finder = RecordFinder(file, options)
    values = _lines(file) if _is_json_lines(file) else _values(file, located=True)
    head = list(islice(values, 2))
    for first_line, value in chain(head, values):
        if isinstance(value, dict) and "rasa_nlu_data" in value:
            read_json_rules(file, first_line, value["rasa_nlu_data"])
        try:
            found = finder.records(value, alone=len(head) == 1)
        except BadRow as fault:
            raise file.error(first_line, fault) from None
        for record, source in found:
            line = source.line if isinstance(source, _Located) and not is_text_pair(value) else first_line
            if isinstance(record, dict):
                yield line, record
            elif record is None:  # as NER Annotator writes them
                file.note(line, "texts that the annotator skipped (null) were left out")
            else:
                file.reject(
                    line, f"expected an object with a text and its spans, but found {excerpt(record)}"
                )


class _Located(dict[str, Any]):
    """An object of indented JSON, with the line on which it starts."""

    line = 0


def _locate(objects: list[_Located], text: str, start: int, line: int) -> None:
    """Sets each object's line. The parser gave `objects` in the order of their closing braces."""
    opened = []
    closing = iter(objects)
    for brace in _STRUCTURE.finditer(text, start):
        line += text.count("\n", *brace.span())
        if brace[1] == "{":
            opened.append(line)
        else:
            (closed := next(closing)).line = opened.pop()
            if closed is objects[-1]:
                return


def json_records(file: InputFile) -> Iterator[tuple[int, Any]]:
    """Each line's value, in constant memory, or each item of a JSON array. Each has its line number."""
    return _lines(file) if _is_json_lines(file) else _values(file)


def _is_json_lines(file: InputFile) -> bool:
    first = next((line.strip() for line in file.peek(1) if line.strip()), None)
    if first is None:
        first = next((line.strip() for line in file.peek(1000) if line.strip()), "")
    return _is_whole_record(first) or _is_cut_record(first, file)


def _is_whole_record(line: str) -> bool:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return False
    return not isinstance(value, list) or is_text_pair(value)


def _is_cut_record(first: str, file: InputFile) -> bool:
    """Whether this is a bad first line of JSON Lines, and not the start of indented JSON."""
    following = [line for line in file.peek(1000) if line.strip()][1:2]
    return (
        first.startswith("{")
        and not first.endswith(("[", ":"))
        and any(line.startswith("{") and _is_whole_record(line) for line in following)
    )


def _lines(file: InputFile) -> Iterator[tuple[int, Any]]:
    for number, line in file.lines(filled=True):
        try:
            # Not orjson, which refuses the NaN that Python writes, and rounds an id of over 64 bits.
            yield number, json.loads(line.strip())
        except (ValueError, RecursionError) as error:
            file.reject(number, _fault(error))


def _values(file: InputFile, *, located: bool = False) -> Iterator[tuple[int, Any]]:
    """Indented JSON: an array, or objects one after another."""
    text = file.read_text()
    objects: list[_Located] = []

    def keep(pairs: list[tuple[str, Any]]) -> _Located:
        objects.append(_Located(pairs))
        return objects[-1]

    decoder = json.JSONDecoder(object_pairs_hook=keep if located else None)
    line, counted = 1, 0
    at = _skip_space(text, 0)
    in_array = text.startswith("[", at)
    if in_array:
        at = _skip_space(text, at + 1)
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        if in_array and text[at] == "]":
            in_array, at = False, _skip_space(text, at + 1)
            continue
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            found = getattr(error, "lineno", line)
            start = f", in the record that starts on line {line}" * (line < found)
            raise file.error(found, _fault(error) + start) from None
        if objects:
            _locate(objects, text, counted, line)
            objects.clear()
        yield line, value
        at = _skip_space(text, at)
        if text.startswith(",", at):
            at = _skip_space(text, at + 1)
    if in_array:
        raise file.error(
            text.rstrip().count("\n") + 1, "the JSON array is never closed: is the file cut off?"
        )


def _skip_space(text: str, at: int) -> int:
    match = _SPACE.match(text, at)
    return match.end() if match else at


def _fault(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON, or cut off ({error.msg.removesuffix(' at')} at column {error.colno})"
    if isinstance(error, RecursionError):
        return "JSON nested past the limit of about 1,000 levels"
    return "a number has thousands of digits"
