"""What a user can say about a file when its content does not say it."""

from dataclasses import dataclass
from typing import Literal, get_args

from ..core import Task
from ..errors import InputError

Layout = Literal["conll", "seq", "tagged", "json", "parquet", "csv", "xlsx", "inline", "brat", "rasa", "xmi"]
Offsets = Literal["code-points", "utf-16"]
Splitter = Literal["sentencex", "rules"]


@dataclass(frozen=True)
class ReadOptions:
    """How to read labelled files. Whatever is left out is recognised from the content."""

    layout: Layout | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    sheet: str | None = None
    text_column: str | None = None
    """A field's name, or a column's number from 1."""
    label_column: str | None = None
    """The same for tags or spans. Token columns may name several, as in "3,4", for nested spans."""
    tag_names: tuple[str, ...] = ()
    """The names of the integer tags 0, 1, 2..."""
    offsets: Offsets | None = None
    keep_labels: tuple[str, ...] = ()
    cut_sentences: bool = False
    """Whether each record is a document to cut up. BRAT and XMI documents always are."""
    task: Task | None = None
    splitter: Splitter = "sentencex"
    """What finds the sentences of a document. Run folders of format 1 were cut by `rules`."""
    as_predictions: bool = False
    """Whether this is a system's output. Records with `error` are kept, and odd labels are not refused."""

    def __post_init__(self) -> None:
        for name, kind in (("layout", Layout), ("offsets", Offsets), ("task", Task), ("splitter", Splitter)):
            value = getattr(self, name)
            if value is not None and value not in get_args(kind):
                raise InputError(f"{name} is {value!r}, but must be one of {', '.join(get_args(kind))}")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '\r\n"'):
            raise InputError(f"the separator must be one character such as ';', not {self.separator!r}")
        # TOML gives lists.
        object.__setattr__(self, "tag_names", tuple(self.tag_names))
        object.__setattr__(self, "keep_labels", tuple(self.keep_labels))
