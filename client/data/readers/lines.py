"""Layouts with a sentence a line.

- `seq`: words in `seq.in`, their tags in `seq.out`, and intents in `label`.
- `tagged`: `word|POS|tag`, `word|tag`, `word:TAG` or `word/TAG`.
- `inline`: `wake me at [time : five am]`.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Unpack

from ...core import Span
from ...progress import counted
from ..files import MAX_DEPTH, BadRow, InputFile, Match, excerpt, open_input, plain_name
from ..options import ReadOptions
from ..records import Entry, Metadata, make_sentence, numbered_document
from ..spans import clean_sentence
from ..tags import TagReader, is_tag

_HEAD_LINES = 100
_INTENT_MARK = " <=> "
_NO_INTENT = "<NULL>"

# A label starts with a letter, so that [10:30] and [http://...] stay text.
OPENING = re.compile(r"\[\s*+([^\W\d][^\[\]:：\n]{0,99}?)\s?[:：](?!//)\s*")
_MARK = re.compile(rf"{OPENING.pattern}|[\[\]]")


def partner(path: Path) -> Path:
    """The file of tags for a file of words, and the reverse."""
    old, new = ("seq.in", "seq.out") if "seq.in" in path.name else ("seq.out", "seq.in")
    return path.with_name(path.name.replace(old, new))


def match_seq(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(plain_name(file.path).name.endswith(("seq.in", "seq.out")))


def read_seq(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    other = partner(file.path)
    if other == file.path:
        raise file.error(None, "this layout needs two files whose names end in seq.in and seq.out")
    reader = TagReader(options.tag_names)
    with open_input(other, options.encoding, file.skipped) as second:
        words, tags = (file, second) if "seq.in" in file.path.name else (second, file)
        words.source = file.source.removesuffix(file.path.name) + words.path.name
        word_lines = list(_filled(words))
        intents = iter(_intents(file, words.path, len(word_lines), options))
        for word_line, tag_line in zip_longest(word_lines, _filled(tags)):
            intent = next(intents, None)
            if word_line is None:
                raise tags.error(tag_line[0], f"{words.name} has no sentence for these tags")
            if tag_line is None:
                raise words.error(word_line[0], f"{tags.name} has no tags for this sentence")
            try:
                text, spans = reader.decode(word_line[1], tag_line[1])
                reader.check_last_tag(tags, tag_line[0])
            except BadRow as fault:
                tags.reject(tag_line[0], f"{fault} (for {words.path.name}, line {word_line[0]})")
            else:
                yield Entry(make_sentence(text, spans, words, word_line[0], intent=intent))
    reader.check_share(file)


def _intents(file: InputFile, words: Path, count: int, options: ReadOptions) -> list[str]:
    """From `label` beside `seq.in`, or `NAME.label` beside `NAME.seq.in`."""
    path = words.with_name(words.name.replace("seq.in", "label"))
    if not path.is_file():
        return []
    with open_input(path, options.encoding) as labels:
        intents = [line.strip() for _, line in labels.lines(filled=True)]
    if len(intents) != count:
        file.note(
            0,
            f"{path.name} has {counted(len(intents), 'intents')} for "
            f"{counted(count, 'sentences')}, and was not read",
        )
        return []
    return intents


def _filled(file: InputFile) -> Iterator[tuple[int, list[str]]]:
    return ((number, cells) for number, line in file.lines() if (cells := line.split()))


def find_delimiter(file: InputFile) -> str | None:
    """The character between a word and its tag, if the file has this layout."""
    words = [word for line in file.peek(_HEAD_LINES) if not _is_comment(line) for word in _words(line)]
    for delimiter in "|:/":
        tags = [word.rpartition(delimiter)[2] for word in words if delimiter in word]
        if len(tags) > 0.7 * len(words) and sum(map(is_tag, tags)) > 0.3 * len(words):
            return delimiter
    return None


def match_tagged(file: InputFile, options: ReadOptions) -> Match:
    if not find_delimiter(file):
        return Match.NONE
    # With one word on each line, it may be CoNLL with | between the columns.
    return (
        Match.CERTAIN
        if any(len(line.split()) > 1 for line in file.head if not _is_comment(line))
        else Match.LIKELY
    )


def read_tagged(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    delimiter = options.separator or find_delimiter(file)
    if delimiter is None:
        raise file.error(None, "no words such as Oslo|B-LOC or Oslo:B-LOC were found: pass --separator")
    counts = Counter(word.count(delimiter) for line in file.peek(_HEAD_LINES) for word in _words(line))
    # A word may hold the delimiter itself, as 7:30 does, so fields are counted from the right.
    fields = max(1, max(sorted(counts), key=lambda count: counts[count], default=1))
    reader = TagReader(options.tag_names)
    breaks = 0
    for number, line in file.lines():
        words = [word.rsplit(delimiter, fields) for word in _words(line)]
        if not words or words[0][0] == "-DOCSTART-":
            breaks += 1
        elif min(map(len, words)) > fields:
            try:
                text, spans = reader.decode(
                    [word[0] or delimiter for word in words], [word[-1] for word in words]
                )
                reader.check_last_tag(file, number)
            except BadRow as fault:
                file.reject(number, fault)
                continue
            document = numbered_document(file.source, breaks) if breaks else None
            intent = line.partition(_INTENT_MARK)[2].replace(_NO_INTENT, "").strip() or None
            sentence = make_sentence(text, spans, file, number, document=document, intent=intent)
            yield Entry(sentence, running_text=True)
        elif not _is_comment(line):
            short = next(word for word in words if len(word) <= fields)
            file.reject(number, f"{excerpt(delimiter.join(short))} has no tag: is the line cut off?")
    reader.check_share(file)


def _words(line: str) -> list[str]:
    # Not str.split(): French numbers hold no-break spaces.
    words = line.partition(_INTENT_MARK)[0].replace("\t", " ").strip().split(" ")
    return [word for word in words if word] if "" in words else words


def _is_comment(line: str) -> bool:
    return line.startswith("# ")


def parse_inline(marked: str) -> tuple[str, list[Span]]:
    """The text without its marks, and its spans. Marks may nest; other brackets stay in the text."""
    text, at = "", 0
    spans = []
    opened: list[tuple[int, str | None]] = []
    for match in _MARK.finditer(marked):
        text += marked[at : match.start()]
        at = match.end()
        if match[0] != "]":
            opened.append((len(text), match[1] and match[1].strip()))
            text += "" if match[1] else "["
            if len(opened) > MAX_DEPTH:
                raise BadRow(f"brackets are nested past the limit of {MAX_DEPTH} levels")
            continue
        start, label = opened.pop() if opened else (0, None)
        if label is None:
            text += "]"
        elif text[start:].strip():
            text = text.rstrip()
            spans.append(Span(start, len(text), label))
        else:
            raise BadRow(f"the mark for {excerpt(label)} has no value")
    for _, label in opened:
        if label:
            raise BadRow(f"the mark for {excerpt(label)} has no closing ]: is the line cut off?")
    return text + marked[at:], spans


def marked_entry(marked: str, file: InputFile, line: int, **metadata: Unpack[Metadata]) -> Entry:
    text, spans = parse_inline(marked.strip())
    if "[" in text or "]" in text:
        file.note_unread(
            line, "sentences have brackets that are not a [label : value] mark, which were kept as text"
        )
    return Entry(clean_sentence(text, spans, file, line, **metadata))


def match_inline(file: InputFile, options: ReadOptions) -> Match:
    return Match.POSSIBLE.when(any(map(OPENING.search, file.head)))


def read_inline(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    for number, line in file.lines():
        if line.strip():
            try:
                yield marked_entry(line, file, number)
            except BadRow as fault:
                file.reject(number, fault)
