"""Tokens and tags to a sentence, as conlleval reads them."""

import re
from collections.abc import Sequence

from ..core import Sentence, Span
from .files import MAX_LINE, BadRow, InputFile, excerpt
from .offsets import checked_label

OUTSIDE = frozenset({"O", "o", "null", "NULL", "_"})
_PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)|([bieslum])-(\S.*)")
_SUFFIXED = re.compile(r"(\S+)-([BIESLU])")
_UNNAMED = frozenset("BI")  # corpora of one entity type
_POSITIONS = {"L": "E", "U": "S", "M": "I"}


def is_tag(cell: str) -> bool:
    """Whether this can only be a tag. Bare labels such as PER look like any word."""
    return cell in OUTSIDE or (
        " " not in cell and bool(_PREFIXED.fullmatch(cell) or _SUFFIXED.fullmatch(cell))
    )


class BadTag(BadRow):
    def __init__(self, cause: str, index: int) -> None:
        super().__init__(cause)
        self.index = index


class TagReader:
    """Reads one file's tags, in IO, IOB1, IOB2, BIOES or BILOU, and holds them to one spelling."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names = names
        self._known: dict[object, tuple[str, str]] = dict.fromkeys(OUTSIDE, ("O", ""))
        self._first_of_spelling: dict[str, str] = {}
        self._new_last_tag: object = None

    def sentence(self, tokens: Sequence[str], *layers: Sequence[object]) -> Sentence:
        """The tokens joined by single spaces, with the spans of each layer of tags."""
        text = " ".join(tokens)
        if len(text) > MAX_LINE:
            raise BadRow(f"the sentence is longer than the limit of {MAX_LINE:,} characters")
        spans: list[Span] = []
        for tags in layers:
            if len(tags) != len(tokens):
                raise BadRow(f"{len(tokens)} tokens but {len(tags)} tags")
            self._new_last_tag = tags[-1] if tags and tags[-1] not in self._known else None
            spans += self._spans(tokens, tags)
        return Sentence(text, tuple(sorted(set(spans)) if len(layers) > 1 else spans))

    def check_end(self, file: InputFile) -> None:
        """A file that stops in the middle of `B-LOC` leaves `B-LO`, which is well formed."""
        if self._new_last_tag and file.unended_line:
            label = self._known[self._new_last_tag][1]
            labels = [other for _, other in self._known.values()]
            if labels.count(label) == 1 and any(
                other != label and other.startswith(label) for other in labels
            ):
                cause = f"the tag {excerpt(self._new_last_tag)} seems cut off. If it is not, end the line"
                raise file.error(file.unended_line, cause)

    def _spans(self, tokens: Sequence[str], tags: Sequence[object]) -> list[Span]:
        spans = []
        known = self._known
        start = at = 0
        open_label = ""
        for token, tag in zip(tokens, tags, strict=True):
            if open_label or tag != "O":
                position, label = known.get(tag) or self._learn(tag, tags.index(tag))
                if open_label and (label != open_label or position in "BS"):
                    spans.append(Span(start, at - 1, open_label))
                    open_label = ""
                if label and not open_label:
                    start, open_label = at, label
                if position in "ES":
                    spans.append(Span(start, at + len(token), label))
                    open_label = ""
            at += len(token) + 1
        if open_label:
            spans.append(Span(start, at - 1, open_label))
        return spans

    def _learn(self, tag: object, index: int) -> tuple[str, str]:
        try:
            name = self._name(tag)
            self._known[tag] = ("O", "") if name in OUTSIDE else self._parse(name)
        except BadRow as fault:
            raise BadTag(str(fault), index) from None
        return self._known[tag]

    def _name(self, tag: object) -> str:
        name = str(tag).strip()
        if re.fullmatch(r"-?[0-9]{1,9}", name):
            if not self._names:
                raise BadRow(
                    f"the tag {name} is a number: name the tags in order, as in --tag-names O,B-PER,I-PER"
                )
            if not 0 <= int(name) < len(self._names):
                raise BadRow(f"the tag {name} has no name: {len(self._names)} names were given, for 0 and up")
            return self._names[int(name)]
        if not isinstance(tag, str):
            raise BadRow(f"{excerpt(tag)} is not a tag")
        return name

    def _parse(self, tag: str) -> tuple[str, str]:
        if match := _PREFIXED.fullmatch(tag):
            spelling, position, label = "prefix", match[1] or match[3].upper(), match[2] or match[4]
        elif match := _SUFFIXED.fullmatch(tag):
            spelling, position, label = "suffix", match[2], match[1]
        elif tag in _UNNAMED:
            spelling, position, label = "unnamed", tag, "entity"
        elif re.fullmatch(r"\w.*(?<![-_])", tag):
            spelling, position, label = "bare", "I", tag
        else:
            raise BadRow(f"{excerpt(tag)} is not a tag")
        self._first_of_spelling.setdefault(spelling, tag)
        if len(self._first_of_spelling) > 1:
            other = next(iter(self._first_of_spelling.values()))
            raise BadRow(f"the tag {excerpt(tag)} is not written like the earlier tag {excerpt(other)}")
        return _POSITIONS.get(position, position), checked_label(label)
