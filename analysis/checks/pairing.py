"""Line up the cells of two runs on the sentences that both have."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from ..cells import Cell, cells_by_split
from ..contests import contests
from ..counts import Metric, f1
from ..matching import Match, among
from ..results import Results


def candidates(results: Results, match: Match) -> list[list[Cell]]:
    """For each corpus and split, the cells that a verdict is about."""
    found = []
    for cells in cells_by_split(results, match):
        ids = {row["id"] for own in contests([cell.about for cell in cells]).values() for row in own}
        found.append([cell for cell in cells if cell.about["id"] in ids and len(cell.predictions)])
    return list(filter(None, found))


def paired_cells(
    before: Results, after: Results, metric: Metric, match: Match
) -> Iterator[tuple[Cell, Cell]]:
    """Each pair has the same sentences, with the later run's numbers and gold."""
    earlier = candidates(before, match)
    for later in candidates(after, match):
        texts = _texts(after, later[0])
        shared = [
            (_texts(before, cells[0]).join(texts, on=["text", "copy"], suffix="_after"), cells)
            for cells in earlier
        ]
        numbers, cells = max(shared, key=lambda each: len(each[0]), default=(texts, []))
        renumbered = [_renumbered(cell, numbers, later[0]) for cell in cells]
        for old, new in _counterparts([cell for cell in renumbered if len(cell.predictions)], later, metric):
            old, new = _on_sentences_of(old, new), _on_sentences_of(new, old)
            if len(new.predictions):
                yield old, new


def _texts(results: Results, cell: Cell) -> pl.DataFrame:
    """A text that repeats is paired copy by copy."""
    own = results.sentences.filter(data=cell.about["data"], split=cell.about["split"]).sort("sentence")
    return own.select("sentence", "text", copy=pl.int_range(pl.len()).over("text"))


def _renumbered(cell: Cell, numbers: pl.DataFrame, like: Cell) -> Cell:
    joined = cell.predictions.join(numbers.select("sentence", "sentence_after"), on="sentence")
    predictions = joined.with_columns(sentence="sentence_after").sort("sentence")
    return replace(cell, predictions=predictions, split=like.split)


def _on_sentences_of(cell: Cell, other: Cell) -> Cell:
    return replace(
        cell, predictions=cell.predictions.filter(among("sentence", other.predictions["sentence"]))
    )


def _counterparts(earlier: Sequence[Cell], later: Sequence[Cell], metric: Metric) -> list[tuple[Cell, Cell]]:
    """A cell is held against the same recipe, and of the same model if that is there.

    Of the cells with a new recipe, the best is held against the best earlier cell that is left, if any is.
    """

    def best(cells: Sequence[Cell]) -> Cell:
        return max(cells, key=lambda cell: f1([cell.tally(cell.match(False).counts())], metric)[0])

    def alike(cell: Cell, *keys: str) -> list[Cell]:
        return [old for old in earlier if all(old.about[key] == cell.about[key] for key in keys)]

    pairs, new = [], []
    for cell in later:
        if same := alike(cell, "system", "recipe", "model") or alike(cell, "system", "recipe"):
            pairs.append((best(same), cell))
        else:
            new.append(cell)
    left = [cell for cell in earlier if all(cell is not old for old, _ in pairs)]
    return [*pairs, (best(left), best(new))] if left and new else pairs
