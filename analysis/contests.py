"""Who wins on one corpus and split: each model's cells compete, with the systems that need no model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from .choice import Selection
from .comparisons import Scored, best_of, compare, family
from .counts import Metric
from .settings import Row, Training, main_training, training_of
from .verdicts import Evidence, across_models, verdict, with_caveats


@dataclass(frozen=True)
class Verdict:
    data: str
    split: str
    model: str | None
    """None between models, and where no system has one."""
    winner: str | None
    text: str
    topic: Literal["winner", "curve", "effects"] = "winner"


def contests(rows: Sequence[Row]) -> dict[str | None, list[Row]]:
    """The candidates of each verdict, by model. Those with less training data, or a later draw, are not."""
    candidates = [row for row in rows if not row["baseline"]]
    found: dict[str | None, list[Row]] = {}
    for model in dict.fromkeys(row["model"] for row in candidates):
        training = main_training(row for row in candidates if row["model"] == model)
        if model is None and any(training_of(own[0]) == training for own in found.values()):
            continue
        found[model] = [
            row for row in candidates if row["model"] in (model, None) and training_of(row) == training
        ]
    return found


def judge(
    rows: Sequence[Row], scored: Sequence[Scored], selections: Sequence[Selection], metric: Metric, seed: int
) -> tuple[list[Row], list[Verdict]]:
    """The comparisons and the verdicts. `rows` has every cell, and those without a model last."""
    by_training: dict[Training, list[Scored]] = defaultdict(list)
    for cell in scored:
        by_training[training_of(cell.row)].append(cell)
    comparisons = [row for cells in by_training.values() for row in compare(cells, metric, seed)]
    evidence = Evidence({row["id"]: row for row in rows}, comparisons, metric)
    place, verdicts, finalists = (rows[0]["data"], rows[0]["split"]), [], []
    for model, own in contests(rows).items():
        ids = {row["id"] for row in own}
        answered = [cell for cell in scored if cell.row["id"] in ids]
        winner = best_of(answered, comparisons).row["id"] if answered else None
        text = verdict(model, own, winner, evidence)
        for selection in selections:
            if _stands(selection, own):
                winner = selection.winner.cell
                text = with_caveats(selection.summary, winner, evidence)
        verdicts.append(Verdict(*place, model, winner, text))
        if asked := [cell for cell in answered if cell.row["model"]]:
            finalists.append(
                best_of([cell for cell in asked if cell.row["id"] == winner] or asked, comparisons)
            )
    pairs = [(a, b) for a, b in combinations(finalists, 2) if training_of(a.row) == training_of(b.row)]
    comparisons += family(pairs, metric, seed)
    if pairs:
        training = main_training(a.row for a, _ in pairs)
        best = [cell.row["id"] for cell in finalists if training_of(cell.row) == training]
        if between := across_models(best, evidence):
            verdicts.insert(0, Verdict(*place, None, *between))
    return comparisons, verdicts


def _stands(selection: Selection, own: Sequence[Row]) -> bool:
    """Whether it was made on just these cells as they now are, and so can be their verdict."""
    sizes = {candidate.cell: candidate.sentences for candidate in selection.candidates}
    return sizes == {row["id"]: row["sentences"] for row in own} and all(row["complete"] for row in own)
