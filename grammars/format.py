"""What every output format shares. A format describes its layout once, and rendering and grammars follow."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

from .control_tokens import unescape_control_tokens
from .labels import join_records, known_label
from .placing import Placed, Placer, is_grounded
from .reasoning import final_answer, is_cut_reasoning, split_reasoning, unwrapped
from .values import normalise_value, says_nothing
from .words import Mention, single_spaced

BLANKS = " \t\r\n"
Spans = Sequence[tuple[int, int, str]]


class Format(ABC):
    """A reply is `opening`, items joined by `separator`, and `closing`; or `empty`."""

    name: str
    instruction: str
    """Tells the model the layout."""
    per_label = False
    """Whether each label is asked for in a request of its own."""
    nests = True
    """Whether a reply can hold spans that overlap."""
    copies_the_sentence = False
    """Whether a reply repeats the whole sentence, and so shows where each value is."""
    decodings: tuple[str, ...] = ("free", "grammar", "grounded", "guided")
    schema_variant: "Format | None" = None
    """The format to use instead on a server that takes only a JSON schema. It must implement `schema`."""
    file: Path | None = None
    """The user's file that defines it, if one does."""
    empty: str
    value_like_empty = ""
    """The reply whose only value is the text of `empty`, in a format where the two would be confused."""
    opening = ""
    separator = ""
    closing = ""
    before_value: str
    after_value: str
    """The text before and after each value. `LABEL` in either stands for the label."""
    with_intent: str | None = None
    """The reply under `--intents`. `INTENT` stands for the intent, and `MENTIONS` for the usual reply."""
    plain_character = r"[^ \t\r\n]"
    """A regex class of the characters that need no escape in a value."""
    escapes: tuple[tuple[str, ...], ...] = ()
    """The escape sequences that a value may contain. Each is a tuple of literals and [character classes]."""
    unambiguous = False
    """Whether a value can never be mistaken for markup. Some grammars can then be much smaller."""

    def escape(self, text: str) -> str:
        return text

    def sides(self, label: str) -> tuple[str, str]:
        return _sides(self, label)

    def schema(self, labels: Sequence[str]) -> dict[str, Any]:
        raise NotImplementedError(f"The format {self.name} has no JSON schema.")

    @abstractmethod
    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        """Every whole (label, value) in the answer, whatever surrounds it."""

    @abstractmethod
    def is_well_formed(self, answer: str, labels: tuple[str, ...]) -> bool:
        """Whether the answer holds this format's syntax and nothing else."""

    def begins(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        """Whether the text starts like an answer. If not, a truncated reply is treated as reasoning."""
        first = (self.opening + self.before_value)[:1]
        return first.isalnum() or answer.startswith(first)

    def says_nothing(self, answer: str, labels: tuple[str, ...], text: str) -> bool:
        """Whether an answer without mentions means that there are none."""
        return answer.strip() == self.empty or says_nothing(answer)

    def repair(self, mention: Mention, sentence: Placer, labels: tuple[str, ...]) -> list[Mention]:
        """The mentions that the model probably meant, when the value that it wrote is not in the sentence."""
        return [Mention(mention.label, value) for value in normalise_value(mention.value, sentence)]

    def render(self, mentions: Sequence[Mention]) -> str:
        items = [self.escape(single_spaced(value)).join(self.sides(label)) for label, value in mentions]
        return self.opening + self.separator.join(items) + self.closing if items else self.empty

    def write(self, text: str, spans: Spans) -> str:
        """The right reply for a sentence, from its sorted (start, end, label)."""
        return self.render([Mention(label, text[start:end]) for start, end, label in spans])

    def parse(self, reply: str, labels: Sequence[str] = (), *, truncated: bool = False) -> list[Mention]:
        """Read a reply leniently. Unknown labels are kept; known ones get their own letter case."""
        labels = tuple(labels)
        if not truncated and (mentions := self._if_clean(reply, labels)) is not None:
            return mentions
        return self._mentions(self._answer(reply, labels, "", truncated), labels, truncated)

    def read(
        self, reply: str, sentence: Placer, labels: Sequence[str], *, truncated: bool = False
    ) -> list[Placed]:
        """The reply's mentions, each with its place in the sentence if it has one."""
        labels = tuple(labels)
        mentions = None if truncated else self._if_clean(reply, labels)
        if mentions is None or not all(sentence.places(value) for _, value in mentions):
            answer = self._answer(reply, labels, sentence.text, truncated)
            mentions = [
                each
                for mention in self._mentions(answer, labels, truncated)
                for each in (
                    [mention] if sentence.places(mention.value) else self.repair(mention, sentence, labels)
                )
            ]
        return sentence.place(mentions)

    def why_no_answer(
        self, reply: str, sentence: Placer, labels: Sequence[str], *, truncated: bool = False
    ) -> Literal["reasoning", "unreadable"] | None:
        """Why the reply gives no answer. None if it gives one, even the answer that there are no spans."""
        labels = tuple(labels)
        if reply == self.empty and not truncated:
            return None
        answer = self._answer(reply, labels, sentence.text, truncated)
        if self._is_answer(answer, labels, sentence.text, truncated):
            return None
        if any(place for _, place in self.read(reply, sentence, labels, truncated=truncated)):
            return None
        return "reasoning" if reply.strip() and not answer else "unreadable"

    def is_valid(self, reply: str, labels: Sequence[str] = ()) -> bool:
        """Strict syntax. A wrong label or value is a task failure, and leaves a reply valid."""
        labels = tuple(labels)
        answer = unwrapped(reply, labels, self.sides).strip(BLANKS)
        return answer == self.empty or self.is_well_formed(answer, labels)

    def fits(self, reply: str, sentence: Placer, labels: Sequence[str], *, grounded: bool) -> bool:
        """Whether the corpus's grammar, or with `grounded` the sentence's, is sure to accept the reply."""
        mentions = self.parse(reply, labels)
        if self.render(mentions) != reply or any(label not in labels for label, _ in mentions):
            return False
        return not grounded or is_grounded(mentions, sentence.text)

    def _is_bare(self, reply: str, labels: tuple[str, ...]) -> bool:
        is_strict = reply == self.empty or self.is_well_formed(reply, labels)
        return is_strict and unwrapped(reply, labels, self.sides) == reply

    def _if_clean(self, reply: str, labels: tuple[str, ...]) -> list[Mention] | None:
        """The fast path: the mentions of a reply with strict syntax and known labels. None for any other."""
        if self._is_bare(reply, labels):
            mentions = self._mentions(reply, labels, truncated=False)
            if not labels or all(label in labels for label, _ in mentions):
                return mentions
        return None

    def _answer(self, reply: str, labels: tuple[str, ...], text: str, truncated: bool) -> str:
        """The reply without its reasoning, drafts and code fence."""
        reasoning, answer = split_reasoning(unescape_control_tokens(reply, text), labels, text)
        begins = partial(self.begins, labels=labels, text=text)
        if truncated and not reasoning and is_cut_reasoning(answer, labels, text, begins):
            return ""
        return final_answer(
            answer, labels, text, truncated, partial(self._is_answer, labels=labels, text=text)
        )

    def _is_answer(self, answer: str, labels: tuple[str, ...], text: str, truncated: bool = False) -> bool:
        pairs = join_records(list(self.find(answer, labels, truncated)), labels)
        if any(known_label(label, labels) or not labels for label, _ in pairs):
            return True
        return not truncated and self.says_nothing(answer, labels, text)

    def _mentions(self, answer: str, labels: tuple[str, ...], truncated: bool) -> list[Mention]:
        return [
            Mention(known_label(label, labels) or label.strip(), spaced)
            for label, value in join_records(list(self.find(answer, labels, truncated)), labels)
            if (spaced := single_spaced(value))
        ]


@lru_cache(maxsize=4096)
def _sides(format: Format, label: str) -> tuple[str, str]:
    written = format.escape(label)
    return format.before_value.replace("LABEL", written), format.after_value.replace("LABEL", written)
