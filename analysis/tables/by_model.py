"""F1 in the shape of Tables 1 and 2 of the paper "Format Matters".

A table has a row for each model and a group of columns for each corpus. The columns of a group are its
formats or its decodings.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import polars as pl

from ..comparisons import Row, other_settings
from ..findings import Findings
from ..wording import METRIC_NAMES
from .table import GroupedTable

MAX_COLUMNS = 12
"""As many scores as fit across a page. Further corpora go into another table."""
_TASK_NAMES = {"slots": "Slot filling", "entities": "Named entities"}
_OTHER_AXIS = {"format": "decoding", "decoding": "format"}


def tables_by_model(findings: Findings) -> dict[str, GroupedTable]:
    """By name, such as `paper_formats_test_free_slots`. Models and corpora are in the study's order."""
    order = {id: number for number, id in enumerate(findings.results.cells["id"])}
    cells = findings.mean_cells.filter(pl.col("model").is_not_null(), pl.col("sentences") > 0).to_dicts()
    cells.sort(key=lambda cell: order[cell["id"]])
    significant = findings.mean_comparisons.filter("significant").select("a", "b").rows()
    apart = set(map(frozenset, significant))
    tables, uses = {}, Counter[str]()
    for axis, other in _OTHER_AXIS.items():
        for settings, group in _groups(cells, axis, findings.results.tasks):
            split, fixed, task = group[0]["split"], group[0][other], _task(group[0], findings.results.tasks)
            name = re.sub(r"\W+", "-", "_".join(filter(None, [f"paper_{axis}s", split, fixed, task])))
            subject = ": ".join(filter(None, [_TASK_NAMES.get(task), METRIC_NAMES[findings.metric]]))
            title = ", ".join([f"{subject} by {axis} on {split}", f"{other} {fixed}", *settings])
            for part in _within_a_page(group, axis):
                uses[name] += 1
                numbered = name if uses[name] == 1 else f"{name}_{uses[name]}"
                tables[numbered] = _table(title, part, axis, findings.f1, apart)
    return tables


def _task(cell: Row, tasks: Mapping[str, str]) -> str:
    return task if (task := tasks.get(cell["data"], "")) in _TASK_NAMES else ""


def _groups(
    cells: Sequence[Row], axis: str, tasks: Mapping[str, str]
) -> Iterator[tuple[list[str], list[Row]]]:
    """Cells of one split and task that differ only in `axis`, with the settings that set them apart."""
    groups = defaultdict(list)
    for cell in cells:
        groups[cell["split"], _task(cell, tasks), other_settings(cell, axis)].append(cell)
    for (_, _, settings), group in groups.items():
        places = {(cell["model"], cell["data"], cell[axis]) for cell in group}
        # Two cells may need the same place in the table, if they differ only in their examples' seed.
        if len({cell[axis] for cell in group}) > 1 and len(places) == len(group):
            alike = [each for *_, each in groups if (_OTHER_AXIS[axis], group[0][_OTHER_AXIS[axis]]) in each]
            yield (
                [f"{name}={value}" for name, value in sorted(settings - settings.intersection(*alike))],
                group,
            )


def _within_a_page(cells: Sequence[Row], axis: str) -> Iterator[list[Row]]:
    corpora, step = _distinct(cells, "data"), max(1, MAX_COLUMNS // len(_distinct(cells, axis)))
    for start in range(0, len(corpora), step):
        yield [cell for cell in cells if cell["data"] in corpora[start : start + step]]


def _table(title: str, cells: Sequence[Row], axis: str, f1: str, apart: set[frozenset[str]]) -> GroupedTable:
    models, corpora, values = (_distinct(cells, key) for key in ("model", "data", axis))
    at = {(cell["model"], cell["data"], cell[axis]): cell for cell in cells}
    columns = {f"{data} {value}": (data, value) for data, value in product(corpora, values)}
    scores: dict[str, list[float | None]] = {name: [None] * len(models) for name in columns}
    bold, marks = set(), {}
    for (row, model), data in product(enumerate(models), corpora):
        rivals = [at[model, data, value] for value in values if (model, data, value) in at]
        comparable = all(cell["complete"] and cell["sentences"] == rivals[0]["sentences"] for cell in rivals)
        for cell in rivals:
            place, others = (row, f"{data} {cell[axis]}"), [each for each in rivals if each is not cell]
            scores[place[1]][row] = cell[f1]
            if not comparable:
                marks[place] = "†"
            elif others:
                if all(round(cell[f1], 2) >= round(each[f1], 2) for each in others):
                    bold.add(place)
                if all(frozenset([cell["id"], each["id"]]) in apart for each in others):
                    marks[place] = "*"
    note = (
        f"The best {axis} for each model and corpus is in bold. "
        f"A score with * differs significantly from that of every other {axis}, in pairwise tests."
    )
    note += " Scores with † are incomplete, or are not on the same sentences." * ("†" in marks.values())
    frame = pl.DataFrame({"model": _short(models)}).hstack(
        pl.DataFrame(scores, dict.fromkeys(scores, pl.Float64))
    )
    return GroupedTable(title, frame, note, headings=columns, bold=bold, marks=marks)


def _distinct(cells: Sequence[Row], key: str) -> list[str]:
    return list(dict.fromkeys(cell[key] for cell in cells))


def _short(models: Sequence[str]) -> Sequence[str]:
    """The models' names without publisher or folder, unless two would then be equal."""
    names = [re.sub(r"^\S*/(?=\S)", "", model) for model in models]
    return names if len(set(names)) == len(names) else models
