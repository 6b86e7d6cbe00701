"""Sentences on why the other systems lose to the recommended one."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import polars as pl

from .cells import cells_by_split
from .comparisons import Row
from .confusions import break_down, cause_in_words, count_causes, errors_of
from .matching import Match, among
from .results import Results
from .wording import distinct_names, join_names

MAX_EXPLAINED = 3
_MAX_CAUSES = 2
_MIN_CONFUSED = 3
_MIN_LOSS = 0.05


def breakdown(results: Results, a: str, b: str, match: Match, drop_invalid: bool) -> pl.DataFrame:
    """`break_down` for two cells, on the sentences that both have."""
    cells = results.cells.filter(pl.col("id").is_in([a, b]))
    if len(cells) != 2 or cells.n_unique(["data", "split"]) != 1:
        raise ValueError(f"{a!r} and {b!r} are not two cells of one corpus and split")
    predictions = results.predictions.filter(among("cell", cells["id"]))
    shared = predictions.filter(pl.len().over("sentence") == 2)
    (pair,) = cells_by_split(replace(results, cells=cells, predictions=shared), match)
    causes, gold = {}, 0
    for cell in pair:
        annotated, id = cell.match(drop_invalid).with_errors(), cell.meta["id"]
        causes[id] = count_causes(errors_of(annotated, cell.known_labels()), id)
        gold = int(annotated.gold["first"].sum())
    return break_down(causes[a], causes[b], gold)


def explain(
    winner: str,
    cells: Sequence[Row],
    confusions: pl.DataFrame,
    breakdown_of: Callable[[str, str], pl.DataFrame],
) -> list[str]:
    """`cells` are of one corpus and split, with the winner among them."""
    names = distinct_names(cells)
    sentences = []
    for best in (cell for cell in cells if cell["id"] == winner):
        behind = [cell for cell in cells if cell["micro_f1"] < best["micro_f1"]]
        for cell in sorted(behind, key=lambda cell: -cell["micro_f1"])[:MAX_EXPLAINED]:
            shares = breakdown_of(winner, cell["id"])
            if (loss := float(shares["share"].sum())) >= _MIN_LOSS:
                draw = " in the first draw" * (max(best["draws"], cell["draws"]) > 1)
                sentences.append(f"{names[cell['id']]} trails {names[winner]} by {loss:.1f} micro F1{draw}.")
                sentences.append(_largest_causes(shares, loss))
    own = confusions.filter(pl.col("cell").is_in(list(names)), pl.col("count") >= _MIN_CONFUSED)
    for worst in own.sort("count", descending=True, maintain_order=True).head(1).to_dicts():
        confusion = f"{names[worst['cell']]} labels `{worst['gold']}` as `{worst['predicted']}`"
        sentences.append(f"The most frequent confusion of span labels: {confusion} {worst['count']:,} times.")
    return sentences


def _largest_causes(shares: pl.DataFrame, loss: float) -> str:
    # Leave out causes that are under a tenth of the largest.
    largest = shares.filter(pl.col("share") > pl.col("share").max() / 10).head(_MAX_CAUSES).to_dicts()
    causes = join_names([f"{cause_in_words(each)} ({each['share']:.1f} points)" for each in largest], "and")
    text = f"The main {'causes are' if len(largest) > 1 else 'cause is'} {causes}."
    if (regained := sum(each["share"] for each in largest) - loss) >= _MIN_LOSS:
        text += f" That is more than the gap, because its other errors cost {regained:.1f} points less."
    return text
