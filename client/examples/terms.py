"""The terms by which sentences are compared. Those of labels and values hold a tab, as no word does."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from ...grammars.words import folded_words, is_unspaced
from ..core import Sentence

LABEL, VALUE = "label\t", "value\t"
_MOST_WORDS_IN_A_VALUE = 12
_Words = tuple[str, ...]


def words(text: str) -> list[str]:
    """Short and common words stay: `to` and `at` are the cues for slots."""
    found = folded_words(text)
    if text.isascii():
        return found
    # One character of an unspaced script says little, and two are about a word.
    return found + [
        left + right for left, right in pairwise(found) if is_unspaced(left) and is_unspaced(right)
    ]


def words_and_pairs(text: str) -> list[str]:
    found = folded_words(text)
    return found + [f"{left} {right}" for left, right in pairwise(found)]


def label_terms(sentence: Sentence) -> list[str]:
    return [LABEL + span.label for span in sentence.spans]


class Values:
    """The values that some sentences mark."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self._labels: dict[_Words, Counter[str]] = defaultdict(Counter)
        for sentence in sentences:
            for value, label in _marked_in(sentence):
                self._labels[value][label] += 1
        self._beginnings = {
            value[: end + 1] for value in self._labels for end in range(len(value[:_MOST_WORDS_IN_A_VALUE]))
        }
        self._occurrences = Counter(value for each in sentences for value in self._occurring(each.text))

    def taught_by(self, sentence: Sentence) -> list[str]:
        """Those that have their usual label there, or one that is at least half as common."""
        return [
            _term(value)
            for value, label in _marked_in(sentence)
            if 2 * self._labels[value][label] >= max(self._labels[value].values())
        ]

    def likely_in(self, text: str, left_out: Sequence[Sentence]) -> dict[str, float]:
        """Those that occur in the text, each with the share of its occurrences that are marked."""
        shares = {}
        for value in self._occurring(text):
            marked, occurrences = self._labels[value].total(), self._occurrences[value]
            for each in left_out:
                marked -= [own for own, _ in _marked_in(each)].count(value)
                occurrences -= list(self._occurring(each.text)).count(value)
            shares[_term(value)] = min(1, marked / max(1, occurrences))
        return shares

    def _occurring(self, text: str) -> Iterator[_Words]:
        """The longest from each word on, unless it lies within the one before."""
        found, reached = tuple(folded_words(text)), 0
        for start in range(len(found)):
            end, longest = start + 1, 0
            while end <= len(found) and found[start:end] in self._beginnings:
                longest = end if found[start:end] in self._labels else longest
                end += 1
            if longest > reached:
                reached = longest
                yield found[start:longest]


def _marked_in(sentence: Sentence) -> list[tuple[_Words, str]]:
    return [(tuple(folded_words(sentence.value(span))), span.label) for span in sentence.spans]


def _term(value: _Words) -> str:
    return VALUE + " ".join(value)
