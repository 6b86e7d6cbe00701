"""Recognising a file's layout from its first lines."""

import re

from ..files import MAX_LINE, InputFile, excerpt, plain_name
from ..options import Layout, ReadOptions
from ..tables import SEPARATORS, field_key
from . import conll, tagged
from .inline import OPENING
from .table import header_names

_HEAD_LINES = 1000
_JSON = re.compile(r"""\{\s*("|'\w|\}|$)|\[\s*(\{|\[\s*"|"[^\n]*",|\]\s*$|$)""")
_XML = re.compile(r"<(\?xml|!DOCTYPE|!--|\w+:XMI)")
_RASA = re.compile(r"""^["']?nlu["']?\s*:\s*(#.*)?$""", re.MULTILINE)


def detect_layout(file: InputFile, options: ReadOptions) -> Layout:
    name = plain_name(file.path)
    if file.starts_with(b"PAR1"):
        return "parquet"
    if file.starts_with(b"PK\x03\x04"):
        return "xlsx"
    if name.suffix in (".xls", ".spacy", ".arrow", ".pkl") and not file.starts_with(b"{"):
        raise file.error(None, f"{name.suffix} files are not read: save it as JSONL, CSV, xlsx or Parquet")
    # These two layouts are pairs of files, which only their names tie together.
    if name.suffix == ".ann":
        return "brat"
    if name.name.endswith(("seq.in", "seq.out")):
        return "seq"
    lines = [line for line in file.peek(_HEAD_LINES) if line.strip()]
    if not lines:
        raise file.error(None, "the file is empty")
    head = "\n".join(lines).lstrip()
    if _JSON.match(head):
        return "json"
    if _XML.match(head):
        return "xmi"
    if len(lines[-1]) > MAX_LINE:
        raise file.line_too_long(len(file.peek(_HEAD_LINES)))
    if _RASA.search(head):
        return "rasa"
    if any(len(line.split()) > 1 for line in lines if not line.startswith("# ")) and tagged.find_joiner(file):
        return "tagged"
    if conll.find_separator(file):
        return "conll"
    if tagged.find_joiner(file):
        return "tagged"
    if name.suffix in (".json", ".jsonl", ".ndjson"):
        return "json"
    if name.suffix in (".yml", ".yaml"):
        return "rasa"
    if name.suffix in (".csv", ".tsv") or options.separator or _is_table(lines, options):
        return "csv"
    if OPENING.search(head):
        return "inline"
    number = next(number for number, line in enumerate(file.peek(_HEAD_LINES), 1) if line.strip())
    raise file.error(
        number,
        f"no known layout of labelled text starts with {excerpt(lines[0])}. If it has one, pass --layout",
    )


def _is_table(lines: list[str], options: ReadOptions) -> bool:
    names = header_names(options)
    for line in lines[:5]:
        cells = [field_key(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line)]
        if names.intersection(cells) and not OPENING.search(line):
            return True
    return all("\t" in line.strip() for line in lines)
