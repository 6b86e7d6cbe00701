"""A grammar for one sentence: every value is a span of it, and values come in reading order.

Rules are shared between spans, so the grammar grows linearly with the sentence:

    from-3    the rest of a reply whose next value starts at word 3 or later
    words-3   word 3, and any number of the words after it
"""

from collections.abc import Sequence
from itertools import pairwise

from . import gbnf
from .copy_grammars import any_spans
from .copying import CopyFormat
from .format import Format
from .placing import is_grounded as is_grounded
from .words import stem_starts, word_offsets


def grounded_grammar(format: Format, text: str, labels: Sequence[str], *, nesting: int = 0) -> str:
    """GBNF. With `nesting` 0, spans do not overlap. Otherwise that many may start at one word."""
    if isinstance(format, CopyFormat):
        return any_spans(format, text, labels)
    offsets = word_offsets(text)
    if not offsets:
        return gbnf.document(gbnf.literal(format.empty), {})
    words = [gbnf.literal(format.escape(text[start:end])) for start, end in offsets]
    gaps = [gbnf.literal(" " * (left[1] < right[0])) for left, right in pairwise(offsets)]
    stems = [
        [gbnf.literal(format.escape(text[start + cut : end])) for cut in stem_starts(text[start:end])]
        for start, end in offsets
    ]
    rules: dict[str, str] = {}
    sides = label_sides(format, labels, rules)
    if nesting:
        first = _overlapping(format, words, stems, gaps, sides, nesting, rules)
    else:
        first = _flat(format, words, stems, gaps, sides, rules)
    items = gbnf.sequence(gbnf.literal(format.opening), first, gbnf.literal(format.closing))
    whole = [format.empty, format.value_like_empty * (gbnf.literal(format.empty) in words)]
    return gbnf.document(gbnf.either([*map(gbnf.literal, whole), items]), rules)


def label_sides(format: Format, labels: Sequence[str], rules: dict[str, str]) -> list[tuple[str, str]]:
    """What may stand before and after a value: one pair, or one a label where both sides name it."""
    sides = [(gbnf.literal(before), gbnf.literal(after)) for before, after in map(format.sides, labels)]
    befores, afters = zip(*sides, strict=True)
    if len(sides) == 1 or (len(set(befores)) > 1 and len(set(afters)) > 1):
        return sides
    name = f"labels-{len(rules)}"
    if len(set(afters)) == 1:
        rules[name] = gbnf.either(befores)
        return [(name, afters[0])]
    rules[name] = gbnf.either(afters)
    return [(befores[0], name)]


def _flat(
    format: Format,
    words: list[str],
    stems: list[list[str]],
    gaps: list[str],
    sides: list[tuple[str, str]],
    rules: dict[str, str],
) -> str:
    """What may follow depends on where a value ends, so each chain of words carries the rest of the reply."""
    separator = gbnf.literal(format.separator)
    for at, word in enumerate(words):
        rules[f"from-{at}"] = gbnf.either(
            gbnf.sequence(before, f"start-{side}-{at}") for side, (before, _) in enumerate(sides)
        )
        for side, (_, after) in enumerate(sides):
            this, later = f"{side}-{at}", f"{side}-{at + 1}"
            if at == len(words) - 1:
                rest, elsewhere = after, []
            else:
                value_ends = gbnf.sequence(after, gbnf.optional(separator, f"from-{at + 1}"))
                value_goes_on = gbnf.sequence(gaps[at], f"words-{later}")
                rest, elsewhere = gbnf.either([value_ends, value_goes_on]), [f"start-{later}"]
            others = [*(gbnf.sequence(stem, rest) for stem in stems[at]), *elsewhere]
            rules[f"start-{this}"] = _or(f"words-{this}", others)
            rules[f"words-{this}"] = gbnf.sequence(word, rest)
    return "from-0"


def _overlapping(
    format: Format,
    words: list[str],
    stems: list[list[str]],
    gaps: list[str],
    sides: list[tuple[str, str]],
    nesting: int,
    rules: dict[str, str],
) -> str:
    """What may follow depends only on where a value starts."""
    separator = gbnf.literal(format.separator)
    for at, word in enumerate(words):
        is_last = at == len(words) - 1
        rest = "" if is_last else gbnf.optional(gaps[at], f"words-{at + 1}")
        value = _or(f"words-{at}", [gbnf.sequence(stem, rest) for stem in stems[at]])
        rules[f"item-{at}"] = gbnf.either(gbnf.sequence(before, value, after) for before, after in sides)
        rules[f"words-{at}"] = gbnf.sequence(word, rest)
        here = gbnf.sequence(f"item-{at}", *[gbnf.optional(separator, f"item-{at}")] * (nesting - 1))
        later = f"from-{at + 1}"
        rules[f"from-{at}"] = (
            here if is_last else gbnf.either([gbnf.sequence(here, gbnf.optional(separator, later)), later])
        )
    return "from-0"


def _or(rule: str, others: list[str]) -> str:
    return gbnf.either([rule, *others]) if others else rule
