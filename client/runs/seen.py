"""Which gold values a system has met, labelled, in its training data."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

import polars as pl

from ...grammars.words import folded
from ..config.recipe import Recipe
from ..core import Sentence
from ..examples.pool import Pool
from ..examples.target import Target


def seen_values(target: Target, rows: Iterable[int], training: Recipe, trained: bool) -> pl.DataFrame:
    """A row for each sentence, with a truth value for each of its gold spans."""

    @cache
    def values_in(pool: Pool) -> Counter[str]:
        return Counter(value for sentence in pool.sentences for value in _values(sentence))

    def seen(row: int) -> list[bool]:
        sentence, pool = target.sentences[row], target.pool_of(row, trained).limited(training)
        own = Counter(value for each in pool.own(sentence.text) for value in _values(each))
        return [values_in(pool)[value] > own[value] for value in _values(sentence)]

    flat = [(row, each) for row in rows for each in seen(row)]
    frame = pl.DataFrame(flat, {"sentence": pl.Int32, "seen": pl.Boolean}, orient="row")
    return frame.group_by("sentence").agg("seen")


def _values(sentence: Sentence) -> list[str]:
    return [folded(sentence.value(span)) for span in sentence.spans]
