"""A user's own formats, from their own Python file."""

import hashlib
import inspect
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from .format import Format
from .placing import Placer
from .registry import FORMATS, reply_format

_NAME = re.compile(r"\w[\w.-]*(?<!\.py)")
_TEXT, _SPANS = "fly from New York to Oslo", [(9, 17, "city"), (21, 25, "city")]
_loaded: dict[Path, tuple[str, list[str]]] = {}


class FormatError(ValueError):
    """A user's format cannot be used. The message says where and why."""


def load_formats(path: str | Path) -> list[str]:
    """Runs a Python file, adds each `Format` that it defines and names to `FORMATS`, and gives the names."""
    file = Path(path).expanduser().resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise FormatError(f"{path}: {error.strerror}.") from None
    digest = hashlib.sha256(source).hexdigest()
    last_digest, last_names = _loaded.get(file, ("", []))
    if digest == last_digest and all(name in FORMATS for name in last_names):
        return last_names
    try:
        formats = [kind() for kind in _defined(file, source, digest)]
        problems = [problem for format in formats if (problem := _problem(format, last_names))]
    except Exception as error:
        raise FormatError(f"{path}{_line(error, file)}: {type(error).__name__}: {_reason(error)}") from error
    names = [format.name for format in formats]
    if len(set(names)) < len(names):
        problems.append("two of its formats have one name")
    if problems or not formats:
        raise FormatError(f"{path}: {(problems or ['it defines no subclass of Format with a `name`'])[0]}.")
    for name in last_names:
        FORMATS.pop(name, None)
    for format in formats:
        format.source_digest = digest
        FORMATS[format.name] = format
    _loaded[file] = digest, names
    return names


def _defined(file: Path, source: bytes, digest: str) -> list[type[Format]]:
    module = ModuleType(f"slotbench_format_{digest[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # where dataclasses look for it
    exec(compile(source, file, "exec"), vars(module))
    kinds = dict.fromkeys(filter(inspect.isclass, vars(module).values()))
    return [
        kind
        for kind in kinds
        if issubclass(kind, Format) and kind.__module__ == module.__name__ and "name" in vars(kind)
    ]


def _problem(format: Format, replaced: list[str]) -> str | None:
    """A format that cannot read its own replies would score 0, and look like a finding."""
    if not _NAME.fullmatch(format.name):
        return f"the name {format.name!r} may hold only letters, digits, `_`, `-` and `.`"
    if reply_format(format.name) and format.name not in replaced:
        return f"there is already a format named {format.name}"
    if not format.instruction:
        return f"{format.name} has no instruction"
    for spans in (_SPANS, []):
        reply = format.write(_TEXT, spans)
        read = [
            (*place, label) if place else value
            for (label, value), place in format.read(reply, Placer(_TEXT), ["city"])
        ]
        if read != spans:
            return (
                f"{format.name} writes {reply!r} for the spans {spans} of {_TEXT!r}, but reads it as {read}"
            )
        if not format.is_valid(reply, ["city"]):
            return f"{format.name} finds its own reply {reply!r} invalid"
    return None


def _line(error: Exception, file: Path) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        return f", line {error.lineno}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
    return f", line {frames[-1].lineno}" if frames else ""


def _reason(error: Exception) -> str:
    return error.msg if isinstance(error, SyntaxError) else str(error)
