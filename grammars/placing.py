"""Finding the values of a reply in their sentence."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from .boundaries import ALL_CUTS, VISIBLE, Offsets, token_offsets
from .occurrences import choose, is_fragment
from .words import (
    Mention,
    folded,
    folded_words,
    letters_of,
    single_spaced,
    stem_starts,
    visible,
    with_selectors,
    word_offsets,
)

Placed = tuple[Mention, Offsets | None]

# One character for one, so that offsets stay as they are.
_PLAIN_TYPOGRAPHY = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)} | {
    ord(mark): ord(plain)
    for plain, marks in (("'", "’‘ʼ´′׳"), ('"', "“”„«»″״"), ("-", "‐‑‒–—−"), (" ", "\u200b\u200c"))
    for mark in marks
}


class Placer:
    """Places values in one text, whatever their letter case, invisible characters and Unicode form."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.offsets = word_offsets(text)
        self.words = folded_words(text)
        self._occurrences: dict[str, list[Offsets]] = {}
        self._places: dict[str, list[Offsets]] = {}

    def occurrences(self, value: str) -> list[Offsets]:
        """Where the value stands as whole words."""
        if (found := self._occurrences.get(value)) is None:
            found = self._occurrences[value] = self._search(value)
        return found

    def free_standing(self, value: str) -> list[Offsets]:
        """The value's case-sensitive occurrences, except those inside a number or a name such as `C#`."""
        return [
            place
            for place in self.occurrences(value)
            if self.text[slice(*place)] == value and not is_fragment(self.text, place)
        ]

    def places(self, value: str) -> list[Offsets]:
        """The value's occurrences, also inside words. If there are none, ignores typographic variants."""
        if (found := self._places.get(value)) is None:
            found = self._own_places(value)
            if not found and not (self.text.isascii() and value.isascii()):
                found = self._plain._own_places(value.translate(_PLAIN_TYPOGRAPHY))
            self._places[value] = found
        return found

    def place(self, mentions: Sequence[Mention]) -> list[Placed]:
        """Each mention with its offsets, or None if its value is not in the text.

        A repeated mention is kept only as many times as its value occurs in the text.
        """
        chosen = choose(self.text, mentions, [self.places(value) for _, value in mentions])
        placed = (
            self.placed(mention.label, *place) if place else (mention, None)
            for mention, place in zip(mentions, chosen, strict=True)
        )
        return list(dict.fromkeys(placed))

    def placed(self, label: str, start: int, end: int) -> Placed:
        return Mention(label, single_spaced(self.text[start:end])), (start, end)

    def _search(self, value: str) -> list[Offsets]:
        wanted = folded_words(value)
        found = [
            (self.offsets[at][0], self.offsets[at + len(wanted) - 1][1]) for at in runs(wanted, self.words)
        ]
        # The same words spaced in another way are another value: `7 : 30` is not `7:30`.
        return [(start, end) for start, end in found if folded(self.text[start:end]) == folded(value)]

    def _own_places(self, value: str) -> list[Offsets]:
        whole = self.occurrences(value)
        # A shortcut for most values: their first word stands nowhere but in these occurrences.
        first_word = value.partition(" ")[0].lower()
        if self.text.isascii() and value.isascii() and self._lowered.count(first_word) == len(whole):
            return whole
        starts, ends = {start for start, _ in whole}, {end for _, end in whole}
        others = [*self._by_letters(value), *self._behind_a_prefix(value)]
        return sorted({*whole, *(each for each in others if each[0] not in starts and each[1] not in ends)})

    def _by_letters(self, value: str) -> Iterator[Offsets]:
        """Where its letters stand between two edges of tokens, and are spaced as in the value."""
        (letters, origins), (wanted, _) = self._letters, letters_of(value)
        at = -1
        while wanted and (at := letters.find(wanted, at + 1)) >= 0:
            start, end = origins[at], with_selectors(self.text, origins[at + len(wanted) - 1] + 1)
            if {start, end} <= self._edges and folded(visible(self.text[start:end])) == folded(
                visible(value)
            ):
                yield start, end

    def _behind_a_prefix(self, value: str) -> Iterator[Offsets]:
        wanted = folded_words(value) if self._stems else []
        for at, start, elided in self._stems.get(wanted[0], ()) if wanted else ():
            end = self.offsets[min(at + len(wanted), len(self.offsets)) - 1][1]
            if elided + folded(self.text[start:end]) == folded(value):
                yield start, end

    @cached_property
    def _lowered(self) -> str:
        return self.text.lower()

    @cached_property
    def _letters(self) -> tuple[str, list[int]]:
        return letters_of(self.text)

    @cached_property
    def _edges(self) -> set[int]:
        return {edge for token in token_offsets(self.text, ALL_CUTS | VISIBLE) for edge in token}

    @cached_property
    def _stems(self) -> dict[str, list[tuple[int, int, str]]]:
        """By stem: its word's index, its offset, and any letter that it lost, as Arabic's ال does after ل."""
        stems: dict[str, list[tuple[int, int, str]]] = {}
        for at, (start, end) in enumerate(() if self.text.isascii() else self.offsets):
            for cut in stem_starts(word := self.text[start:end]):
                for elided in ("", "ا") if word[cut - 1 : cut + 1] == "لل" else ("",):
                    stems.setdefault(elided + folded(word[cut:]), []).append((at, start + cut, elided))
        return stems

    @cached_property
    def _plain(self) -> "Placer":
        return Placer(self.text.translate(_PLAIN_TYPOGRAPHY))


def runs(wanted: list[str], words: list[str]) -> Iterator[int]:
    """Each index at which `wanted` occurs in `words`."""
    at = -1
    for _ in range(words.count(wanted[0]) if wanted else 0):
        at = words.index(wanted[0], at + 1)
        if words[at : at + len(wanted)] == wanted:
            yield at


def is_grounded(mentions: Sequence[Mention], text: str) -> bool:
    """Whether the values are whole words of the text, spelt exactly, and in reading order."""
    placer, reached = Placer(text), 0
    edges = {edge for word in token_offsets(text, VISIBLE) for edge in word}
    for _, value in mentions:
        spans = (each for each in placer.occurrences(value) if each[0] >= reached and set(each) <= edges)
        reached = next((end for start, end in spans if single_spaced(text[start:end]) == value), 0)
        if not reached:
            return False
    return True
