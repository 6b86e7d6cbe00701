"""Reading one file or folder of any layout, without splitting it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..core import Sentence
from ..errors import InputError
from .documents import cut_document, sentence_starts
from .entry import Entry
from .files import open_input
from .folders import data_files
from .options import ReadOptions
from .readers import READERS
from .readers.detect import detect_layout

DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    notes: list[str]
    """What was skipped or mended."""


def read_sentences(path: str | Path, reading: ReadOptions = DEFAULTS) -> list[Sentence]:
    """The sentences of a file, or of all the files in a folder, in their order."""
    return [entry.sentence for entry in read_paths([Path(path)], reading).entries]


def read_paths(paths: Iterable[Path], options: ReadOptions) -> Reading:
    entries: list[Entry] = []
    notes: list[str] = []
    for path in paths:
        before = len(entries)
        for each in data_files(path) if path.is_dir() else [path]:
            if (
                each.suffix == ".txt"
                and each.with_suffix(".ann").is_file()
                and options.layout in (None, "brat")
            ):
                each = each.with_suffix(".ann")
            with open_input(each, options.encoding) as file:
                try:
                    found = READERS[options.layout or detect_layout(file, options)](file, options)
                    entries += _adjusted(found, options)
                except RecursionError:
                    raise file.error(None, "a value is nested past the limit of about 1,000 levels") from None
                notes += file.notes()
        if len(entries) == before:
            raise InputError(" ".join([f"{path}: there are no labelled sentences in it.", *notes]))
    return Reading(entries, notes)


def _adjusted(entries: Iterator[Entry], options: ReadOptions) -> Iterator[Entry]:
    if options.keep_labels:
        entries = (replace(entry, sentence=_only(entry.sentence, options.keep_labels)) for entry in entries)
    if options.cut_sentences:
        entries = (
            replace(entry, sentence=sentence, document=number if entry.document is None else entry.document)
            for number, entry in enumerate(entries)
            for sentence in cut_document(
                entry.sentence, sentence_starts(entry.sentence.text, options.splitter)
            )
        )
    return entries


def _only(sentence: Sentence, labels: tuple[str, ...]) -> Sentence:
    return Sentence(sentence.text, tuple(span for span in sentence.spans if span.label in labels))
