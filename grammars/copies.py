"""Carrying spans over from a model's copy of a sentence, which may be imperfect, to the sentence itself."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from .boundaries import AROUND_DIGITS, VISIBLE, Offsets, folded_tokens, token_offsets
from .placing import Placed, Placer, runs
from .values import normalise_value
from .words import Mention, folded_words, letters_of, single_spaced, with_selectors

_BOUNDARIES = AROUND_DIGITS | VISIBLE
_CONTEXT = 6  # words on each side of a span, which tell its occurrences apart
# A misspelt span is mapped to the sentence's words at the same place, if they are at least this similar.
_MIN_SIMILARITY = 0.75
_MAX_MISSPELT_LENGTH = 100  # characters
_MAX_LENGTH_DIFFERENCE = 2


class Copy(NamedTuple):
    text: str
    spans: Sequence[tuple[int, int, str]]

    def is_of(self, sentence: str) -> bool:
        """Whether the copy equals the sentence, apart from white space."""
        return _without_spaces(self.text) == _without_spaces(sentence)


def is_similar(text: str, other: str) -> bool:
    """Whether the other has more than half of this text's words."""
    words, others = folded_words(text), set(folded_words(other))
    return 2 * sum(word in others for word in words) > len(words)


def placed_in(sentence: Placer, copy: Copy) -> list[Placed]:
    spans = [(start, end, label) for start, end, label in copy.spans if copy.text[start:end].strip()]
    if not spans:
        return []
    for letters_in in (_exact_letters, letters_of):
        (copied, theirs), (original, ours) = letters_in(copy.text), letters_in(sentence.text)
        if original.startswith(copied):
            ranges = [
                (bisect_left(theirs, start), bisect_left(theirs, end), label) for start, end, label in spans
            ]
            placed = (
                sentence.placed(label, ours[first], with_selectors(sentence.text, ours[last - 1] + 1))
                for first, last, label in ranges
                if first < last
            )
            return list(dict.fromkeys(placed))
    return list(dict.fromkeys(_aligned(sentence, Copy(copy.text, spans))))


def _aligned(sentence: Placer, copy: Copy) -> Iterator[Placed]:
    """A span goes to the occurrence of its words that has most of the same neighbours."""
    copied, offsets = token_offsets(copy.text, _BOUNDARIES), token_offsets(sentence.text, _BOUNDARIES)
    starts, ends = [start for start, _ in copied], [end for _, end in copied]
    tokens = folded_tokens(sentence.text, _BOUNDARIES)
    # The edges count as neighbours.
    theirs, ours = ["", *folded_tokens(copy.text, _BOUNDARIES), ""], ["", *tokens, ""]
    drift = 0
    for start, end, label in copy.spans:
        value = single_spaced(copy.text[start:end])
        first, last = bisect_right(ends, start), bisect_left(starts, end)
        before, after = (
            theirs[max(0, first + 1 - _CONTEXT) : first + 1],
            theirs[last + 1 : last + 1 + _CONTEXT],
        )
        words = folded_tokens(value, _BOUNDARIES)
        options = [(at, at + len(words)) for at in runs(words, tokens)]
        if not options:
            values = normalise_value(value, sentence)
            if values != [value] or sentence.places(value):
                yield from sentence.place([Mention(label, each) for each in values])
                continue
            options = _misspelt(words, before[-1], after[0], ours)
        if not options:
            yield Mention(label, value), None
            continue
        _, _, at, stop = min(
            (
                -_common_prefix_length(before[::-1], ours[max(0, at + 1 - _CONTEXT) : at + 1][::-1])
                - _common_prefix_length(after, ours[stop + 1 : stop + 1 + _CONTEXT]),
                abs(at - first - drift),
                at,
                stop,
            )
            for at, stop in options
        )
        drift = stop - last
        yield sentence.placed(label, offsets[at][0], offsets[stop - 1][1])


def _misspelt(words: list[str], before: str, after: str, ours: list[str]) -> list[Offsets]:
    """The runs of the sentence's words that are most similar to `words`, and share a neighbour with them."""
    written = "".join(words)
    if len(written) > _MAX_MISSPELT_LENGTH:
        return []
    similarity = {}
    matcher = SequenceMatcher(b=written, autojunk=False)
    for size in range(max(1, len(words) - _MAX_LENGTH_DIFFERENCE), len(words) + _MAX_LENGTH_DIFFERENCE + 1):
        for at in range(len(ours) - 1 - size):
            if ours[at] == before or ours[at + size + 1] == after:
                matcher.set_seq1("".join(ours[at + 1 : at + 1 + size]))
                if matcher.quick_ratio() >= _MIN_SIMILARITY:
                    similarity[at, at + size] = matcher.ratio()
    best = max([_MIN_SIMILARITY, *similarity.values()])
    return [run for run, ratio in similarity.items() if ratio == best]


def _common_prefix_length(these: list[str], those: list[str]) -> int:
    same = [this == that for this, that in zip(these, those, strict=False)]
    return [*same, False].index(False)


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _exact_letters(text: str) -> tuple[str, list[int]]:
    return _without_spaces(text), [at for at, character in enumerate(text) if not character.isspace()]
