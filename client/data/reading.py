"""Reading a file or folder of any layout, checking that it was read right, and applying the options."""

import io
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from ..core import Sentence, Span
from ..errors import InputError
from ..rules import Rules, joined
from .annotators import merge_annotators
from .files import BadRecord, FileLog, InputFile, Skipped, excerpt, open_input
from .frames import InMemory, Table, as_source, rows_of
from .options import NO_GROUPS, ReadOptions
from .origin import incomplete_notes, with_origin
from .readers import read_entries
from .readers.fields import read_records
from .records import Entry
from .segments import in_sentences
from .splits import data_files
from .tags import PHRASES

log = logging.getLogger(__name__)

DEFAULTS = ReadOptions()

_FEW_BAD, _MAX_BAD_SHARE = 5, 0.2  # `--skip-bad` stops when both are exceeded
_SYNTAX = re.compile(r"=|\[\d+\]")
_CHOOSE = (
    "Say where the labels are, as in --label-column 3, --label-column entities.type or --span-keys label=4"
)


@dataclass(frozen=True)
class ReadResult:
    entries: list[Entry]
    notes: list[str]
    """What was left out or repaired."""
    skipped: list[str]
    """Notes on the records that `--skip-bad` left out."""
    rules: Rules


def read_sentences(path: str | Path | InMemory, reading: ReadOptions = DEFAULTS) -> list[Sentence]:
    """The records of a file, a frame, a list of objects, or all the files in a folder, in their order.

    A document is one record, unless `reading.cut_sentences` is set.
    """
    found = read_paths([as_source(path)], reading)
    for note in found.skipped:
        log.warning("%s", note)
    return [entry.sentence for entry in cut_if_asked(found.entries, reading)]


def cut_if_asked(entries: Iterable[Entry], reading: ReadOptions) -> list[Entry]:
    """Documents as sentences, if `cut_sentences` asks for them. The spans decide some of the cuts."""
    return list(
        _with_positions(in_sentences(entries, every_record=True)) if reading.cut_sentences else entries
    )


def read_paths(paths: Sequence[Path | Table], options: ReadOptions, roots: Sequence[Path] = ()) -> ReadResult:
    """A file under one of `roots` is named relative to it."""
    skipped = Skipped(options.skip_bad)
    entries: list[Entry] = []
    files: list[FileLog] = []
    merged: list[str] = []
    for path in paths:
        # The files of a named corpus's split are its parts, not documents.
        earlier = len(skipped.places)
        found = list(_read_path(path, options, skipped, roots, among_others=len(paths) > 1 and not roots))
        files += [file for _, file in found]
        _check_skipped(path, skipped.places[earlier:], [e for each, _ in found for e in each], options)
        if not any(each for each, _ in found):
            notes = [note for _, file in found for note in file.notes()] + skipped.notes()
            raise InputError(" ".join([f"{path}: there are no labelled sentences in it.", *notes]))
        distinct, notes = merge_annotators([each for each, _ in found])
        _check_group_column(path, distinct, options)
        entries += distinct
        merged += notes
    if not options.as_predictions:
        merged += [] if options.trust_labels else incomplete_notes(entries)
        entries = [with_origin(entry, options.trust_labels) for entry in entries]
    problems = [problem for file in files for problem in file.failed_checks] + list(check_labels(entries))
    if not any(entry.sentence.spans for entry in entries):
        problems += [unread for file in files for unread in file.unread][:1]
    if problems and not (options.trust_labels or options.as_predictions or options.label_column):
        raise InputError(f"{problems[0]}. If the labels were read correctly, pass --trust-labels")
    notes = [note for file in files for note in file.notes()] + merged
    notes += [] if options.trust_labels else [f"{problem}." for problem in problems]
    if numbers := _unnamed_numbers(entries, options):
        notes.append(f"Some labels are numbers. Name them, as in --label-names {numbers[0]}=city.")
    if rules := joined(part for file in files for part in file.rules):
        notes.append(
            f"The data has rules ({rules.summary}). A copy in another format loses them, "
            "unless you give this file as --rules."
        )
    if options.keep_labels or options.label_names:
        names = options.new_names
        entries = [_relabelled(entry, names, options.keep_labels) for entry in entries]
    return ReadResult(list(_with_positions(entries)), notes, skipped.notes(), rules)


def _read_path(
    path: Path | Table, options: ReadOptions, skipped: Skipped, roots: Sequence[Path], among_others: bool
) -> Iterator[tuple[list[Entry], FileLog]]:
    if isinstance(path, Table):
        rows = InputFile(
            Path(path.name), io.BufferedReader(io.BytesIO()), io.TextIOWrapper(io.BytesIO()), skipped
        )
        rows.unit = "row"
        records = enumerate(rows_of(path.frame), 1)
        yield _kept(read_records(rows, records, options, path.tag_names), rows, options), rows
        return
    paths = data_files(path) if path.is_dir() else [path]
    for each in paths:
        if each.suffix == ".txt" and each.with_suffix(".ann").is_file() and options.layout in (None, "brat"):
            each = each.with_suffix(".ann")
        try:
            with open_input(each, options.encoding, skipped) as file:
                if root := next(filter(each.is_relative_to, roots), None):
                    file.source = each.relative_to(root).as_posix()
                entries = _kept(read_entries(file, options), file, options)
                yield _with_first_document(entries, among_others=among_others or len(paths) > 1), file
        except InputError as error:
            if isinstance(error, BadRecord) or not path.is_dir():
                raise
            skipped.add(str(each), str(error).removeprefix(str(each)).lstrip(",: "))


def _check_skipped(
    path: Path | Table, bad: list[tuple[str, str]], kept: list[Entry], options: ReadOptions
) -> None:
    """A wrong layout also gives records without spans, so those do not count as good records."""
    good = sum(bool(entry.sentence.spans) or options.as_predictions for entry in kept)
    if len(bad) > good or len(bad) > max(_FEW_BAD, _MAX_BAD_SHARE * (len(bad) + good)):
        raise InputError(
            f"{path}: --skip-bad would drop {len(bad):,} of {len(bad) + good:,} annotated records, so the "
            f"layout is probably wrong. The first is {bad[0][0]}: {bad[0][1].rstrip('.?')}. "
            "Check --layout, --text-column, --label-column and --offsets"
        )


def _kept(found: Iterable[Entry], file: InputFile, options: ReadOptions) -> list[Entry]:
    entries = []
    try:
        for entry in found:
            if entry.error and not options.as_predictions:
                file.note(
                    entry.sentence.line or 0,
                    "records with an error, which were never labelled, were left out",
                )
            else:
                entries.append(entry)
    except RecursionError:
        raise file.error(None, "a value is nested past the limit of about 1,000 levels") from None
    return entries


def _with_first_document(entries: list[Entry], *, among_others: bool) -> list[Entry]:
    """The text before a file's first document marker is a document. So is an unmarked file in a folder."""
    unmarked = list(takewhile(lambda entry: entry.running_text and not entry.sentence.document, entries))
    if len(unmarked) == len(entries) and not among_others:
        return entries
    named = [each._replace(sentence=replace(each.sentence, document=each.sentence.file)) for each in unmarked]
    return named + entries[len(unmarked) :]


def _with_positions(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Numbers each document's sentences again, since cutting and merging records changes their positions."""
    seen: Counter[str] = Counter()
    for entry in entries:
        if document := entry.sentence.document:
            if entry.sentence.position != seen[document]:
                entry = entry._replace(sentence=replace(entry.sentence, position=seen[document]))
            seen[document] += 1
        yield entry


def _check_group_column(path: Path | Table, entries: list[Entry], options: ReadOptions) -> None:
    """A misspelt --group-column would otherwise let splits divide the documents."""
    is_needed = options.group_column not in (None, "", NO_GROUPS) and not options.as_predictions
    if is_needed and not any(entry.sentence.document for entry in entries):
        raise InputError(
            f"{path}: no record has a value in {excerpt(options.group_column)}, which --group-column names"
        )


def _unnamed_numbers(entries: list[Entry], options: ReadOptions) -> list[str]:
    labels = {span.label for entry in entries for span in entry.sentence.spans}
    return sorted(filter(str.isdecimal, labels - options.new_names.keys()))


def _relabelled(entry: Entry, names: dict[str, str], kept: tuple[str, ...]) -> Entry:
    def is_kept(label: str) -> bool:
        return not kept or label in kept or names.get(label) in kept

    new = {
        span: Span(span.start, span.end, names.get(span.label, span.label), span.value)
        for span in entry.sentence.spans
        if is_kept(span.label)
    }
    return entry._replace(
        sentence=replace(entry.sentence, spans=tuple(sorted(set(new.values())))),
        unplaced=tuple((names.get(label, label), value) for label, value in entry.unplaced if is_kept(label)),
        confidences=entry.confidences and {new[s]: c for s, c in entry.confidences.items() if s in new},
    )


def check_labels(entries: Sequence[Entry]) -> Iterator[str]:
    """Signs that a file was misread, which show in its labels whatever its layout."""
    first: dict[str, Sentence] = {}
    same_as_value: list[tuple[str, Sentence]] = []
    spans = 0
    for entry in entries:
        for span in entry.sentence.spans:
            spans += 1
            first.setdefault(span.label, entry.sentence)
            if span.label.casefold() == entry.sentence.value(span).casefold():
                same_as_value.append((span.label, entry.sentence))
    if label := next(filter(_SYNTAX.search, first), None):
        yield (
            f"{first[label].file}: the label {excerpt(label)} holds another layout's syntax, such as "
            "CoNLL-U's name=B-PER or WebAnno's PER[1]. Restore the file's header, or pass --layout or "
            "--label-column"
        )
    if {"NP"} < set(first) <= PHRASES:
        yield f"{first['NP'].file}: the labels are phrase chunks such as NP, and not entities. {_CHOOSE}"
    if len(same_as_value) > spans / 2:
        label, sentence = same_as_value[0]
        yield (
            f"{sentence.file}: {len(same_as_value):,} of {spans:,} labels equal their values, "
            f"as {excerpt(label)} does. {_CHOOSE}"
        )
    if label := next((each for each in first if each.startswith("B-") and f"I{each[1:]}" in first), None):
        yield (
            f"{first[label].file}: the labels {excerpt(label)} and {excerpt(f'I{label[1:]}')} are tags of "
            f"tokens, not labels of spans. {_CHOOSE}"
        )
