"""One word and its tag per line, as in CoNLL's files: `to O`, `New B-city`, `York I-city`."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from .copies import Copy
from .copying import CopyFormat
from .format import BLANKS
from .labels import any_of, known_label
from .lines import whole_lines
from .terms import Term, either, joined, optional, repeated

_OUTSIDE = "O"
_BEGINS, _ENDS = "BSU", "ELSU"  # BIOES and BILOU are read too
_DECORATION = re.compile(r"\A(?:[-*•|] |\d{1,4}[.)\t] ?)(?=\S)|(?<=\S)(?:\s?[:：|]|\s(?:-|->|→))\Z")


class Bio(CopyFormat):
    name = "bio"
    with_intent = "intent: INTENT\nMENTIONS"
    instruction = (
        "Answer with every word and punctuation mark of the sentence, one a line, each with its tag: "
        '"word B-label" to begin a value, "word I-label" to continue it, and "word O" outside any.'
    )
    unambiguous = True

    def mark(self, word: str, label: str | None, first: bool, last: bool) -> str:
        return f"{word} {_OUTSIDE}" if label is None else f"{word} {'B' if first else 'I'}-{label}"

    def joint(self, spaced: bool) -> str:
        return "\n"

    def syntax(self, labels: Sequence[str], character: Term) -> Term:
        word = repeated(character)
        inside = joined("\n", word, " I-")  # one rule for all labels
        spans = (joined(f"B-{label}", optional(repeated(joined(inside, label)))) for label in labels)
        return repeated(joined(word, " ", either(_OUTSIDE, *spans)), "\n")

    def unmark(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Copy:
        """As in conlleval, an `I-` tag that continues no span begins a new one."""
        words, spans, length, is_open = [], list[tuple[int, int, str]](), 0, False
        for line in whole_lines(answer, truncated):
            for word, place, label in _tagged(line.strip(), labels):
                words.append(word)
                if label and is_open and place not in _BEGINS and spans[-1][2] == label:
                    spans[-1] = (spans[-1][0], length + len(word), label)
                elif label:
                    spans.append((length, length + len(word), label))
                length, is_open = length + len(word) + 1, bool(label) and place not in _ENDS
        # Only the next word's tag shows that a span is whole.
        return Copy(" ".join(words), spans[:-1] if truncated and is_open else spans)

    def begins(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        first_line, ended, _ = answer.partition("\n")
        return not ended or any(_tagged(first_line.strip(), labels))

    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        strict, _ = _patterns(labels)
        last = None
        for line in answer.split("\n"):
            match = strict.fullmatch(line.rstrip(BLANKS))
            if not match or (match["place"] == "I" and match["label"] != last):
                return False
            last = match["label"]
        return True


def _tagged(line: str, labels: tuple[str, ...]) -> Iterator[tuple[str, str, str | None]]:
    """Each word, its tag's prefix and its label. An untidy line may have several: `to/O Oslo/B-city`."""
    strict, loose = _patterns(labels)
    match = strict.fullmatch(line)
    tags, reached = [match] if match else list(loose.finditer(line)), 0
    for tag in tags:
        word = match["word"] if match else _DECORATION.sub("", line[reached : tag.start()].strip()).strip()
        if word:
            yield (
                word,
                (tag["place"] or "").upper(),
                tag["label"] and (known_label(tag["label"], labels) or tag["label"]),
            )
            reached = tag.end()
    if not tags and len(fields := line.split(None, 1)) == 2 and (label := known_label(fields[1], labels)):
        yield fields[0], "I", label


@lru_cache(maxsize=64)
def _patterns(labels: tuple[str, ...]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    label = rf"(?P<label>(?i:{any_of(labels)})|[\w.-]+)"
    return (
        re.compile(rf"(?P<word>[^ \t]+)[ \t](?:{_OUTSIDE}|(?P<place>[BI])-{label})"),
        re.compile(rf"[\s/:：][(*]{{0,2}}(?:{_OUTSIDE}|(?P<place>[BIESLUMbi])[-_]{label})[)*,]{{0,2}}(?!\S)"),
    )
