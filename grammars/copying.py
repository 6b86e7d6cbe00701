"""The base class of formats whose reply repeats the sentence with its spans marked, such as BIO."""

from abc import abstractmethod
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from .copies import Copy, is_similar, placed_in
from .format import Format, Spans
from .labels import known_label
from .placing import Placed, Placer
from .terms import Term
from .words import Mention, single_spaced, word_offsets

_ANY_WORD = "\0"


class CopyFormat(Format):
    """A reply is the sentence's words, each as `mark` writes it, with a `joint` between each two."""

    nests = False
    copies_the_sentence = True
    before_value = after_value = ""
    empty = "None"
    """Only for a sentence without words. Any other is written out, even if it has no spans."""

    @abstractmethod
    def mark(self, word: str, label: str | None, first: bool, last: bool) -> str:
        """Writes an escaped word. `label` is None outside spans, and the flags give its place in its span."""

    @abstractmethod
    def joint(self, spaced: bool) -> str:
        """The text between two words. `spaced` says whether the sentence has white space there."""

    @abstractmethod
    def unmark(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Copy:
        """The text that the model wrote, and every whole span that it marked there."""

    @abstractmethod
    def syntax(self, labels: Sequence[str], character: Term) -> Term:
        """The grammar of all replies, for sentences whose characters match `character`."""

    def marks(self, label: str, first: bool, last: bool) -> tuple[str, str]:
        """What `mark` writes before and after a word."""
        before, _, after = self.mark(_ANY_WORD, label, first, last).partition(_ANY_WORD)
        return before, after

    def write(self, text: str, spans: Spans) -> str:
        """Of spans that overlap, the first and longest is kept."""
        flat = _outermost(text, spans)
        starts = [start for start, _, _ in flat]
        pieces, reached = [], None
        for start, end in _words_cut_at(text, flat):
            span_start, span_end, label = (
                flat[at] if (at := bisect_right(starts, start) - 1) >= 0 else (0, 0, "")
            )
            word = self.escape(text[start:end])
            pieces += [
                "" if reached is None else self.joint(reached < start),
                self.mark(word, label if start < span_end else None, start == span_start, end == span_end),
            ]
            reached = end
        return "".join(pieces) or self.empty

    def render(self, mentions: Sequence[Mention]) -> str:
        """The reply for a sentence that consists of these values only."""
        replies = [self.write(value, [(0, len(value), label)]) for label, value in mentions]
        return self.joint(True).join(replies) or self.empty

    def read(
        self, reply: str, sentence: Placer, labels: Sequence[str], *, truncated: bool = False
    ) -> list[Placed]:
        labels = tuple(labels)
        copy = self.unmark(reply, labels, truncated)
        if not (copy.is_of(sentence.text) and self._is_bare(reply, labels)):
            copy = self.unmark(self._answer(reply, labels, sentence.text, truncated), labels, truncated)
        spans = [(start, end, known_label(label, labels) or label) for start, end, label in copy.spans]
        return placed_in(sentence, Copy(copy.text, spans))

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        text, spans = self.unmark(answer, labels, truncated)
        return ((label, text[start:end]) for start, end, label in spans)

    def says_nothing(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        return is_similar(text, self.unmark(answer, labels, False).text) or super().says_nothing(
            answer, labels, text
        )

    def fits(self, reply: str, sentence: Placer, labels: Sequence[str], *, grounded: bool) -> bool:
        spans = [(*place, label) for (label, _), place in self.read(reply, sentence, labels) if place]
        return (
            self.write(sentence.text, spans) == reply
            and all(label in labels for _, _, label in spans)
            and _words_cut_at(sentence.text, spans) == sentence.offsets
        )


def _outermost(text: str, spans: Spans) -> Spans:
    """Sorted, without overlaps, and without white space at their edges."""
    trimmed = [
        (end - len(value.lstrip()), start + len(value.rstrip()), label)
        for start, end, label in spans
        if single_spaced(value := text[start:end])
    ]
    kept: list[tuple[int, int, str]] = []
    for span in sorted(trimmed, key=lambda span: (span[0], -span[1])):
        if not kept or kept[-1][1] <= span[0]:
            kept.append(span)
    return kept


def _words_cut_at(text: str, spans: Spans) -> list[tuple[int, int]]:
    """The text's words, split further wherever a span starts or ends inside one."""
    stretches = [*word_offsets(text), *((start, end) for start, end, _ in spans)]
    edges = {edge for stretch in stretches for edge in stretch}
    return [(start, end) for start, end in pairwise(sorted(edges)) if not text[start].isspace()]
