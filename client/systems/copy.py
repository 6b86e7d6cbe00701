"""`copy`: a baseline that marks the retrieved examples' values wherever they occur in the text."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from ...grammars.placing import Placer
from ...grammars.words import folded, single_spaced
from ..core import Intent, Prediction, Sentence
from .system import Plan, Segment, System


class Copy(System):
    title = "copy examples"
    uses_examples = nests = predicts_intents = True

    @property
    def identity(self) -> Mapping[str, str]:
        return {"copy": "inside-words"} if self.spec.pool.limited(self.recipe).cuts else {}

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        pool = self.spec.pool
        inside_words = bool(pool.limited(self.recipe).cuts)
        for text, _, _ in segments:
            examples = pool.examples(text, self.recipe)
            nested = pool.nesting_for(text) > 0
            found = copy_from_examples(text, examples, nested=nested, inside_words=inside_words)
            yield Plan(found, intents=vote_on_intent(examples) if self.recipe.intents else ())


def vote_on_intent(examples: Sequence[Sentence]) -> list[Intent]:
    """The nth nearest example has a vote of 1/n."""
    votes: dict[str, float] = {}
    for rank, name in enumerate(filter(None, (each.intent for each in examples)), 1):
        votes[name] = votes.get(name, 0) + 1 / rank
    return [Intent(max(votes, key=votes.__getitem__))] if votes else []


def copy_from_examples(
    text: str, examples: Sequence[Sentence], *, nested: bool = False, inside_words: bool = False
) -> list[Prediction]:
    """A value takes its label from the nearest example that has it. Longer values win where spans overlap."""
    placer, lowered = Placer(text), folded(text)
    labels: dict[tuple[int, int], str] = {}
    for example in examples:
        for value, folded_value, label in _values(example):
            if folded_value in lowered:
                for offsets in placer.places(value) if inside_words else placer.occurrences(value):
                    labels.setdefault(offsets, label)
    kept, taken = [], bytearray(len(text))
    for start, end in sorted(labels, key=lambda offsets: offsets[0] - offsets[1]):
        if nested or not any(taken[start:end]):
            kept.append((start, end))
            taken[start:end] = b"\1" * (end - start)
    return [
        Prediction(labels[start, end], single_spaced(text[start:end]), start, end)
        for start, end in sorted(kept)
    ]


@lru_cache(1 << 14)
def _values(example: Sentence) -> list[tuple[str, str, str]]:
    return [(value := example.value(span), folded(value), span.label) for span in example.spans]
