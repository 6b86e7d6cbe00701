"""WebAnno TSV 3, from WebAnno or INCEpTION. The rows that share a tag such as `PER[1]` form one span."""

import re
from bisect import bisect_right
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from ...core import Sentence, Span
from ..files import BadRow, InputFile, Match, excerpt
from ..options import ReadOptions
from ..records import Entry, as_name
from ..segments import document_sentences
from ..spans import checked_label, clean_sentence, from_utf16
from ..tables import first_cells

_ROW = re.compile(r"\d+-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})\t")
_STACKED = re.compile(r"(?:\\.|[^\\|])+")
_NUMBERED = re.compile(r"(.*)(?<!\\)\[(\d+)\]")
_ESCAPE = re.compile(r"\\([\\\[\]|_;*tnrf]|->)")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}


@dataclass(frozen=True)
class _Column:
    at: int
    layer: str
    feature: str
    built_in: bool
    identifier: int | None = None
    """The column that links this layer's spans to a knowledge base."""


@dataclass
class _Document:
    sentences: list[str] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])
    origins: list[tuple[int, str | None]] = field(default_factory=list)
    """Each sentence's line and id."""
    spans: dict[Hashable, Span] = field(default_factory=dict)
    rejected: list[tuple[int, int]] = field(default_factory=list)


def match_webanno(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(
        any(line.lstrip('"').startswith("#FORMAT=WebAnno TSV 3") for line in file.head[:5])
    )


def read_webanno(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    lines = [(number, _as_exported(line)) for number, line in file.lines(filled=True)]
    columns = _label_columns(file, [line for _, line in lines if line.startswith("#T_SP=")], options)
    document = _Document()
    text: list[str] = []
    rows: list[tuple[int, str]] = []
    sentence_id = None
    for number, line in chain(lines, [(0, "#Text=")]):
        if line.startswith("#Text="):
            if rows:
                _add_sentence(document, "\n".join(text), rows, columns, file)
                text, rows = [], []
            if not text:
                document.origins.append((number, sentence_id))
                sentence_id = None
            text.append(_unescaped(line.removeprefix("#Text=")))
        elif line.startswith("#Sentence.id="):
            sentence_id = as_name(line.removeprefix("#Sentence.id="))
        elif not line.startswith("#"):
            rows.append((number, line))
    whole = Sentence(" ".join(document.sentences), tuple(sorted(document.spans.values())))
    for start, sentence in document_sentences(whole, document.starts[:-1], document.rejected):
        number, sentence_id = document.origins[bisect_right(document.starts, start) - 1]
        try:
            yield Entry(
                clean_sentence(
                    sentence.text, sentence.spans, file, number, id=sentence_id, document=file.source
                )
            )
        except BadRow as fault:
            file.reject(None, fault)


def _as_exported(line: str) -> str:
    """A spreadsheet pads each line with tabs, and quotes some cells."""
    is_quoted = line.startswith('"') or '\t""""' in line
    return ("\t".join(first_cells(line, "\t")) if is_quoted else line).rstrip("\t")


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)


def _label_columns(file: InputFile, headers: list[str], options: ReadOptions) -> list[_Column]:
    """A named entity's value, and one feature of each custom layer. Span layers have the first columns."""
    columns: list[_Column] = []
    for header in headers:
        kind, *features = header.removeprefix("#T_SP=").strip().split("|")
        layer = kind.rpartition(".")[2]
        built_in = ".dkpro." in kind and layer != "NamedEntity"
        for feature in features or [""]:
            columns.append(_Column(len(columns) + 3, layer, feature, built_in))
    names = ", ".join(f"{column.layer}.{column.feature}".rstrip(".") for column in columns) or "none"
    wanted = [name.strip().lower() for name in (options.label_column or "").split(",") if name.strip()]
    layers: dict[str, list[_Column]] = {}
    for column in columns:
        called = (column.layer, column.feature, f"{column.layer}.{column.feature}", str(column.at + 1))
        if any(name.lower() in wanted for name in called) if wanted else not column.built_in:
            layers.setdefault(column.layer, []).append(column)
    if not layers:
        raise file.error(None, f"choose a span layer with --label-column. The header has: {names}")
    chosen = []
    for layer, offered in layers.items():
        # A link to another span takes two columns: ROLE_..., and the type that it links to.
        plain = [each for each in offered if "." not in each.feature] or offered[:1]
        likely = [each for each in plain if each.feature.lower() in ("value", "label")] or plain
        if len(likely) > 1:
            raise file.error(None, f"{layer} has several features: choose with --label-column from {names}")
        links = (each.at for each in columns if (each.layer, each.feature) == (layer, "identifier"))
        chosen.append(replace(likely[0], identifier=next(links, None)))
    return chosen


def _add_sentence(
    document: _Document, text: str, rows: list[tuple[int, str]], columns: list[_Column], file: InputFile
) -> None:
    shift = document.starts[-1]
    token_start = token_end = token_offset = 0
    for number, line in rows:
        try:
            cells = line.split("\t")
            if not (row := _ROW.match(line)) or len(cells) <= columns[-1].at:
                raise BadRow(
                    f"expected a token's number, offsets, text and labels, but found {excerpt(line)}"
                )
            if row[1]:  # a part of the last token, counted as Java counts
                convert = from_utf16(text[token_start:token_end])
                start, end = (token_start + convert(int(at) - token_offset) for at in (row[2], row[3]))
            else:
                start, end = token_start, token_end = _find(cells[2], text, token_end)
                token_offset = int(row[2])
            for column in columns:
                values = _identifiers(cells, column)
                for at, (label, span_id) in enumerate(_labels(cells[column.at], column)):
                    key = (column.at, span_id or (number, at))
                    earlier = document.spans.get(key)
                    if token_start <= start < end <= token_end:
                        first = earlier.start if earlier else shift + start
                        document.spans[key] = Span(first, shift + end, label, values.get(at))
                    else:
                        file.note(number, "spans without text were dropped")
        except BadRow as fault:
            file.reject(number, fault)
            document.rejected.append((shift, shift + len(text)))
            break
    document.sentences.append(text)
    document.starts.append(shift + len(text) + 1)


def _find(cell: str, text: str, after: int) -> tuple[int, int]:
    """Finds a token by its text. Its offsets count white space between sentences, which the file lacks."""
    for token in (_unescaped(cell), cell):
        if (start := text.find(token, after)) >= 0:
            return start, start + len(token)
    raise BadRow(f"the token {excerpt(cell)} is not in the #Text line above it")


def _identifiers(cells: list[str], column: _Column) -> dict[int, str]:
    """Knowledge-base ids, by the span's index among those on this token. `*` means that a span has none."""
    if column.identifier is None or column.identifier >= len(cells):
        return {}
    stacked = (_NUMBERED.sub(r"\1", each) for each in _STACKED.findall(cells[column.identifier].strip()))
    return {at: _unescaped(each) for at, each in enumerate(stacked) if each not in ("*", "_")}


def _labels(cell: str, column: _Column) -> Iterator[tuple[str, str | None]]:
    for value in _STACKED.findall(cell.strip()):
        numbered = _NUMBERED.fullmatch(value)
        label = numbered[1] if numbered else value
        if label != "_":
            unnamed = label == "*" or "." in column.feature
            yield checked_label(column.layer if unnamed else _unescaped(label)), numbered and numbered[2]
