"""Choosing which occurrence a reply means, for a value that its sentence has more than once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import regex

from .boundaries import Offsets
from .words import UNSPACED, Mention, single_spaced, stem_starts, visible

# How tightly an edge of an occurrence is bound to the text beside it.
_FREE, _IN_A_WORD, _IN_A_NUMBER_OR_NAME = range(3)
_LETTER = rf"[\w--{UNSPACED}]"
_HIDDEN = r"[\u00ad\u2060\ufeff]"
# Each pattern matches at a position that is inside such a unit.
_INSIDE_A_WORD = regex.compile(
    rf"(?<={_LETTER}{_HIDDEN}?)(?={_HIDDEN}?{_LETTER})"
    # These may be one name, or not: ASP.NET but this.Then, Disney+ but Na+.
    rf"|(?<={_LETTER})(?=\.{_LETTER})|(?<={_LETTER}\.)(?={_LETTER})|(?<=\p{{L}})(?=\+(?!\p{{L}}))",
    regex.VERSION1,
)
_INSIDE_A_NUMBER_OR_NAME = regex.compile(
    r"(?<=\d)(?=[.,:/'’٫٬]\d)|(?<=\d[.,:/'’٫٬])(?=\d)"  # 2.5, 1,500, 7:30
    r"|(?<=\d)(?=[\u00a0\u2009\u202f]\d{3}\b)|(?<=\d[\u00a0\u2009\u202f])(?=\d{3}\b)"  # 1 500
    r"|(?<=(?<!\w)\.)(?=\d)"  # .5
    rf"|(?<={_LETTER})(?=[&@]{_LETTER})|(?<={_LETTER}[&@])(?={_LETTER})"  # AT&T
    rf"|(?<={_LETTER})(?=\.[a-z])|(?<={_LETTER}\.)(?=[a-z])"  # Node.js
    r"|(?<=\p{L})(?=(?:#|\+\+)(?!\p{L}))|(?<=\p{L}\+)(?=\+(?!\p{L}))",  # C#, C++
    regex.VERSION1,
)
# A weaker sign of a longer name: Jean-Paul, O'Brien, Norvik China.
_BESIDE_A_NAME = regex.compile(
    r"(?<=\w)(?=[-‐‑–/]\w)|(?<=\w[-‐‑–/]|\b\p{Lu}['’]|[#@])(?=\w)"
    r"|(?<=\b\p{Lu}\w*)(?= \p{Lu}\p{Ll})|(?<=[\w,] \p{Lu}\p{Ll}+ )(?=\p{Lu})"
)
_LONGEST_PREFIX = 12


def is_fragment(text: str, place: Offsets) -> bool:
    """Whether it is only a part of a word, a number such as `2.5`, or a name such as `C#`."""
    return any(_binding(text, edge) for edge in place)


def choose(text: str, mentions: Sequence[Mention], options: Sequence[list[Offsets]]) -> list[Offsets | None]:
    """For each mention, one of its options, or None if it has none.

    In order of importance, an option is free-standing, lies in no other value of the reply, has the value's
    letter case, follows the mention before it, and has no neighbour that could be a part of the same name.
    """
    if all(len(each) < 2 for each in options):
        return [each[0] if each else None for each in options]
    by_value = {mention.value: each for mention, each in zip(mentions, options, strict=True)}
    bindings = _bindings(text, mentions, by_value)
    free = [place for places in bindings.values() for place, binding in places.items() if binding == _FREE]
    longest = [0] * len(text)
    for start, end in sorted(set(free), key=lambda place: place[1] - place[0]):
        longest[start:end] = [end - start] * (end - start)
    starts, ends = {start for start, _ in free}, {end for _, end in free}

    def fixed_cost(value: str, start: int, end: int) -> tuple[int, bool, bool, bool]:
        in_a_longer_value = min(longest[start], longest[end - 1]) > end - start
        other_case = visible(single_spaced(text[start:end])) != visible(value)
        beside_a_name = (_BESIDE_A_NAME.match(text, start) and start - 1 not in ends) or (
            _BESIDE_A_NAME.match(text, end) and end + 1 not in starts
        )
        return bindings[value][start, end], in_a_longer_value, other_case, bool(beside_a_name)

    costs = {value: {each: fixed_cost(value, *each) for each in places} for value, places in by_value.items()}
    listed = Counter(value for _, value in mentions)
    chosen: list[Offsets | None] = []
    taken: set[Offsets] = set()
    covered = bytearray(len(text))
    reached = 0
    for (_, value), limit in zip(mentions, _latest_ends(options, len(text)), strict=True):
        # A value that is listed for each of its occurrences takes them in turn.
        has_choice = listed[value] < len(costs[value])
        ranked = (
            (
                binding,
                1 in covered[start:end],
                (start, end) in taken,
                in_a_longer_value and has_choice,
                other_case,
                start < reached,
                end > limit,
                beside_a_name and listed[value] == 1,
                (start, end),
            )
            for (start, end), (binding, in_a_longer_value, other_case, beside_a_name) in costs[value].items()
        )
        chosen.append(place := min(ranked)[-1] if costs[value] else None)
        if place:
            reached, end = place
            taken.add(place)
            covered[reached:end] = b"\1" * (end - reached)
    return chosen


def _binding(text: str, at: int) -> int:
    if _INSIDE_A_NUMBER_OR_NAME.match(text, at):
        return _IN_A_NUMBER_OR_NAME
    return _IN_A_WORD if _INSIDE_A_WORD.match(text, at) and not _follows_a_prefix(text, at) else _FREE


def _follows_a_prefix(text: str, at: int) -> bool:
    starts = range(max(0, at - _LONGEST_PREFIX), at)
    return not text[at].isascii() and any(at - start in stem_starts(text[start : at + 2]) for start in starts)


def _bindings(
    text: str, mentions: Sequence[Mention], options: Mapping[str, list[Offsets]]
) -> dict[str, dict[Offsets, int]]:
    """By value, how tightly each occurrence is bound to the text around it.

    A fragment counts as free if the value has no better occurrence, and so does a fragment next to it.
    For example, if `ml` occurs only in `250ml`, then the `250` in that word is free too.
    """
    labels = defaultdict(list)
    for label, value in mentions:
        labels[value].append(label)
    edges = {edge: _binding(text, edge) for places in options.values() for place in places for edge in place}
    allowed = {
        value: _needed_binding((max(edges[start], edges[end]) for start, end in places), labels[value])
        for value, places in options.items()
    }
    needed = [
        (start, end)
        for value, places in options.items()
        for start, end in places
        if _FREE < max(edges[start], edges[end]) <= allowed[value]
    ]
    # One mark may stand between the two, as in `7:30`.
    after = {end + gap for _, end in needed for gap in (0, 1)}
    before = {start - gap for start, _ in needed for gap in (0, 1)}

    def binding(value: str, start: int, end: int) -> int:
        left = max(_FREE if start in after else edges[start], _FREE if end in before else edges[end])
        return left if left > allowed[value] else _FREE

    return {value: {each: binding(value, *each) for each in places} for value, places in options.items()}


def _needed_binding(bindings: Iterable[int], labels: Sequence[str]) -> int:
    """The tightest binding that a value needs, to have an occurrence for each time that it is listed.

    A model may repeat itself, so a repeat is placed inside a number or a name only if it has another label.
    """
    ordered = sorted(bindings) or [_FREE]
    return max(min(ordered[: len(labels)][-1], _IN_A_WORD), ordered[: len(set(labels))][-1])


def _latest_ends(options: Sequence[list[Offsets]], length: int) -> list[int]:
    """For each mention, the last end that leaves room for the later mentions in reading order."""
    limits, limit = [], length
    for places in reversed(options):
        limits.append(limit)
        limit = max((start for start, end in places if end <= limit), default=limit)
    return limits[::-1]
