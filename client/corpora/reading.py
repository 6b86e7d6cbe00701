"""Reading one file or folder of any layout, without splitting it."""

import io
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ..core import Sentence, Span
from ..errors import InputError
from .annotators import merge_annotators
from .documents import cut_document, sentence_starts
from .doubts import label_doubts
from .entry import Entry
from .files import InputFile, open_input
from .folders import data_files
from .frames import Frame, Table, as_source, rows_of
from .options import ReadOptions
from .readers import read_entries
from .readers.fields import read_records
from .remarks import BadRecord, Remarks, Skipped

log = logging.getLogger(__name__)

DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Reading:
    entries: list[Entry]
    notes: list[str]
    """What was left out or mended."""
    skipped: list[str]
    """Notes on the records that `--skip-bad` passed."""


def read_sentences(path: str | Path | Frame, reading: ReadOptions = DEFAULTS) -> list[Sentence]:
    """The sentences of a file or a frame, or of all the files in a folder, in their order."""
    found = read_paths([as_source(path)], reading)
    for note in found.skipped:
        log.warning("%s", note)
    return [entry.sentence for entry in found.entries]


def read_paths(paths: Iterable[Path | Table], options: ReadOptions) -> Reading:
    skipped = Skipped(options.skip_bad)
    entries: list[Entry] = []
    files: list[Remarks] = []
    merged: list[str] = []
    for path in paths:
        found = list(_read_path(path, options, skipped))
        files += [file for _, file in found]
        if not any(each for each, _ in found):
            notes = [note for _, file in found for note in file.notes()] + skipped.notes()
            raise InputError(" ".join([f"{path}: there are no labelled sentences in it.", *notes]))
        distinct, notes = merge_annotators([each for each, _ in found])
        entries += distinct
        merged += notes
    doubts = [doubt for file in files for doubt in file.doubts] + list(label_doubts(entries))
    if not any(entry.sentence.spans for entry in entries):
        doubts += [unread for file in files for unread in file.unread][:1]
    if doubts and not (options.trust_labels or options.as_predictions or options.label_column):
        raise InputError(f"{doubts[0]}. If the reading is right, pass --trust-labels")
    notes = [note for file in files for note in file.notes()] + merged
    notes += [] if options.trust_labels else [f"{doubt}." for doubt in doubts]
    if numbers := _unnamed_numbers(entries, options):
        notes.append(f"Some labels are numbers. Name them, as in --label-names {numbers[0]}=city.")
    return Reading(list(_adjusted(entries, options)), notes, skipped.notes())


def _read_path(
    path: Path | Table, options: ReadOptions, skipped: Skipped
) -> Iterator[tuple[list[Entry], Remarks]]:
    if isinstance(path, Table):
        rows = InputFile(
            Path(path.name), io.BufferedReader(io.BytesIO()), io.TextIOWrapper(io.BytesIO()), skipped
        )
        rows.unit = "row"
        records = enumerate(rows_of(path.frame), 1)
        yield _kept(read_records(rows, records, options, path.tag_names), rows, options), rows
        return
    for each in data_files(path) if path.is_dir() else [path]:
        if each.suffix == ".txt" and each.with_suffix(".ann").is_file() and options.layout in (None, "brat"):
            each = each.with_suffix(".ann")
        try:
            with open_input(each, options.encoding, skipped) as file:
                yield _kept(read_entries(file, options), file, options), file
        except InputError as error:
            if isinstance(error, BadRecord) or not path.is_dir():
                raise
            skipped.add(str(each), str(error).removeprefix(str(each)).lstrip(",: "))


def _kept(found: Iterable[Entry], file: InputFile, options: ReadOptions) -> list[Entry]:
    entries = []
    try:
        for entry in found:
            if entry.error and not options.as_predictions:
                file.note(entry.line, "records with an error, which were never labelled, were left out")
            else:
                entries.append(entry)
    except RecursionError:
        raise file.error(None, "a value is nested past the limit of about 1,000 levels") from None
    return entries


def _unnamed_numbers(entries: list[Entry], options: ReadOptions) -> list[str]:
    labels = {span.label for entry in entries for span in entry.sentence.spans}
    return sorted(filter(str.isdecimal, labels - options.new_names.keys()))


def _adjusted(entries: Iterable[Entry], options: ReadOptions) -> Iterable[Entry]:
    if options.keep_labels or options.label_names:
        names = options.new_names
        entries = (_relabelled(entry, names, options.keep_labels) for entry in entries)
    if options.cut_sentences:
        entries = (piece for number, entry in enumerate(entries) for piece in _cut(entry, number, options))
    return entries


def _relabelled(entry: Entry, names: dict[str, str], kept: tuple[str, ...]) -> Entry:
    new = {
        span: Span(span.start, span.end, names.get(span.label, span.label))
        for span in entry.sentence.spans
        if not kept or span.label in kept or names.get(span.label) in kept
    }
    return replace(
        entry,
        sentence=Sentence(entry.sentence.text, tuple(sorted(set(new.values())))),
        unplaced=tuple((names.get(label, label), value) for label, value in entry.unplaced),
        confidences=entry.confidences and {new[s]: c for s, c in entry.confidences.items() if s in new},
    )


def _cut(entry: Entry, number: int, options: ReadOptions) -> Iterator[Entry]:
    document = number if entry.document is None else entry.document
    # Cutting keeps the spans' order.
    stated = ((entry.confidences or {}).get(span) for span in entry.sentence.spans)
    starts = sentence_starts(entry.sentence.text, options.splitter)
    for at, sentence in enumerate(cut_document(entry.sentence, starts)):
        confidences = {span: c for span, c in zip(sentence.spans, stated, strict=False) if c is not None}
        unplaced = () if at else entry.unplaced
        yield replace(
            entry, sentence=sentence, document=document, confidences=confidences or None, unplaced=unplaced
        )
