"""The no-model floors: copy the examples' values that occur in the sentence, or follow the guide alone."""

from collections.abc import Sequence
from dataclasses import replace

from ...grammars import FORMATS, Mention
from ...grammars.placing import Placer
from ..backends.messages import Reply
from ..config.recipe import Recipe
from ..core import Sentence, Span
from ..examples.pool import Pool
from .prompted.prompts import mentions_of

FLOOR_FORMAT = "json"


def floors_of(recipe: Recipe) -> list[Recipe]:
    """What a model must beat: the copies, and for guided decoding the guide's own first choice."""
    if not recipe.examples.shots:
        return []
    guided = [replace(recipe.examples, decoding="guided")] if recipe.decoding == "guided" else []
    return [recipe.examples, *guided]


def floor_answer(text: str, examples: Sequence[Sentence], floor: Recipe, pool: Pool) -> Reply:
    if floor.decoding == "guided":
        mentions = mentions_of(pool.guide(text, examples, floor).likeliest)
    else:
        mentions = copy_from_examples(text, examples, nested=pool.nesting > 0)
    return Reply(FORMATS[FLOOR_FORMAT].render(mentions))


def copy_from_examples(text: str, examples: Sequence[Sentence], *, nested: bool = False) -> Sequence[Mention]:
    """A value takes its label from the nearest example that has it. Longer values win where spans overlap."""
    placer = Placer(text)
    labels: dict[tuple[int, int], str] = {}
    for example in examples:
        for label, value in mentions_of(example):
            for offsets in placer.occurrences(value):
                labels.setdefault(offsets, label)
    spans: list[Span] = []
    for start, end in sorted(labels, key=lambda offsets: offsets[0] - offsets[1]):
        if nested or not any(span.start < end and start < span.end for span in spans):
            spans.append(Span(start, end, labels[start, end]))
    return mentions_of(Sentence(text, tuple(sorted(spans))))
