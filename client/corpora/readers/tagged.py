"""A sentence a line, with a tag on each word: `word|POS|tag`, `word|tag`, `word:TAG` or `word/TAG`."""

from collections import Counter
from collections.abc import Iterator

from ..entry import Entry
from ..files import BadRow, InputFile, excerpt
from ..options import ReadOptions
from ..tags import TagReader, is_tag
from . import Match

_HEAD_LINES = 100
_INTENT_MARK = " <=> "


def find_joiner(file: InputFile) -> str | None:
    """The character between a word and its tag, if the file has this layout."""
    words = [word for line in file.peek(_HEAD_LINES) if not _is_comment(line) for word in _words(line)]
    for joiner in "|:/":
        tags = [word.rpartition(joiner)[2] for word in words if joiner in word]
        if len(tags) > 0.7 * len(words) and sum(map(is_tag, tags)) > 0.3 * len(words):
            return joiner
    return None


def match(file: InputFile, options: ReadOptions) -> Match:
    if not find_joiner(file):
        return Match.NONE
    # With one word a line, it may be CoNLL between bars.
    return (
        Match.CERTAIN
        if any(len(line.split()) > 1 for line in file.head if not _is_comment(line))
        else Match.LIKELY
    )


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    joiner = options.separator or find_joiner(file)
    if joiner is None:
        raise file.error(None, "no words such as Oslo|B-LOC or Oslo:B-LOC were found: pass --separator")
    counts = Counter(word.count(joiner) for line in file.peek(_HEAD_LINES) for word in _words(line))
    # A word may hold the joiner itself, as 7:30 does, so fields are counted from the right.
    fields = max(1, max(sorted(counts), key=lambda count: counts[count], default=1))
    reader = TagReader(options.tag_names)
    document = 0
    for number, line in file.lines():
        words = [word.rsplit(joiner, fields) for word in _words(line)]
        if not words or words[0][0] == "-DOCSTART-":
            document += 1
        elif min(map(len, words)) > fields:
            try:
                sentence = reader.sentence(
                    [word[0] or joiner for word in words], [word[-1] for word in words]
                )
                reader.check_last_tag(file, number)
            except BadRow as fault:
                file.reject(number, fault)
                continue
            yield Entry(sentence, file.name, number, document)
        elif not _is_comment(line):
            short = next(word for word in words if len(word) <= fields)
            file.reject(number, f"{excerpt(joiner.join(short))} has no tag: is the line cut off?")
    reader.check_share(file)


def _words(line: str) -> list[str]:
    # Not str.split(): French numbers hold no-break spaces.
    words = line.partition(_INTENT_MARK)[0].replace("\t", " ").strip().split(" ")
    return [word for word in words if word] if "" in words else words


def _is_comment(line: str) -> bool:
    return line.startswith("# ")
