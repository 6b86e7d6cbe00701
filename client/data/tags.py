"""Tokens and tags to a text and its spans, as conlleval reads them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ..core import Span
from ..progress import counted
from .files import MAX_LINE, BadRow, InputFile, excerpt
from .spans import checked_label

PHRASES = frozenset({"NP", "VP", "PP", "ADVP", "ADJP", "SBAR", "PRT", "CONJP", "INTJ", "LST", "UCP"})
OUTSIDE = frozenset({"O", "o", "null", "NULL", "_"})
_PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)|([bieslum])-(\S.*)")
_SUFFIXED = re.compile(r"(\S+)[-_]([BIESLU])")
_SPACED = re.compile(r"[BIESLU]-[^\W\d]\S*")
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U0003ffff]"
)  # Thai to Han
# A file with fewer tokens may rightly have them all tagged. Bare labels get a lower limit, since
# part-of-speech tags look the same.
_MIN_TOKENS, _MIN_BARE_TOKENS = 30, 3
_MIN_CHARACTERS = 8  # a shorter sentence may just be words of one character
_UNNAMED = frozenset("BI")  # corpora of one entity type
_POSITIONS = {"L": "E", "U": "S", "M": "I"}


def is_tag(cell: str) -> bool:
    """Whether this can only be a tag. Bare labels such as PER look like any word."""
    if " " in cell:  # a label such as First Name, but not a sentence or a row of tags
        first, *rest = cell.split(" ", 6)
        return bool(_SPACED.fullmatch(first)) and len(rest) < 6 and not any(map(is_tag, rest))
    return cell in OUTSIDE or bool(_PREFIXED.fullmatch(cell) or _SUFFIXED.fullmatch(cell))


def count_tags(cells: Sequence[str]) -> int:
    """Beside tags such as PER_B, a hyphen stands for O."""
    hyphens = cells.count("-")
    return sum(map(is_tag, cells)) + (hyphens if hyphens and any(map(_SUFFIXED.fullmatch, cells)) else 0)


def gaps_between(tokens: Sequence[str]) -> list[str]:
    """What follows each token: a space, unless the tokens are the characters of a text."""
    if " " in tokens and all(len(token) == 1 for token in tokens):
        return [""] * len(tokens)
    unspaced = [token for token in tokens if not token.isascii() and UNSPACED.search(token)]
    single = [len(token) == 1 for token in tokens]
    if unspaced and max(map(len, unspaced)) == 1 and (all(single) or 2 * len(unspaced) >= len(tokens)):
        # Latin words among the characters keep the space between them.
        return ["" if this or following else " " for this, following in pairwise([*single, True])]
    return [" "] * len(tokens)


class BadTag(BadRow):
    def __init__(self, cause: str, index: int) -> None:
        super().__init__(cause)
        self.index = index


class TagReader:
    """Reads one file's tags, in IO, IOB1, IOB2, BIOES or BILOU, and requires one spelling throughout."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._names = names
        self._known: dict[object, tuple[str, str]] = dict.fromkeys(OUTSIDE, ("O", ""))
        self._first_of_spelling: dict[str, str] = {}
        self._new_last_tag: object = None
        self._tags = self._inside = 0
        self._by_character = False

    def decode(
        self, tokens: Sequence[str], *layers: Sequence[object], gaps: Sequence[str] | None = None
    ) -> tuple[str, tuple[Span, ...]]:
        """The tokens joined, each by the gap that follows it, with the spans of each layer of tags."""
        text = " ".join(tokens)
        if self._by_character and len(text) == 2 * len(tokens) - 1:
            gaps = [""] * len(tokens)  # digits or Latin letters, in a file of characters
        if gaps or not text.isascii() or " " in tokens:
            if not gaps:
                gaps = gaps_between(tokens)
                self._by_character |= len(tokens) >= _MIN_CHARACTERS and not any(gaps)
            text = "".join(map(str.__add__, tokens, [*gaps[:-1], ""]))
        if len(text) > MAX_LINE:
            raise BadRow(f"the sentence is longer than the limit of {MAX_LINE:,} characters")
        spans: list[Span] = []
        for tags in layers:
            if len(tags) != len(tokens):
                raise BadRow(f"{counted(len(tokens), 'tokens')} but {counted(len(tags), 'tags')}")
            self._new_last_tag = tags[-1] if tags and tags[-1] not in self._known else None
            spans += self._spans(tokens, tags, gaps or " " * len(tokens))
        return text, tuple(sorted(set(spans)) if len(layers) > 1 else spans)

    def check_share(self, file: InputFile) -> None:
        enough = _MIN_BARE_TOKENS if "bare" in self._first_of_spelling else _MIN_TOKENS
        if self._tags >= enough and self._inside >= 0.9 * self._tags:
            labels = list(dict.fromkeys(label for _, label in self._known.values() if label))
            file.failed_checks.append(
                f"{file.name}: nearly every token is tagged ({self._inside:,} of {self._tags:,}, as "
                f"{excerpt(', '.join(labels))}). Name the column of entity tags with --label-column, "
                "and write O for a token outside them"
            )

    def check_last_tag(self, file: InputFile, line: int) -> None:
        """A file that stops in the middle of `B-LOC` leaves `B-LO`, which is well formed."""
        if self._new_last_tag and file.unended_line == line:
            label = self._known[self._new_last_tag][1]
            labels = [other for _, other in self._known.values()]
            if labels.count(label) == 1 and any(
                other != label and other.startswith(label) for other in labels
            ):
                cause = f"the tag {excerpt(self._new_last_tag)} seems cut off"
                raise BadTag(f"{cause}. If it is whole, add a line break after it", -1)

    def _spans(self, tokens: Sequence[str], tags: Sequence[object], gaps: Sequence[str]) -> list[Span]:
        spans = []
        known = self._known
        start = end = at = 0
        open_label = ""
        self._tags += len(tags)
        for token, tag, gap in zip(tokens, tags, gaps, strict=True):
            if open_label or tag != "O":
                position, label = known.get(tag) or self._register(tag, tags.index(tag))
                if open_label and (label != open_label or position in "BS"):
                    spans.append(Span(start, end, open_label))
                    open_label = ""
                end = at + len(token)
                self._inside += bool(label)
                if label and not open_label:
                    start, open_label = at, label
                if position in "ES":
                    spans.append(Span(start, end, label))
                    open_label = ""
            at += len(token) + len(gap)
        if open_label:
            spans.append(Span(start, end, open_label))
        return spans

    def _register(self, tag: object, index: int) -> tuple[str, str]:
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
                raise BadRow(
                    f"the tag {name} has no name: only the tags 0 to {len(self._names) - 1} have one"
                )
            return self._names[int(name)]
        if not isinstance(tag, str):
            raise BadRow(f"{excerpt(tag)} is not a tag")
        return name

    def _parse(self, tag: str) -> tuple[str, str]:
        if match := _PREFIXED.fullmatch(tag):
            spelling, position, label = "prefix", match[1] or match[3].upper(), match[2] or match[4]
        elif (match := _SUFFIXED.fullmatch(tag)) and not (
            tag[-2] == "_" and "bare" in self._first_of_spelling
        ):
            spelling, position, label = "suffix", match[2], match[1]
        elif tag == "-":  # Beside B-PER it is spaCy's mark for a tag that is not known.
            spelling, position, label = "suffix", "O", ""
        elif tag in _UNNAMED:
            spelling, position, label = "unnamed", tag, "entity"
        elif re.fullmatch(r"\w.*(?<![-_])", tag):
            spelling, position, label = "bare", "I", tag
        else:
            raise BadRow(f"{excerpt(tag)} is not a tag")
        if self._first_of_spelling and spelling not in self._first_of_spelling:
            other = next(iter(self._first_of_spelling.values()))
            raise BadRow(
                f"the tag {excerpt(tag)} is not written like the earlier tag {excerpt(other)}: "
                "use one style, such as B-PER, throughout"
            )
        self._first_of_spelling.setdefault(spelling, tag)
        return _POSITIONS.get(position, position), label and checked_label(label)
