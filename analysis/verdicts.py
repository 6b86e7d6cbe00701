"""One plain sentence for each model, corpus and split, and one that compares the models."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .comparisons import stands_under
from .counts import Metric

METRIC_NAMES: Mapping[Metric, str] = {
    "micro": "micro F1",
    "macro": "macro F1",
    "sentence": "mean sentence F1",
}
# Below this, bootstrap intervals are noticeably too narrow.
_FEW_SENTENCES = 30

Row = Mapping[str, Any]


def listing(names: Sequence[str], conjunction: str = "or") -> str:
    if len(names) > 4:
        return f"{', '.join(names[:3])} {conjunction} {len(names) - 3} others"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def verdict(
    model: str, best: str | None, cells: Sequence[Row], comparisons: Sequence[Row], metric: Metric
) -> str:
    """From all cells, floors and comparisons of one corpus and split, and the model's best cell."""
    own = [cell for cell in cells if cell["model"] == model]
    subject = f"{model} on {own[0]['data']} {own[0]['split']}"
    if failed := sum(cell["failed"] for cell in own):
        planned = sum(cell["planned"] for cell in own)
        subject += f" (incomplete: {failed:,} of {planned:,} replies are missing)"
    if best is None:
        return f"{subject}: no replies, so no scores."
    by_id = {cell["id"]: cell for cell in cells}
    pairs = [
        row for row in comparisons if best in (row["a"], row["b"]) and row["kind"] not in ("floor", "model")
    ]
    outcome = _against_rivals(by_id[best], pairs, by_id, metric)
    return with_caveats(f"{subject}: {outcome}", best, cells, comparisons, metric)


def across_models(
    best: Collection[str], cells: Sequence[Row], comparisons: Sequence[Row], metric: Metric
) -> str | None:
    """Which model to use, each with its best cell. None if no two share a sentence."""
    by_id = {cell["id"]: {**cell, "name": f"{cell['model']} with {cell['name']}"} for cell in cells}
    pairs = [row for row in comparisons if row["kind"] == "model"]
    if not pairs:
        return None
    wins = Counter(row["a"] for row in pairs)  # the better cell comes first
    winner = by_id[max(best, key=wins.__getitem__)]
    own = [row for row in pairs if winner["id"] in (row["a"], row["b"])]
    caveat = "" if all(row["complete"] for row in own) else " (incomplete)"
    outcome = _against_rivals(winner, own, by_id, metric, "model")
    return f"Between models on {winner['data']} {winner['split']}{caveat}: {outcome}."


def with_caveats(
    outcome: str, best: str, cells: Sequence[Row], comparisons: Sequence[Row], metric: Metric
) -> str:
    """Finish a sentence about a winning cell with how it stands to the floors, and how little was seen."""
    winner = next(cell for cell in cells if cell["id"] == best)
    pairs = [row for row in comparisons if best in (row["a"], row["b"]) and row["kind"] != "model"]
    names = {cell["id"]: "the guide alone" if cell["decoding"] else "the no-model floor" for cell in cells}
    clauses = [_against_floor(row, names[row["b"]]) for row in pairs if row["kind"] == "floor"]
    clauses += _higher_floor(winner, cells, metric)
    if (share := winner["model_share"]) < 1:
        clauses.append(f"the model decided {min(share, 0.99):.0%} of its spans, and the examples the rest")
    if (fewest := min(row["sentences"] for row in [winner, *pairs])) < _FEW_SENTENCES:
        clauses.append(f"with only {fewest} sentence{'s' * (fewest > 1)}, the intervals are unreliable")
    return f"{'; '.join([outcome.removesuffix('.'), *clauses])}."


def _against_rivals(
    winner: Row, pairs: Sequence[Row], cells: Mapping[str, Row], metric: Metric, kind: str = "recipe"
) -> str:
    score = f"{winner[f'{metric}_f1']:.1f} {METRIC_NAMES[metric]}"
    if not pairs:
        low, high = winner[f"{metric}_ci"]
        return f"{winner['name']} scores {score} (95% interval {low:.1f} to {high:.1f})"
    leads = sorted(
        (pair["delta"], cells[pair["b"]]["name"], pair["simultaneous_significant"])
        if pair["a"] == winner["id"]
        else (-pair["delta"], cells[pair["a"]]["name"], pair["simultaneous_significant"])
        for pair in pairs
    )
    if close := [name for lead, name, significant in leads if lead <= 0 or not significant]:
        return (
            f"{winner['name']} scores highest ({score}) but is not significantly better than {listing(close)}"
        )
    lead, second, _ = leads[0]
    rivals = (
        f"{second} ({lead:+.1f})" if len(leads) == 1 else f"every other {kind} ({lead:+.1f} over {second})"
    )
    return f"{winner['name']} wins with {score}, significantly better than {rivals}"


def _against_floor(pair: Row, floor: str) -> str:
    delta, significant = pair["delta"], pair["simultaneous_significant"]
    if delta > 0 and significant:
        return f"it beats {floor} by {delta:.1f}"
    if delta > 0:
        return f"it does not beat {floor} significantly ({delta:+.1f})"
    return f"it does not beat {floor} ({delta:+.1f}{', significantly worse' * significant})"


def _higher_floor(winner: Row, cells: Sequence[Row], metric: Metric) -> list[str]:
    """The highest floor that the winner was not compared with, if that is above the winner."""
    column = f"{metric}_f1"
    higher = [
        (cell[column], cell["name"])
        for cell in cells
        if cell["model"] is None
        and not stands_under(cell, winner)
        # Only then are the two scores on the same sentences.
        and cell["sentences"] == cell["planned"] == winner["sentences"] == winner["planned"]
        and cell[column] > winner[column]
    ]
    return [f"{name}, with no model, scores {score:.1f}" for score, name in sorted(higher)[-1:]]
