"""Choosing the cell of a run folder that `extract --run` labels with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ...analysis import Report
from ...analysis.counts import INTENT_METRICS, Metric, column_of
from ...analysis.wording import METRIC_NAMES
from ..config.files import validated
from ..config.recipe import Recipe
from ..core import Corpus
from ..errors import InputError
from ..llm.model import Model
from ..runs.cells import Cell
from ..runs.folder import reading
from ..runs.run import Run, folder_of, recorded_scoring, report_on
from ..runs.silver import silver_path, stored_silver
from ..runs.store import Store
from ..systems import for_system, system_class


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    corpus: Corpus
    model: Model
    reason: str


def choose_cell(
    run: str | Path | Run, model: str | None, data: str | None, cell: str | None, system: str | None
) -> Choice:
    """The report's recommendation, unless an argument narrows the choice. An unused `model` is ignored."""
    with reading(folder := folder_of(run)) as store:
        report = run.report if isinstance(run, Run) else _report_of(store)
        recommended = [each.cell for each in report.recommendations if each.command and not system]
        cells = report.all_cells.filter(
            pl.col("sentences") > 0, ~pl.col("baseline") | pl.col("id").is_in([cell, *recommended])
        )
        if cells.is_empty():
            raise InputError(
                f"{folder} holds no replies yet. Run `client evaluate` or `client select` first."
            )
        cells = _narrowed(_narrowed(cells, "id", cell, folder), "data", data, folder)
        if cells["data"].n_unique() > 1:
            raise InputError(f"{folder} holds several corpora, so give --data: {_listed(cells, 'data')}")
        stored, records = {each.id: each for each in store.cells()}, store.models()

        def corpus_of(cell: Cell) -> Corpus:
            return replace(store.corpus(cell.corpus), rules=store.rules(cell))

        if system:
            of_system = cells.filter(
                pl.col("id").is_in([id for id in stored if stored[id].recipe.system == system])
            )
            if of_system.is_empty():
                corpus = corpus_of(stored[cells["id"][-1]])
                reason = f"{system}, as asked, on the sentences of {corpus.name}."
                return Choice(
                    for_system(system, Recipe(intents=cells["intents"][-1])), corpus, Model(), reason
                )
            cells = of_system
        if not cell and len(usable := cells.filter(pl.col("id").is_in(_running_here(stored)))):
            cells = usable
        named = [
            id
            for id, each in stored.items()
            if each.model
            and model in (records[each.model].identity["name"], records[each.model].access["name"])
        ]
        if len(of_model := cells.filter(pl.col("id").is_in(named))):
            cells = of_model
        selected = cells.filter(pl.col("id").is_in([each.winner.cell for each in report.selections]))
        candidates = cells.filter(pl.col("id").is_in(recommended))
        reason = "as asked" if cell or system else "as recommended"
        if candidates.is_empty() and not cell:
            candidates = selected if len(selected) else _best_of_each_model(cells)
            reason = "as asked" if system else "the best cell"
        metric: Metric = report.metric if report.metric in INTENT_METRICS else "micro"
        score = column_of(metric)
        row = (candidates if len(candidates) else cells).sort(score, descending=True).row(0, named=True)
        chosen = stored[row["id"]]
        if not system_class(chosen.recipe.system).runs_here:
            raise InputError(
                f"{row['name']} is another tool's output, which cannot label new text. "
                "Choose another with --cell."
            )
        if row["id"] in selected["id"] and not (cell or system):
            reason = "as selected"
        scored = f"{row[score]:.1f} {METRIC_NAMES[metric]} on {row['data']} {row['split']}"
        reason = f"{row['name']} ({reason}: {scored})."
        if row["split"] == "test" and not (cell or system):
            reason += " It was chosen on test, so that score may be optimistic. `client select` uses dev."
        if not row["complete"]:
            reason += " The run is incomplete."
        access = validated(Model, records[chosen.model].access, folder) if chosen.model else Model()
        corpus = corpus_of(chosen)
        if silver := chosen.identity.get("silver"):
            splits = {**corpus.splits, "silver": stored_silver(silver_path(folder, silver))}
            corpus = replace(corpus, splits=splits)
        return Choice(_as_scored(chosen), corpus, access, reason)


def _report_of(store: Store) -> Report:
    """Scored as the latest command scored it, so that its recommendation stands."""
    latest = recorded_scoring(store.folder) or [{}, *store.selections().values()][-1]
    return report_on([store], metric=latest.get("metric", "micro"), match=latest.get("match", "pairs"))


def _as_scored(cell: Cell) -> Recipe:
    """The recipe, naming the encoder that was scored. With more sentences, `encoder` may choose another."""
    recipe, model = cell.recipe, cell.identity.get("default")
    if not model or recipe.per_label or recipe.train_size:
        return recipe
    if recipe.asks_a_model:
        return replace(recipe, guide=f"encoder:{model}")
    return replace(recipe, system=f"encoder:{model}")


def _running_here(cells: Mapping[str, Cell]) -> list[str]:
    return [id for id, cell in cells.items() if system_class(cell.recipe.system).runs_here]


def _best_of_each_model(cells: pl.DataFrame) -> pl.DataFrame:
    """The best cells on the split that has the most cells. In a tie, test comes last."""
    split = max(sorted(set(cells["split"])), key=lambda name: (len(cells.filter(split=name)), name != "test"))
    return cells.filter("best", split=split)


def _narrowed(cells: pl.DataFrame, column: str, wanted: str | None, folder: Path) -> pl.DataFrame:
    if wanted and wanted not in cells[column]:
        raise InputError(f"{folder} has no cell with the {column} {wanted}. It has: {_listed(cells, column)}")
    return cells.filter(pl.col(column) == wanted) if wanted else cells


def _listed(cells: pl.DataFrame, column: str) -> str:
    return ", ".join(cells[column].unique().sort())
