"""A run as users see it: its report, and the files that sum it up."""

import json
import platform
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from html import escape
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

from ...analysis import Match, Metric, Regression, Report, Resample, Results, Selection, analyse
from ...analysis.intents import scorable
from ..config.functions import Function
from ..config.study import Study
from ..data.objects import is_collection
from ..errors import InputError, RunInterrupted
from ..llm.usage import Usage
from ..progress import counted, say
from ..systems import system_class
from ..systems.function import flag_value
from .folder import reading, replacing
from .migrations import MIGRATIONS
from .results import Scope, cell_ids, everything_in, results_of
from .reuse import separate_different_models
from .store import Store

PAGE_NAME, _RECORD_NAME = "report.html", "record.json"
Folders = str | PathLike[str] | Iterable[str | PathLike[str]]
_LIBRARIES = ("slotbench", "bm25s", "numpy", "outlines", "polars")


@dataclass(frozen=True)
class Run:
    """The result of `evaluate` or `select`. It can be passed wherever the path of a run folder is taken."""

    folder: Path
    report: Report
    """The scores of this study's systems. To score everything in the folder, call `report(folder)`."""
    problems: tuple[str, ...] = ()
    """Why a model, a recipe or some requests gave no result."""
    usage: tuple[Usage, ...] = ()
    """For each model, the requests and tokens of this call."""
    regression: Regression | None = None
    """The result of the regression check, if `Study.against` was given."""
    _functions: Mapping[str, Function] = field(default_factory=dict, compare=False)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        cells = counted(len(self.report.cells), "cells")
        return f"<Run {str(self.folder)!r}: {cells}, {'complete' if self.complete else 'incomplete'}>"

    @property
    def complete(self) -> bool:
        return self.report.complete and not self.problems

    def to_dict(self) -> dict[str, Any]:
        about = {"complete": self.complete, "problems": list(self.problems), "folder": str(self.folder)}
        checked = {"regression": self.regression.to_dict()} if self.regression else {}
        return self.report.to_dict() | about | {"usage": [each.to_dict() for each in self.usage]} | checked

    def _repr_html_(self) -> str:
        """For a notebook."""
        check = self.regression
        lines = "".join(f"<p>{escape(line)}</p>" for line in (check.summary.split("\n") if check else ()))
        tables = "".join(table._repr_html_() for table in (check.tables.values() if check else ()))
        return f'{self.report._repr_html_()}<div class="tex2jax_ignore mathjax_ignore">{lines}{tables}</div>'


def folder_of(run: object) -> Path:
    if not isinstance(run, str | PathLike):
        raise InputError(f"Give a Run, or the path of its folder, not {type(run).__name__}.")
    return Path(run)


def load_results(folders: Folders) -> Results:
    """Reads the cells, sentences and predictions of run folders, as polars frames."""
    with _stores(folders) as stores:
        return results_of(stores, *everything_in(stores))


def report(
    folders: Folders,
    *,
    metric: Metric = "micro",
    seed: int = 0,
    drop_invalid: bool = False,
    match: Match = "pairs",
    resample: Resample = "documents",
) -> Report:
    """Scores everything in the run folders together, as `client report` does. It needs no server."""
    with _stores(folders) as stores:
        return report_on(
            stores, metric=metric, seed=seed, drop_invalid=drop_invalid, match=match, resample=resample
        )


def report_on(
    stores: Sequence[Store],
    *,
    metric: Metric = "micro",
    seed: int = 0,
    drop_invalid: bool = False,
    match: Match = "pairs",
    resample: Resample = "documents",
    notes: Sequence[str] = (),
) -> Report:
    scope, on_scope = everything_in(stores)
    results = results_of(stores, scope, [*notes, *on_scope])
    try:
        results = scorable(results, metric)
    except ValueError as error:
        raise InputError(f"--metric {metric}: {error}.") from None
    shown = set(results.cells["id"])
    selections = [
        _renamed(selection, results)
        for selection in _stored_selections(stores)
        if all(candidate.cell in shown for candidate in selection.candidates)
    ]
    return analyse(
        results,
        metric=metric,
        seed=seed,
        selections=selections,
        drop_invalid=drop_invalid,
        match=match,
        resample=resample,
        commands=_commands(stores),
    )


def finish(
    store: Store,
    scope: Scope,
    study: Study,
    selections: Sequence[Selection],
    notes: Sequence[str],
    problems: Sequence[str],
    usage: Sequence[Usage],
) -> Run:
    """Scores one command's cells, and writes the record and the page. The page shows the whole folder."""
    store.commit()
    results = results_of([store], scope, [*problems, *notes])
    selections = [_renamed(each, results) for each in selections]
    scored = analyse(results, selections=selections, commands=_commands([store]), **_scoring(study))
    with replacing(store.folder / _RECORD_NAME) as draft:
        draft.write_text(json.dumps(_record(store, study), indent=2, ensure_ascii=False), encoding="utf-8")
    whole = scored
    if everything_in([store])[0] != scope:
        whole = report_on([store], notes=[*problems, *notes], **_scoring(study))
        _say_what_the_page_adds(scored, whole)
    _write_page(whole, store.folder)
    with (store.folder / "usage.jsonl").open("a", encoding="utf-8") as history:
        history.writelines(
            f"{json.dumps(each.to_dict())}\n" for each in usage if each.requests or each.probes
        )
    functions = {cell.recipe.system: cell.recipe.supplied for cell in scope if cell.system == "function"}
    return Run(store.folder, scored, tuple(problems), tuple(usage), _functions=functions)


def finish_stopped(folder: Path, study: Study) -> Run:
    """Scores the candidates that a search had finished when it was stopped, and writes the page."""
    problem = "The search was stopped, so this is only the best system so far."
    with reading(folder) as store:
        if not store.selections():
            raise RunInterrupted("No candidate has a score yet.")
        scored = report_on([store], notes=[problem], **_scoring(study))
    _write_page(scored, folder)
    return Run(folder, scored, (problem,))


def recorded_scoring(folder: Path) -> dict[str, Any]:
    """The metric and the matching of the latest command that finished. Empty if they are not recorded."""
    try:
        return dict(json.loads((folder / _RECORD_NAME).read_bytes())["scoring"])
    except (OSError, LookupError, TypeError, ValueError):
        return {}


def _scoring(study: Study) -> dict[str, Any]:
    return {"metric": study.metric, "seed": study.seed, "match": study.match, "resample": study.resample}


def _write_page(scored: Report, folder: Path) -> None:
    with replacing(folder / PAGE_NAME) as draft:
        scored.write_html(draft)


def _say_what_the_page_adds(scored: Report, whole: Report) -> None:
    if earlier := len(whole.all_cells) - len(scored.all_cells):
        say(f"{PAGE_NAME} also shows {counted(earlier, 'results')} of earlier commands.")
    own = {each.data: each.cell for each in scored.recommendations}
    for each in whole.recommendations:
        if own.get(each.data, each.cell) != each.cell:
            say(f"{PAGE_NAME} counts earlier results too, and so recommends another system. {each.summary}")


@contextmanager
def _stores(folders: Folders) -> Iterator[list[Store]]:
    paths = list(map(folder_of, folders if is_collection(folders) else [folders]))
    with ExitStack() as stack:
        stores = [stack.enter_context(reading(path)) for path in paths]
        if not any(store.cells() for store in stores):
            skipped = [f"A cell is skipped: {why}" for store in stores for why in store.unreadable.values()]
            raise InputError(
                " ".join([f"Nothing has been evaluated in {', '.join(map(str, paths))}.", *skipped[:1]])
            )
        separate_different_models(stores)
        yield stores


def _commands(stores: Sequence[Store]) -> dict[str, str]:
    """By the report's cell id, the command that labels text with that cell."""
    report_ids = cell_ids(store.cells() for store in stores)
    return {
        report_ids[cell]: shlex.join(
            ["client", "extract", "FILE", "--system", flag_value(cell.recipe)]
            if cell.system == "function"
            else ["client", "extract", "FILE", "--run", str(store.folder), "--cell", cell.id]
        )
        for store in reversed(stores)
        for cell in store.cells()
        if system_class(cell.recipe.system).runs_here
    }


def _stored_selections(stores: Sequence[Store]) -> list[Selection]:
    """The first store's selection for each model and corpus, with the cell ids that the report uses."""
    report_ids, selections = cell_ids(store.cells() for store in stores), {}
    for store in reversed(stores):
        ids = {cell.id: report_ids[cell] for cell in store.cells()}
        for key, stored in store.selections().items():
            selection = Selection.from_dict(stored)
            candidates = tuple(
                replace(each, cell=ids.get(each.cell, each.cell)) for each in selection.candidates
            )
            selections[key] = replace(selection, candidates=candidates)
    return list(selections.values())


def _renamed(selection: Selection, results: Results) -> Selection:
    """Gives the candidates their names in these results. A cell's name depends on the cells beside it."""
    cells = results.cells.rows_by_key("id", named=True, unique=True)
    candidates = tuple(replace(each, name=cells[each.cell]["name"]) for each in selection.candidates)
    winner = cells[selection.winner.cell]
    model = next(filter(None, (cells[each.cell]["model"] for each in candidates)), None)
    return replace(selection, model=model, data=winner["data"], candidates=candidates)


def _record(store: Store, study: Study) -> dict[str, Any]:
    return {
        "format": len(MIGRATIONS),
        "versions": {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
        "scoring": _scoring(study),
        "models": {id: asdict(record) for id, record in store.models().items()},
        "cells": {
            cell.id: cell.to_dict() | {"recipe": asdict(cell.recipe), **log._asdict()}
            for cell, log in store.cells().items()
        },
    }
