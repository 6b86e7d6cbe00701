"""Finding the values of a reply in their sentence."""

from collections.abc import Sequence

from .mention import Mention, single_spaced
from .words import folded, folded_words, word_offsets

Offsets = tuple[int, int]
Placed = tuple[Mention, Offsets | None]


class Placer:
    """Places values in one text, as whole words and whatever their letter case."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._offsets = word_offsets(text)
        self._words = folded_words(text)
        self._occurrences: dict[str, list[Offsets]] = {}

    def occurrences(self, value: str) -> list[Offsets]:
        if (found := self._occurrences.get(value)) is None:
            found = self._occurrences[value] = self._search(value)
        return found

    def place(self, mentions: Sequence[Mention]) -> list[Placed]:
        """Each mention with its offsets, or None if its value is not in the text.

        Mentions are taken to be in reading order, and their own letter case is preferred. One that is
        repeated more often than its value occurs is kept only that often.
        """
        placed: dict[Placed, None] = {}
        taken: list[Offsets] = []
        for mention in mentions:
            options = self.occurrences(mention.value)
            if not options:
                placed[mention, None] = None
                continue
            start, end = options[0] if len(options) == 1 else self._next_free(mention.value, taken)
            taken.append((start, end))
            placed[Mention(mention.label, single_spaced(self.text[start:end])), (start, end)] = None
        return list(placed)

    def _search(self, value: str) -> list[Offsets]:
        wanted = folded_words(value)
        if not wanted or wanted[0] not in self._words:
            return []
        found = [
            (self._offsets[at][0], self._offsets[at + len(wanted) - 1][1])
            for at in range(len(self._words))
            if self._words[at : at + len(wanted)] == wanted
        ]
        # The same words spaced in another way are another value: `7 : 30` is not `7:30`.
        return [(start, end) for start, end in found if folded(self.text[start:end]) == folded(value)]

    def _next_free(self, value: str, taken: list[Offsets]) -> Offsets:
        def cost(option: Offsets) -> tuple[bool, ...]:
            overlaps = any(start < option[1] and option[0] < end for start, end in taken)
            other_case = single_spaced(self.text[slice(*option)]) != value
            return overlaps, option in taken, other_case, bool(taken) and option[0] < taken[-1][0]

        return min(self.occurrences(value), key=cost)
