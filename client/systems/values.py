"""A span's normalised value, such as `New York` for `NYC`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ...grammars.words import single_spaced
from ..core import Sentence
from ..rules import NO_RULES, Rules
from .matcher import entry_key


class Normaliser:
    """Looks a span's text up in the synonyms, and then among the training spans that have a value."""

    def __init__(self, rules: Rules, sentences: Iterable[Sentence]) -> None:
        self._synonyms = {entry_key(value): value for value in rules.synonyms} | {
            entry_key(text): value for value, texts in rules.synonyms.items() for text in texts
        }
        self._seen: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for sentence in sentences:
            for span in sentence.spans:
                if span.value is not None:
                    for scope in _scopes(span.label):
                        self._seen[scope, entry_key(sentence.value(span))][span.value] += 1

    def value_of(self, label: str, text: str) -> str | None:
        """None if it is unknown, ambiguous, or the text itself."""
        if not (self._synonyms or self._seen):
            return None
        key = entry_key(text)
        value = self._synonyms.get(key)
        if value is None and (
            seen := next(filter(None, (self._seen.get((s, key)) for s in _scopes(label))), None)
        ):
            [(commonest, count)] = seen.most_common(1)
            value = commonest if 2 * count > seen.total() else None
        return None if value == single_spaced(text) else value


def learned_synonyms(sentences: Sequence[Sentence]) -> Rules:
    """Synonyms from the training spans' normalised values, leaving out texts with conflicting values."""
    normaliser, values = Normaliser(NO_RULES, sentences), defaultdict(set)
    for sentence in sentences:
        for span in sentence.spans:
            if span.value is not None:
                text = sentence.value(span)
                values[entry_key(text)].add(normaliser.value_of(span.label, text))
    synonyms = defaultdict(list)
    for key, (value, *others) in values.items():
        if value and not others:
            synonyms[value].append(key)
    return Rules(synonyms=synonyms)


def _scopes(label: str) -> tuple[str, str]:
    """The label, and then its entity in any role: `city.to` falls back on what `city.from` has shown."""
    return label, f"{label.partition('.')[0]}.*"
