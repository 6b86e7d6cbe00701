"""The grammars for one sentence, of a format that copies it. The model chooses only how words are marked.

from-3     the rest of a reply, from word 3 on
in-0-3     the same, where word 3 continues a span of the first label
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

from . import gbnf
from .copying import CopyFormat
from .words import stem_starts, word_offsets


def any_spans(format: CopyFormat, text: str, labels: Sequence[str]) -> str:
    words, joints = _words(format, text)
    rules = {}
    for at, word in enumerate(words):
        onward = f"from-{at + 1}" if at + 1 < len(words) else ""
        whole = format.escape(word)
        options = [gbnf.sequence(gbnf.literal(format.mark(whole, None, False, False) + joints[at]), onward)]
        for number, label in enumerate(labels):
            ways_on = [(True, onward), (False, f"in-{number}-{at + 1}")] if onward else [(True, "")]
            options += [
                gbnf.sequence(gbnf.literal(opening + joints[at]), rule)
                for last, rule in ways_on
                for opening in _openings(format, word, label, last)
            ]
            if at:
                rules[f"in-{number}-{at}"] = gbnf.either(
                    gbnf.sequence(gbnf.literal(format.mark(whole, label, False, last) + joints[at]), rule)
                    for last, rule in ways_on
                )
        rules[f"from-{at}"] = gbnf.either(options)
    return gbnf.document("from-0" if words else gbnf.literal(format.empty), rules)


def these_spans(format: CopyFormat, text: str, candidates: Iterable[tuple[int, int, str | None]]) -> str:
    words, joints = _words(format, text)
    options: dict[int, list[str]] = {}
    for start, end, label in candidates:
        rest = "".join(
            joints[at - 1] + format.mark(format.escape(words[at]), label, False, at == end - 1)
            for at in range(start + 1, end)
        )
        onward = f"from-{end}" if end < len(words) else ""
        options.setdefault(start, []).extend(
            gbnf.sequence(gbnf.literal(opening + rest + joints[end - 1]), onward)
            for opening in _openings(format, words[start], label, last=end == start + 1)
        )
    rules = {f"from-{at}": gbnf.either(options[at]) for at in sorted(options)}
    return gbnf.document("from-0" if words else gbnf.literal(format.empty), rules)


def _words(format: CopyFormat, text: str) -> tuple[list[str], list[str]]:
    """The words, and what follows each."""
    offsets = word_offsets(text)
    joints = [format.joint(left[1] < right[0]) for left, right in pairwise(offsets)]
    return [text[start:end] for start, end in offsets], [*joints, ""]


def _openings(format: CopyFormat, word: str, label: str | None, last: bool) -> list[str]:
    """A span's first word: whole, or with a prefix left outside."""
    return [format.mark(format.escape(word), label, True, last)] + [
        format.mark(format.escape(word[:cut]), None, False, False)
        + format.joint(False)
        + format.mark(format.escape(word[cut:]), label, True, last)
        for cut in (stem_starts(word) if label else ())
    ]
