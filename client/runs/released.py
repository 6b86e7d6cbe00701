"""Resuming a folder of format 1 as it was begun, although a new folder would now be begun otherwise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..config.study import Study
from ..core import Corpus
from .corpora import packed
from .folder import DATABASE_NAME, reading
from .records import Cell, CellLog


def corpora_as_begun(study: Study, corpora: Sequence[Corpus], folder: Path) -> list[Corpus]:
    """Format 1 called users' spans slots, cut documents by rules, and asked about long texts whole."""
    if not (folder / DATABASE_NAME).is_file():
        return list(corpora)
    with reading(folder) as store:
        records = store.corpus_records()
    old = {checksum for checksum, record in records.items() if record.get("format") == 1}
    if not old or all(packed(corpus)[0] in records for corpus in corpora):
        return list(corpora)
    by_rules = replace(study, reading=replace(study.reading, splitter="rules")).corpora()
    then = [
        replace(each, task="slots" if each.task == "both" else each.task, split_over=None)
        for each in by_rules
    ]
    return [first if packed(first)[0] in old else now for first, now in zip(then, corpora, strict=True)]


def is_sampled_as_begun(cell: Cell, held: Mapping[Cell, CellLog]) -> bool:
    """Whether the folder has this cell from format 1, which gave every seed's replies the sample number 0."""
    log = held.get(replace(cell, recipe=replace(cell.recipe, sample=0)))
    return log is not None and log.version is None and log.seed == cell.recipe.sample > 0
