"""The grammar of guided decoding. It allows only the labellings that a tagger's candidate spans form."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from .boundaries import Offsets
from .control_tokens import CONTROL_TOKEN, maybe_escaped
from .copying import CopyFormat
from .format import Format
from .rules import Rules, either, literal, optional, sequence
from .words import single_spaced, stem_starts, word_offsets


class CandidateSpan(NamedTuple):
    """Words `start` to `end`, half open, as one value. Without a label, one word that is in no value."""

    start: int
    end: int
    label: str | None


def on_whole_paths(candidates: Iterable[CandidateSpan], length: int) -> list[CandidateSpan]:
    """The candidates that lie on some path from the first word to the last, sorted."""
    ordered = sorted(candidates, key=lambda span: (span.start, span.end, span.label or ""))
    reached, leads_on = {0}, {length}
    for candidate in ordered:
        if candidate.start in reached:
            reached.add(candidate.end)
    for candidate in reversed(ordered):
        if candidate.end in leads_on:
            leads_on.add(candidate.start)
    return [candidate for candidate in ordered if candidate.start in reached and candidate.end in leads_on]


def guided_rules(
    format: Format, text: str, candidates: Sequence[CandidateSpan], offsets: Sequence[Offsets] | None = None
) -> Rules:
    """`candidates` come from `on_whole_paths`. The rule `FROM-3` is the rest of a reply from word 3 on."""
    offsets = word_offsets(text) if offsets is None else offsets
    if isinstance(format, CopyFormat):
        return _copy_rules(format, text, candidates, offsets)
    written = maybe_escaped if CONTROL_TOKEN.search(text) else literal
    may_end = {len(offsets)}
    options: dict[int, list[str]] = {}
    for start, end, label in reversed(candidates):
        later = f"FROM-{end}" if end in options else None
        if label is None:
            if end in may_end:
                may_end.add(start)
            if later:
                options.setdefault(start, []).append(later)
            continue
        span = single_spaced(text[offsets[start][0] : offsets[end - 1][1]])
        values = [format.escape(span[cut:]) for cut in (0, *stem_starts(text[slice(*offsets[start])]))]
        more = sequence(literal(format.separator), later) if later else ""
        rest = optional(more) if end in may_end else more
        options.setdefault(start, []).extend(
            sequence(written(value.join(format.sides(label))), rest) for value in values
        )
    replies = [literal(format.empty)] if 0 in may_end else []
    if 0 in options:
        replies.append(sequence(literal(format.opening), "FROM-0", literal(format.closing)))
    return _rules(either(replies), options)


def _copy_rules(
    format: CopyFormat, text: str, candidates: Sequence[CandidateSpan], offsets: Sequence[Offsets]
) -> Rules:
    words = [text[start:end] for start, end in offsets]
    joints = [*(format.joint(left[1] < right[0]) for left, right in pairwise(offsets)), ""]
    options: dict[int, list[str]] = {}
    for start, end, label in candidates:
        rest = "".join(
            joints[at - 1] + format.mark(format.escape(words[at]), label, False, at == end - 1)
            for at in range(start + 1, end)
        )
        onward = f"FROM-{end}" if end < len(words) else ""
        options.setdefault(start, []).extend(
            sequence(literal(opening + rest + joints[end - 1]), onward)
            for opening in _openings(format, words[start], label, last=end == start + 1)
        )
    return _rules("FROM-0" if words else literal(format.empty), options)


def _openings(format: CopyFormat, word: str, label: str | None, last: bool) -> list[str]:
    """A span's first word: whole, or with a prefix left outside."""
    return [format.mark(format.escape(word), label, True, last)] + [
        format.mark(format.escape(word[:cut]), None, False, False)
        + format.joint(False)
        + format.mark(format.escape(word[cut:]), label, True, last)
        for cut in (stem_starts(word) if label else ())
    ]


def _rules(reply: str, options: dict[int, list[str]]) -> Rules:
    grammar = Rules(reply)
    for at in sorted(options):
        grammar[f"FROM-{at}"] = either(options[at])
    return grammar
