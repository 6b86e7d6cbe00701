"""PubTator: `ID|t|title` and `ID|a|abstract`, then a mention a line."""

import re
from collections.abc import Iterator
from itertools import groupby

from ..documents import document_sentences, sentence_starts
from ..entry import Entry
from ..files import BadRow, InputFile, excerpt
from ..offsets import Claim, placed
from ..options import ReadOptions
from ..spans import checked_label, tidy_sentence
from . import Match

_PASSAGE = re.compile(r"([^\s|]+)\|([a-z]\w*)\|(.*)")
_MENTION = re.compile(r"[^\s|]+\t(\d{1,12})\t(\d{1,12})\t([^\t]*)\t([^\t]+)(?:\t.*)?")
_RELATION = re.compile(r"[^\s|]+\t[^\W\d][^\t]*\t[^\t]+\t.+")
_ID = re.compile(r"[^\s|]*")


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(re.match(r"[^\s|]+\|t\|", file.head[0].lstrip()))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    lines = ((number, line.lstrip()) for number, line in file.lines(filled=True))
    for document, (_, group) in enumerate(groupby(lines, lambda row: _ID.findall(row[1])[0])):
        rows = list(group)
        text = _text([line for _, line in rows])
        spans, rejected = [], []
        for number, line in rows:
            if found := _MENTION.fullmatch(line):
                start, end = int(found[1]), int(found[2])
                try:
                    claim = Claim(start, end, checked_label(found[4]), found[3])
                    spans += placed(text, [claim], options.offsets, file, number)
                except BadRow as fault:
                    file.reject(number, fault)
                    rejected.append((start, end))
            elif not (_PASSAGE.fullmatch(line) or _RELATION.fullmatch(line)):
                file.reject(number, f"expected ID, start, end, text and type between tabs: {excerpt(line)}")
        try:
            whole = tidy_sentence(text, spans, file, rows[0][0])
        except BadRow as fault:
            file.reject(rows[0][0], fault)
            continue
        for sentence in document_sentences(whole, sentence_starts(text, options.splitter), rejected):
            yield Entry(sentence, file.name, rows[0][0], document)


def _text(lines: list[str]) -> str:
    """Offsets count one character after the title, and its own last spaces unless an editor added them."""
    passages = [found[3] for found in map(_PASSAGE.fullmatch, lines) if found]
    mentions = [(int(m[1]), int(m[2]), m[3]) for m in map(_MENTION.fullmatch, lines) if m]
    texts = ("\n".join(passages), "\n".join(map(str.rstrip, passages)))
    return max(texts, key=lambda text: sum(text[start:end] == quote for start, end, quote in mentions))
