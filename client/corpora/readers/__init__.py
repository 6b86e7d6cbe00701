"""A reader turns an open file into entries. To add one: a file here, a line below, a rule in `detect`."""

from collections.abc import Callable, Iterator

from ..entry import Entry
from ..files import InputFile
from ..options import Layout, ReadOptions
from . import brat, conll, hugging_face, inline, json_file, rasa, seq, table, tagged, xmi

READERS: dict[Layout, Callable[[InputFile, ReadOptions], Iterator[Entry]]] = {
    "conll": conll.read,
    "seq": seq.read,
    "tagged": tagged.read,
    "json": json_file.read,
    "parquet": hugging_face.read_parquet,
    "csv": table.read_csv,
    "xlsx": table.read_xlsx,
    "inline": inline.read,
    "brat": brat.read,
    "rasa": rasa.read,
    "xmi": xmi.read,
}
