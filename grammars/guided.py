"""A grammar that allows only some readings of a sentence, given as paths through its words."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from . import gbnf
from .control_tokens import CONTROL_TOKEN, defusable
from .copy_grammars import these_spans
from .copying import CopyFormat
from .format import Format
from .mention import single_spaced
from .words import stem_starts, word_offsets


class CandidateSpan(NamedTuple):
    """Words `start` to `end`, half open, as one value. Without a label, one word that is in no value."""

    start: int
    end: int
    label: str | None


def on_whole_paths(candidates: Iterable[CandidateSpan], length: int) -> list[CandidateSpan]:
    """Sorted, and without those that no path from the first word to the last can use."""
    ordered = sorted(candidates, key=lambda span: (span.start, span.end, span.label or ""))
    reached, leads_on = {0}, {length}
    for candidate in ordered:
        if candidate.start in reached:
            reached.add(candidate.end)
    for candidate in reversed(ordered):
        if candidate.end in leads_on:
            leads_on.add(candidate.start)
    return [candidate for candidate in ordered if candidate.start in reached and candidate.end in leads_on]


def guided_grammar(format: Format, text: str, candidates: Sequence[CandidateSpan]) -> str:
    """GBNF, for what `on_whole_paths` gives. `from-3` is the rest of a reply, from word 3 on."""
    if isinstance(format, CopyFormat):
        return these_spans(format, text, candidates)
    offsets = word_offsets(text)
    literal = defusable if CONTROL_TOKEN.search(text) else gbnf.literal
    may_end = {len(offsets)}
    options: dict[int, list[str]] = {}
    for start, end, label in reversed(candidates):
        later = f"from-{end}" if end in options else None
        if label is None:
            if end in may_end:
                may_end.add(start)
            if later:
                options.setdefault(start, []).append(later)
            continue
        span = single_spaced(text[offsets[start][0] : offsets[end - 1][1]])
        values = [format.escape(span[cut:]) for cut in (0, *stem_starts(text[slice(*offsets[start])]))]
        more = gbnf.sequence(gbnf.literal(format.separator), later) if later else ""
        rest = gbnf.optional(more) if more and end in may_end else more
        options.setdefault(start, []).extend(
            gbnf.sequence(literal(value.join(format.sides(label))), rest) for value in values
        )
    replies = [gbnf.literal(format.empty)] if 0 in may_end else []
    if 0 in options:
        replies.append(gbnf.sequence(gbnf.literal(format.opening), "from-0", gbnf.literal(format.closing)))
    rules = {f"from-{at}": gbnf.either(options[at]) for at in sorted(options)}
    return gbnf.document(gbnf.either(replies), rules)
