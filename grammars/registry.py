"""Every format by its name, and loading a user's own from their Python file."""

import hashlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .bio import Bio
from .copying import CopyFormat
from .format import Format
from .inline import Inline
from .json_format import JsonList
from .json_records import JsonRecords
from .kv import KeyValue, ValueFirst
from .placing import Placer
from .prose import Prose
from .template import Template
from .xml_tags import XmlTags

FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        JsonList(),
        KeyValue(),
        XmlTags(),
        ValueFirst(),
        Template(),
        Inline(),
        Bio(),
        Prose(),
        JsonRecords(),
    )
}
_NAME = re.compile(r"\w[\w.-]*(?<!\.py)")
_TEXT, _SPANS = "fly from New York to Oslo", [(9, 17, "city"), (21, 25, "city")]
_loaded: dict[Path, tuple[bytes, list[str]]] = {}


def reply_format(name: str) -> Format | None:
    """The format of this name, which may be the `schema_variant` of a format in FORMATS."""
    variants = (format.schema_variant for format in FORMATS.values())
    return FORMATS.get(name) or next((each for each in variants if each and each.name == name), None)


class FormatError(ValueError):
    """A user's format cannot be used. The message says where and why."""


def load_formats(path: str | Path) -> list[str]:
    """Runs a Python file, adds its named `Format` subclasses to `FORMATS`, and returns their names."""
    file = Path(path).expanduser().resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise FormatError(f"Cannot read {path}: {error.strerror}.") from None
    last_source, last_names = _loaded.get(file, (None, []))
    if source == last_source and all(name in FORMATS and FORMATS[name].file == file for name in last_names):
        return last_names
    try:
        formats = [kind() for kind in _defined(file, source)]
        problems = [problem for format in formats if (problem := _problem(format, file))]
    except Exception as error:
        raise FormatError(failure_in(file, error)) from error
    names = [format.name for format in formats]
    if not names:
        problems.append("it defines no subclass of Format with a `name`")
    if len(set(names)) < len(names):
        problems.append("two of its formats have the same name")
    if problems:
        raise FormatError(f"{path}: {problems[0]}.")
    for format in formats:
        format.file = file
        FORMATS[format.name] = format
    _loaded[file] = source, names
    return names


def failure_in(file: Path, error: BaseException) -> str:
    """What a user's code raised, and on which of its lines."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(file)]
    reason = str(error)
    if isinstance(error, SyntaxError) and error.filename == str(file):
        lines, reason = [error.lineno], error.msg
    where = f", line {lines[-1]}" if lines and lines[-1] else ""
    return f"{file}{where}: {type(error).__name__}: {reason}"


def _defined(file: Path, source: bytes) -> list[type[Format]]:
    module = ModuleType(f"slotbench_format_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # where dataclasses look for it
    exec(compile(source, str(file), "exec"), vars(module))
    kinds = dict.fromkeys(filter(inspect.isclass, vars(module).values()))
    return [
        kind
        for kind in kinds
        if issubclass(kind, Format) and kind.__module__ == module.__name__ and "name" in vars(kind)
    ]


def _marks_wrap_words(format: CopyFormat) -> bool:
    """The grounded grammar writes the words and their marks separately."""
    return format.mark("Oslo", "city", True, True) == "Oslo".join(format.marks("city", True, True))


def _problem(format: Format, file: Path) -> str | None:
    """Why a user's format cannot be used. One that cannot parse its own replies would silently score 0."""
    if not _NAME.fullmatch(format.name):
        return f"the name {format.name!r} may hold only letters, digits, `_`, `-` and `.`"
    if (namesake := reply_format(format.name)) and namesake.file != file:
        return f"there is already a format named {format.name}"
    if not format.instruction:
        return f"{format.name} has no instruction"
    if isinstance(format, CopyFormat) and "grounded" in format.decodings and not _marks_wrap_words(format):
        return f"{format.name}.mark must write the word once and unchanged. Change words in `escape`"
    if format.with_intent and not re.fullmatch(r".*INTENT.+MENTIONS.*", format.with_intent, re.DOTALL):
        return f"{format.name}.with_intent must contain INTENT, then a separator, and then MENTIONS"
    for spans in (_SPANS, []):
        reply = format.write(_TEXT, spans)
        placed = format.read(reply, Placer(_TEXT), ["city"])
        read = [(*place, label) if place else value for (label, value), place in placed]
        if read != spans:
            return (
                f"{format.name} writes {reply!r} for the spans {spans} of {_TEXT!r}, but reads it as {read}"
            )
        if not format.is_valid(reply, ["city"]):
            return f"{format.name} finds its own reply {reply!r} invalid"
    return None
