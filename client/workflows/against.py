"""`--against`: checking a run for regressions from an earlier run."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import polars as pl

from ...analysis import Regression, Results, Selection, check_regression
from ..config.study import Study
from ..errors import InputError
from ..retrieval.split import EvaluationSplit
from ..runs.cells import ModelRecord
from ..runs.folder import reading, replacing
from ..runs.run import Run, load_results

# A folder that is compared with itself also holds cells that failed the check. This file lists them, so
# that they never become the reference.
UNACCEPTED_NAME = "unaccepted.json"


@contextmanager
def regression_check(
    study: Study, splits: Sequence[EvaluationSplit], folder: Path, *, winners_only: bool = False
) -> Iterator[Callable[[Run], Run]]:
    """Reads the earlier run before anything is added to it, and yields a function that checks the new run."""
    if study.against is None:
        yield lambda run: run
        return
    against = Path(study.against)
    before, unaccepted = _reference_results(against, splits, winners_only), _unaccepted(against)
    existing, passed, earlier_models = _cell_ids(against), set[str](), _models_of_cells(against)

    def check(run: Run) -> Run:
        after = run.report.results
        after = _winners(after, run.report.selections) if winners_only else after
        new = set(after.cells.filter(~pl.col("baseline"))["id"]) - set(before.cells["id"])
        unaccepted.update(new)
        try:
            regression = check_regression(
                _named_as_in(after, _models_of_cells(folder), before, earlier_models),
                after,
                tolerance=study.tolerance,
                metric=study.metric,
                seed=study.seed,
                match=study.match,
            )
        except ValueError as error:
            if run.complete:
                raise InputError(f"--against {against}: {error}.") from None
            regression = Regression((), study.tolerance, study.metric, ())
        regression = replace(regression, complete=run.complete)
        if not regression.failed:
            passed.update(run.report.results.cells["id"])
        return replace(run, regression=regression)

    same_folder = against.resolve() == folder.resolve()
    if same_folder and any(callable(recipe.supplied) for recipe in study.all_recipes()):
        raise InputError(
            "A function's new predictions replace its old ones, so --against needs another --out."
        )
    try:
        yield check
    finally:
        if same_folder:
            with replacing(folder / UNACCEPTED_NAME) as draft:
                cells = (unaccepted | (_cell_ids(folder) - existing)) - passed
                draft.write_text(json.dumps({"cells": sorted(cells)}))


def _reference_results(folder: Path, splits: Sequence[EvaluationSplit], winners_only: bool) -> Results:
    results = load_results(folder)
    results = _only(results, ~pl.col("id").is_in(_unaccepted(folder)))
    texts = [split.sentences[row].text for split in splits for row in split.sample]
    if not results.sentences["text"].is_in(texts).any():
        places = ", ".join(
            f"{data} {split}" for data, split in sorted(set(results.cells["data", "split"].rows()))
        )
        raise InputError(
            f"{folder} shares no sentence with this run, so they cannot be compared. It has {places}."
        )
    # A command that was killed could not list its cells as unaccepted.
    answered = dict(results.predictions["cell"].value_counts().rows())
    finished = [id for id, planned in results.cells["id", "planned"].rows() if answered.get(id) == planned]
    if len((complete := _only(results, pl.col("id").is_in(finished))).cells.filter(~pl.col("baseline"))):
        results = complete
    with reading(folder) as store:
        selections = list(map(Selection.from_dict, store.selections().values()))
    return _winners(results, selections) if winners_only else results


def _winners(results: Results, selections: Collection[Selection]) -> Results:
    """The selected cells, and the same recipes on test. All the results, if nothing was selected."""
    chosen = results.cells.filter(pl.col("id").is_in([each.winner.cell for each in selections]))
    alike = results.cells.join(chosen, on=["model", "data", "recipe"], how="semi", nulls_equal=True)
    return _only(results, pl.col("id").is_in(alike["id"].to_list())) if len(alike) else results


def _named_as_in(
    after: Results, later: Mapping[str, ModelRecord], before: Results, earlier: Mapping[str, ModelRecord]
) -> Results:
    """Renames the earlier run's models to match the later run's, since cells are paired by model name.

    Each later model is matched with the latest earlier model of the same identity.
    """
    old = {name: earlier[id] for id, name in before.cells.drop_nulls("model")["id", "model"].rows()}
    names = {}
    for id, name in after.cells.drop_nulls("model")["id", "model"].rows():
        if same := [each for each in old if old[each].identity == later[id].identity]:
            last = max(same, key=lambda each: (old[each].address == later[id].address, old[each].generation))
            names[last] = name
    return replace(before, cells=before.cells.with_columns(pl.col("model").replace(names)))


def _only(results: Results, wanted: pl.Expr) -> Results:
    cells = results.cells.filter(wanted)
    return replace(
        results,
        cells=cells,
        predictions=results.predictions.filter(pl.col("cell").is_in(cells["id"].to_list())),
    )


def _unaccepted(folder: Path) -> set[str]:
    path = folder / UNACCEPTED_NAME
    from ..config.files import read_table, validated  # pydantic is slow to import

    return validated(set[str], read_table(path).get("cells"), path) if path.exists() else set()


def _models_of_cells(folder: Path) -> dict[str, ModelRecord]:
    with reading(folder) as store:
        models = store.models()
        return {cell.id: models[cell.model] for cell in store.cells() if cell.model}


def _cell_ids(folder: Path) -> set[str]:
    with reading(folder) as store:
        return {cell.id for cell in store.cells()}
