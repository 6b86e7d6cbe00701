"""What a user can say about a file when its content does not say it."""

from dataclasses import dataclass
from typing import Literal

from ..core import Task
from ..errors import InputError
from ..settings import READING, Settings, setting
from .tables import field_key

# Each has an entry in `readers.READERS`.
# When two layouts match equally, the first wins. Binary ones come first, since they have no lines to look at.
LAYOUTS = (
    "parquet",
    "xlsx",
    "spacy",
    "brat",
    "seq",
    "json",
    "xmi",
    "webanno",
    "pubtator",
    "conllu",
    "rasa",
    "conll",
    "tagged",
    "csv",
    "inline",
)
Layout = str
Offsets = Literal[
    "code-points", "code-points-inclusive", "utf-16", "crlf-as-one", "tokens", "tokens-inclusive"
]
NO_GROUPS = "none"


@dataclass(frozen=True)
class ReadOptions(Settings):
    """How to read labelled files. Whatever is left out is recognised from the content."""

    layout: Layout | None = setting(
        None, "The file format, if it is not recognised.", READING, choices=sorted(LAYOUTS)
    )
    encoding: str = setting("utf-8", "The text encoding of the files.", READING)
    separator: str | None = setting(
        None, "The character between columns, such as `;` or a tab.", READING, metavar="CHAR|tab"
    )
    sheet: str | None = setting(None, "The sheet to read from an xlsx workbook.", READING)
    text_column: str | None = setting(
        None,
        "The field with the text or tokens: a name, a path such as `turns.utterance`, "
        "or a column's number from 1.",
        READING,
        metavar="NAME|N",
    )
    label_column: str | None = setting(
        None,
        "The field, path or column with the spans or tags. Nested tags may be in several columns, as in 3,4.",
        READING,
        metavar="NAME|N",
    )
    tag_names: tuple[str, ...] = setting(
        (), "The names of the integer tags 0, 1, 2 and so on.", READING, metavar="O,B-X"
    )
    offsets: Offsets | None = setting(
        None, "The unit of the spans' offsets, and whether a span includes its end offset.", READING
    )
    keep_labels: tuple[str, ...] = setting(
        (), "Keep only the spans with these labels.", READING, metavar="LABEL"
    )
    cut_sentences: bool = setting(
        False,
        "Make `client data` cut each record into sentences. Other commands always use whole records.",
        READING,
    )
    task: Task | None = setting(None, "The word that prompts use for the spans.", READING)
    skip_bad: bool = setting(
        False, "Skip bad records and list them, instead of stopping at the first.", READING
    )
    trust_labels: bool = setting(
        False,
        "Treat all labels as gold, even if a model wrote them, they may be incomplete, or they look misread.",
        READING,
    )
    label_names: tuple[str, ...] = setting((), "Rename labels, as in 2=city.", READING, metavar="OLD=NEW")
    as_predictions: bool = False
    """Whether this is a system's output. Records with `error` are kept, and odd labels are not refused."""
    group_column: str | None = setting(
        None,
        "The field that names a record's document, if it has no usual name such as `doc_id`. "
        "With `none`, sentences are split and scored one by one.",
        READING,
    )
    span_keys: tuple[str, ...] = setting(
        (),
        "The keys of a span's `start`, `end`, `label` or `text`, as in start=from,end=to. "
        "In a list, their positions from 1.",
        READING,
        metavar="PART=KEY",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '\r\n"'):
            raise InputError(f"the separator must be one character such as ';', not {self.separator!r}")
        for pair in self.label_names:
            old, _, new = pair.rpartition("=")
            if not (old.strip() and new.strip() and new.isprintable()):
                raise InputError(f"--label-names takes OLD=NEW, as in 2=city, not {pair!r}")
        for pair in self.span_keys:
            part, _, key = pair.partition("=")
            if part.strip() not in ("start", "end", "label", "text") or not key.strip():
                raise InputError(
                    f"--span-keys takes start, end, label or text and a key, as in end=to, not {pair!r}"
                )

    @property
    def keys_of_spans(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self.span_keys)
        return {part.strip(): field_key(key) for part, _, key in pairs}

    @property
    def new_names(self) -> dict[str, str]:
        pairs = (pair.rpartition("=") for pair in self.label_names)
        return {old.strip(): new.strip() for old, _, new in pairs}
