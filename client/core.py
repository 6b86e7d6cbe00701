"""The core data types: labelled sentences, corpora, and a system's predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from typing import Literal, NamedTuple

from .rules import NO_RULES, Rules

Task = Literal["slots", "entities", "both"]
LabelledBy = Literal["person", "model", "nobody"]
SPLIT_OVER = 300


@dataclass(frozen=True, slots=True, order=True)
class Span:
    """A labelled part of a text. Offsets count code points, and `end` is exclusive, as in a slice."""

    start: int
    end: int
    label: str
    value: str | None = field(default=None, compare=False, repr=False)
    """The normalised value, such as `New York` for `NYC`, where it differs from the text. `==` ignores it."""
    text: str | None = field(default=None, compare=False, repr=False, kw_only=True)
    """The text that it covers. Only an extractor sets this. `Sentence.value(span)` works for any span."""
    confidence: float | None = field(default=None, compare=False, repr=False, kw_only=True)
    """From 0 to 1, if the extractor gives a confidence. `==` ignores `confidence` and `text`."""

    def __repr__(self) -> str:
        names = ("start", "end", "label", "text", "confidence")
        known = (f"{name}={value!r}" for name in names if (value := getattr(self, name)) is not None)
        return f"Span({', '.join(known)})"


@dataclass(frozen=True, slots=True)
class Sentence:
    """A text and its spans. The spans are sorted, and may nest or overlap. `==` ignores the other fields."""

    text: str
    spans: tuple[Span, ...] = ()
    _: KW_ONLY
    id: str | None = field(default=None, compare=False, repr=False)
    file: str | None = field(default=None, compare=False, repr=False)
    """The file that it was read from. For a named corpus, the path is relative to the data folder."""
    line: int | None = field(default=None, compare=False, repr=False)
    """The line where it starts in that file, from 1. For a data frame, xlsx, Parquet or DocBin, the row."""
    document: str | None = field(default=None, compare=False, repr=False)
    """The name of its document. Splits and folds keep a document's sentences together."""
    position: int | None = field(default=None, compare=False, repr=False)
    """Its index among the sentences of its document, from 0."""
    intent: str | None = field(default=None, compare=False, repr=False)
    intent_confidence: float | None = field(default=None, compare=False, repr=False)
    labelled_by: LabelledBy = field(default="person", compare=False, repr=False)
    """`person`, `model`, or `nobody` for a text that is still to be labelled."""
    teacher_saw: str | None = field(default=None, compare=False, repr=False)
    """If a model labelled it, a digest that identifies the sentences which that model had learned from."""
    split: str | None = field(default=None, compare=False, repr=False)
    """The split that its record names, if any. `pick` marks its texts as `train` or `test`."""

    def __hash__(self) -> int:
        """Hashes the text alone, since a string caches its hash and a tuple of spans does not."""
        return hash(self.text)

    @property
    def is_gold(self) -> bool:
        """Whether a person labelled it. Only such sentences are scored."""
        return self.labelled_by == "person"

    def value(self, span: Span) -> str:
        return self.text[span.start : span.end]

    def with_text(self, text: str, spans: tuple[Span, ...]) -> "Sentence":
        """A plain `Sentence` with this one's metadata, such as a part of it."""
        return Sentence(text, spans, **{name: getattr(self, name) for name in _METADATA})


_METADATA = [each.name for each in fields(Sentence) if not each.compare]


class Prediction(NamedTuple):
    """A label and a value, with offsets and a confidence from 0 to 1 where they are known."""

    label: str
    value: str
    start: int | None = None
    end: int | None = None
    confidence: float | None = None


class Intent(NamedTuple):
    """What a whole text asks for, with a confidence from 0 to 1 where it is known."""

    name: str
    confidence: float | None = None


@dataclass(frozen=True)
class Corpus:
    """Labelled sentences by split. The splits are any of `train`, `dev` and `test`."""

    name: str
    splits: Mapping[str, Sequence[Sentence]]
    task: Task = "entities"
    notes: tuple[str, ...] = ()
    """What the report says about the data, such as its licence or how its splits were made."""
    documents: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    """For each split, the number of each sentence's document. By default it follows `Sentence.document`."""
    split_over: int | None = SPLIT_OVER
    """A text with more characters than this is labelled in overlapping windows. None keeps texts whole."""
    rules: Rules = NO_RULES
    """The lookup tables, regexes and synonyms of the corpus, if it was read from Rasa files."""
    held_out: tuple[str, ...] = field(default=(), compare=False)
    """The splits that were held out at random from train, since the data lacked them."""
    near_copies: bool = True
    """Whether texts that differ only in punctuation count as duplicates. False for named corpora."""

    def __post_init__(self) -> None:
        if not self.documents and any(each.document for split in self.splits.values() for each in split):
            names = {name: [each.document for each in split] for name, split in self.splits.items()}
            object.__setattr__(self, "documents", number_documents(names))

    @cached_property
    def labels(self) -> set[str]:
        return {span.label for split in self.splits.values() for each in split for span in each.spans}

    @cached_property
    def intents(self) -> set[str]:
        return {each.intent for split in self.splits.values() for each in split if each.intent}

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name} {len(split):,}" for name, split in self.splits.items())
        labels = f"{len(self.labels):,} label{'s' * (len(self.labels) != 1)}"
        return f"<Corpus {self.name!r}: {sizes} sentences; {labels}>"


def number_documents(names: Mapping[str, Iterable[str | None]]) -> dict[str, list[int | None]]:
    """By split, each document's name replaced by a number, in order of appearance."""
    numbers: dict[str, int] = {}
    return {
        split: [None if name is None else numbers.setdefault(name, len(numbers)) for name in each]
        for split, each in names.items()
    }
