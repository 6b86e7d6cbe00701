"""A reader turns an open file into entries.

To add a layout, write its two functions, list them in `READERS`, and add its name to `LAYOUTS` in options.py.
A tool that writes JSON, Parquet or CSV records of its own shape needs only an adapter in tools.py.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from ..files import InputFile, Match, excerpt
from ..options import LAYOUTS, ReadOptions
from ..records import Entry
from . import conll, conllu, json, lines, rasa, spacy, standoff, tabular, webanno, xmi


class Reader(NamedTuple):
    match: Callable[[InputFile, ReadOptions], Match]
    """Recognises the layout from the file's name and its first bytes or lines."""
    read: Callable[[InputFile, ReadOptions], Iterator[Entry]]
    """Reports a bad record to `file.reject`, so that `--skip-bad` can skip it."""


READERS = {
    "brat": Reader(standoff.match_brat, standoff.read_brat),
    "conll": Reader(conll.match_conll, conll.read_conll),
    "conllu": Reader(conllu.match_conllu, conllu.read_conllu),
    "csv": Reader(tabular.match_csv, tabular.read_csv),
    "inline": Reader(lines.match_inline, lines.read_inline),
    "json": Reader(json.match_json, json.read_json),
    "parquet": Reader(tabular.match_parquet, tabular.read_parquet),
    "pubtator": Reader(standoff.match_pubtator, standoff.read_pubtator),
    "rasa": Reader(rasa.match_rasa, rasa.read_rasa),
    "seq": Reader(lines.match_seq, lines.read_seq),
    "spacy": Reader(spacy.match_spacy, spacy.read_spacy),
    "tagged": Reader(lines.match_tagged, lines.read_tagged),
    "webanno": Reader(webanno.match_webanno, webanno.read_webanno),
    "xlsx": Reader(tabular.match_xlsx, tabular.read_xlsx),
    "xmi": Reader(xmi.match_xmi, xmi.read_xmi),
}


def read_entries(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    return READERS[options.layout or _detect(file, options)].read(file, options)


def _detect(file: InputFile, options: ReadOptions) -> str:
    if file.suffix in (".xls", ".arrow", ".pkl") and not file.starts_with((b"{", b"PK\x03\x04", b"PAR1")):
        raise file.error(None, f"{file.suffix} files are not read: save it as JSONL, CSV, xlsx or Parquet")
    matches = {}
    for layout in LAYOUTS:
        matches[layout] = READERS[layout].match(file, options)
        if matches[layout] == Match.CERTAIN:
            return layout
    if any(matches.values()):
        return max(matches, key=lambda layout: matches[layout])
    # This raises if one of the first lines is too long, which is then the likelier cause.
    (number, line), *_ = islice(file.lines(filled=True), len(file.head))
    raise file.error(
        number,
        f"no known layout of labelled text starts with {excerpt(line)}. If the file has labels, "
        "name its layout with --layout. Plain text is for `client extract` and `client pick`",
    )
