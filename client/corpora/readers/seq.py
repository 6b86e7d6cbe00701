"""`seq.in` with `seq.out`: a sentence a line in one file, and its tags on the same line of the other."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from ..entry import Entry
from ..files import BadRow, InputFile, open_input, plain_name
from ..options import ReadOptions
from ..tags import TagReader
from . import Match


def partner(path: Path) -> Path:
    """The file of tags for a file of words, and the reverse."""
    old, new = ("seq.in", "seq.out") if "seq.in" in path.name else ("seq.out", "seq.in")
    return path.with_name(path.name.replace(old, new))


def match(file: InputFile, options: ReadOptions) -> Match:
    return Match.CERTAIN.when(plain_name(file.path).name.endswith(("seq.in", "seq.out")))


def read(file: InputFile, options: ReadOptions) -> Iterator[Entry]:
    other = partner(file.path)
    if other == file.path:
        raise file.error(None, "this layout needs two files whose names end in seq.in and seq.out")
    reader = TagReader(options.tag_names)
    with open_input(other, options.encoding, file.skipped) as second:
        words, tags = (file, second) if "seq.in" in file.path.name else (second, file)
        for word_line, tag_line in zip_longest(_filled(words), _filled(tags)):
            if word_line is None:
                raise tags.error(tag_line[0], f"{words.name} has no sentence for these tags")
            if tag_line is None:
                raise words.error(word_line[0], f"{tags.name} has no tags for this sentence")
            try:
                sentence = reader.sentence(word_line[1], tag_line[1])
                reader.check_last_tag(tags, tag_line[0])
            except BadRow as fault:
                tags.reject(tag_line[0], f"{fault} (for {words.path.name}, line {word_line[0]})")
            else:
                yield Entry(sentence, words.name, word_line[0])
    reader.check_share(file)


def _filled(file: InputFile) -> Iterator[tuple[int, list[str]]]:
    return ((number, cells) for number, line in file.lines() if (cells := line.split()))
