"""A grammar for one sentence: every value is a span of it, and values come in reading order.

Rules are shared between spans, so the grammar grows linearly with the sentence:

    FROM-3       the rest of a reply whose next value starts at word 3 or later
    AFTER-0-3    the rest of a reply, when word 3 has just been written in a value of label group 0

Where only one side of a value names its label, all labels form one group. Where both sides do, as in XML,
the grammar must remember the label until the value ends, so each label needs its own chain of words.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from .boundaries import ALL_CUTS, AROUND_DIGITS, VISIBLE, WHOLE_WORDS, Boundaries, word_pieces
from .copying import CopyFormat
from .format import Format
from .intents import allowing_intents
from .rules import Rules, either, literal, optional, sequence
from .syntax import syntax_term
from .terms import to_rule_body
from .words import is_punctuation, stem_starts, visible

# With fewer chains than this, llguidance compiles them all faster than it follows an intersection.
_MANY_CHAINS = 12
# llguidance recurses along the chain of words, and a longer one could overflow a server's stack.
MAX_WORDS_IN_LARK = 300

Groups = Sequence[Sequence[str]]


class _Word(NamedTuple):
    """A word, or a piece of one. Its texts are escaped."""

    spellings: list[str]
    """As it is written, and without invisible characters and with composed accents."""
    gaps: list[str]
    """The text between the previous word and this one, with and without invisible characters."""
    stems: list[tuple[str, str]]
    """Each prefix that a value may leave out, and the rest of the word."""
    cut: bool
    """Whether it continues a word, as `mg` does in `10mg`."""
    suffices: bool
    """Whether a value may consist of this word alone."""

    @property
    def text(self) -> str:
        return self.spellings[0]

    @property
    def starts(self) -> list[str]:
        return [*self.spellings, *(stem for _, stem in self.stems)]

    @property
    def continuations(self) -> list[str]:
        return [gap + spelling for gap, spelling in product(self.gaps, self.spellings)]


def grounded_grammar(
    format: Format,
    text: str,
    labels: Sequence[str],
    *,
    nesting: int = 0,
    cuts: Boundaries = AROUND_DIGITS,
    punctuation: bool = True,
    intents: Sequence[str] = (),
) -> str:
    """The grammar in GBNF. With `nesting` 0, spans cannot overlap. With N, up to N may start at one word.

    `cuts` names where a value may start or end inside a word. `punctuation` allows a value that consists
    only of punctuation.
    """
    words = _words(format, text, cuts, punctuation)
    grammar = _add_reply(Rules(), format, words, _label_groups(format, labels), nesting)
    return allowing_intents(grammar, format, intents).gbnf()


def grounded_lark(
    format: Format,
    text: str,
    labels: Sequence[str],
    *,
    nesting: int = 0,
    cuts: Boundaries = AROUND_DIGITS,
    punctuation: bool = True,
    intents: Sequence[str] = (),
) -> str:
    """The same language for llguidance, which can intersect two grammars.

    All labels then share one chain of words. The intersection with the format's syntax ensures that the
    opening and the closing tag name the same label.
    """
    groups, words = _label_groups(format, labels), _words(format, text, cuts, punctuation)
    if len(groups) < _MANY_CHAINS or not format.unambiguous:
        grammar = _add_reply(Rules(), format, words, groups, nesting)
    else:
        grammar = _add_reply(_syntax_rules(format, tuple(labels)).copy(), format, words, [labels], nesting)
        grammar.reply = f"({grammar.reply}) & SYNTAX"
    return allowing_intents(grammar, format, intents).lark()


@lru_cache(maxsize=64)
def _syntax_rules(format: Format, labels: tuple[str, ...]) -> Rules:
    grammar = Rules()
    grammar["SYNTAX"] = to_rule_body(syntax_term(format, labels), grammar, lark=True)
    return grammar


def _label_groups(format: Format, labels: Sequence[str]) -> Groups:
    befores, afters = zip(*map(format.sides, labels), strict=True)
    if isinstance(format, CopyFormat) or (len(set(befores)) > 1 and len(set(afters)) > 1):
        return [[label] for label in labels]
    return [labels]


def _words(format: Format, text: str, cuts: Boundaries, punctuation: bool) -> list[_Word]:
    # A copy of the sentence must have its invisible characters. A list of values may leave them out.
    is_copy = isinstance(format, CopyFormat)
    words, reached = [], None
    for pieces in word_pieces(text, (cuts & ALL_CUTS) | (WHOLE_WORDS if is_copy else VISIBLE)):
        for start, end in pieces:
            word, gap = text[start:end], "" if reached is None else re.sub(r"\s+", " ", text[reached:start])
            cut = start > pieces[0][0]
            stems = [
                (format.escape(word[:at]), format.escape(word[at:])) for at in stem_starts(word) if not cut
            ]
            spellings = [word] if is_copy or word.isascii() else [word, visible(word) or word]
            gaps = [gap] if gap in ("", " ") else [gap, " " * (" " in gap)]
            words.append(
                _Word(
                    [format.escape(each) for each in spellings],
                    gaps,
                    stems,
                    cut,
                    punctuation or not is_punctuation(word),
                )
            )
            reached = end
    return words


def _add_reply(grammar: Rules, format: Format, words: list[_Word], groups: Groups, nesting: int) -> Rules:
    if words and isinstance(format, CopyFormat):
        _add_copy(grammar, format, words, groups)
        grammar.reply = "FROM-0"
    elif not any(word.suffices for word in words):
        grammar.reply = literal(format.empty)
    else:
        sides = [_any_sides(grammar, [format.sides(label) for label in group]) for group in groups]
        if nesting:
            _add_overlapping(grammar, format, words, sides, nesting)
        else:
            _add_flat(grammar, format, words, sides)
        whole = [format.empty]
        if format.value_like_empty and any(word.text == format.empty for word in words):
            whole.append(format.value_like_empty)
        items = sequence(literal(format.opening), "FROM-0", literal(format.closing))
        grammar.reply = either([*map(literal, whole), items])
    return grammar


def _any_sides(grammar: Rules, sides: Sequence[tuple[str, str]]) -> tuple[str, str]:
    befores, afters = zip(*sides, strict=True)
    return grammar.any_of(befores), grammar.any_of(afters)


def _openings(grammar: Rules, words: list[_Word]) -> list[tuple[str, int]]:
    """For each word at which a value may start: the shortest such value, and its last word."""
    openings: list[tuple[str, int]] = []
    lead, last = "", 0
    for at, word in reversed(list(enumerate(words))):
        if word.suffices:
            lead, last = "", at
        elif not openings:
            continue
        else:
            grammar[f"LEAD-{at}"] = sequence(grammar.any_of(words[at + 1].continuations), lead)
            lead = f"LEAD-{at}"
        openings.append((sequence(grammar.any_of(word.starts), lead), last))
    return openings[::-1]


def _add_flat(grammar: Rules, format: Format, words: list[_Word], sides: list[tuple[str, str]]) -> None:
    """What may follow depends on where a value ends, so each chain of words carries the rest of the reply."""
    openings = _openings(grammar, words)

    def rest(group: int, at: int) -> str:
        return sides[group][1] if at == len(words) - 1 else f"AFTER-{group}-{at}"

    for at, (opening, last) in enumerate(openings):
        items = [sequence(before, opening, rest(group, last)) for group, (before, _) in enumerate(sides)]
        grammar[f"FROM-{at}"] = either([f"FROM-{at + 1}"] * (at + 1 < len(openings)) + items)
    for at in range(openings[0][1], len(words) - 1):
        if more := f"MORE-{at}" * (at + 1 < len(openings)):
            grammar[more] = optional(literal(format.separator), f"FROM-{at + 1}")
        following = grammar.any_of(words[at + 1].continuations)
        for group, (_, after) in enumerate(sides):
            grammar[rest(group, at)] = either(
                [sequence(after, more), sequence(following, rest(group, at + 1))]
            )


def _add_overlapping(
    grammar: Rules, format: Format, words: list[_Word], sides: list[tuple[str, str]], nesting: int
) -> None:
    """What may follow depends only on where a value starts, so all labels share one chain of words."""
    separator, openings = literal(format.separator), _openings(grammar, words)
    for at, word in enumerate(words[1:]):
        grammar[f"AFTER-{at}"] = optional(either(map(literal, word.continuations)), f"AFTER-{at + 1}")
    grammar[f"AFTER-{len(words) - 1}"] = ""
    for at, (opening, last) in enumerate(openings):
        grammar[f"VALUE-{at}"] = sequence(opening, f"AFTER-{last}")
        grammar[f"ITEM-{at}"] = either(sequence(before, f"VALUE-{at}", after) for before, after in sides)
        here = sequence(f"ITEM-{at}", *[optional(separator, f"ITEM-{at}")] * (nesting - 1))
        later = f"FROM-{at + 1}"
        grammar[f"FROM-{at}"] = (
            here if at + 1 == len(openings) else either([sequence(here, optional(separator, later)), later])
        )


def _add_copy(grammar: Rules, format: CopyFormat, words: list[_Word], groups: Groups) -> None:
    """The reply is the sentence, and the model chooses only the marks. Each rule is the rest from a word on:

    FROM-3    outside a span
    SPAN-3    a span starts here, inside a word whose earlier pieces are outside
    IN-0-3    inside a span of label group 0
    OPEN-0-3  the same, while the span holds only punctuation and may not end
    """
    # By whether the word is the span's first, and whether it is its last.
    marks = [
        {
            place: _any_sides(grammar, [format.marks(label, *place) for label in group])
            for place in product((True, False), repeat=2)
        }
        for group in groups
    ]
    last_start = max((at for at, word in enumerate(words) if word.suffices), default=-1)

    def onward(rule: str, end: int) -> str:
        if end == len(words):
            return ""
        return sequence(grammar.any_of([format.joint(words[end].gaps != [""])]), f"{rule}-{end}")

    def is_cut(end: int) -> bool:
        return end < len(words) and words[end].cut

    def marked(group: int, at: int, chunks: Mapping[int, str], first: bool, suffices: bool) -> Iterator[str]:
        """Each way to write a span's part from here to the end of the word, or to the span's end in it."""
        for end, chunk in chunks.items():
            ways_on = {}
            if enough := suffices or any(word.suffices for word in words[at:end]):
                ways_on[True] = onward("FROM", end)
            if end < len(words) and not is_cut(end) and (enough or end <= last_start):
                ways_on[False] = onward(f"{'IN' if enough or words[end].suffices else 'OPEN'}-{group}", end)
            for last, rest in ways_on.items():
                before, after = marks[group][first, last]
                yield sequence(before, grammar.any_of([chunk]), after, rest)

    for at, word in enumerate(words):
        # Pieces of one word are written together, unless a span starts or ends between them.
        chunks = {at + 1: word.text}
        while is_cut(end := max(chunks)):
            chunks[end + 1] = chunks[end] + words[end].text
        spans = [each for group in range(len(groups)) for each in marked(group, at, chunks, True, False)]
        for prefix, stem in word.stems:
            outside = grammar.any_of([format.mark(prefix, None, False, False) + format.joint(False)])
            stems = {end: stem + chunk.removeprefix(word.text) for end, chunk in chunks.items()}
            spans += [
                sequence(outside, each)
                for group in range(len(groups))
                for each in marked(group, at, stems, True, False)
            ]
        if word.cut and spans:
            grammar[f"SPAN-{at}"] = either(spans)
            spans = [f"SPAN-{at}"]
        unmarked = [
            sequence(
                literal(format.mark(chunk, None, False, False)),
                onward("SPAN" if is_cut(end) else "FROM", end),
            )
            for end, chunk in chunks.items()
            if not is_cut(end) or end <= last_start
        ]
        grammar[f"FROM-{at}"] = either([*unmarked, *spans])
        for group in range(len(groups) if at and not word.cut else 0):
            grammar[f"IN-{group}-{at}"] = either(marked(group, at, chunks, False, True))
            if at < last_start and not (word.suffices or words[at - 1].suffices):
                grammar[f"OPEN-{group}-{at}"] = either(marked(group, at, chunks, False, False))
