"""From one or more stores to the frames that analysis takes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from ...analysis import Results
from ...analysis.results import CELLS, PREDICTIONS, SENTENCES
from ...grammars.mention import single_spaced
from ...grammars.placing import Placer
from ...grammars.words import folded
from ..backends.usage import Prices
from ..core import Corpus, Sentence
from ..examples.target import pool_split, sentences_of
from .naming import cell_names, model_names, signature, unique
from .notes import notes_on
from .predictions import predictions_of, with_mentions
from .records import Cell, ModelRecord
from .store import Store

Scope = Mapping[Cell, set[int]]
"""The sentences that each cell was asked for."""


def everything_in(stores: Sequence[Store]) -> Scope:
    scope: dict[Cell, set[int]] = {}
    for store in stores:
        for cell in store.cells():
            scope.setdefault(cell, set()).update(store.planned(cell))
    return scope


def results_of(stores: Sequence[Store], scope: Scope) -> Results:
    """Where several stores answer the same sentence of a cell, the first one counts."""
    holders: dict[Cell, list[Store]] = {cell: [] for cell in scope}
    for store in stores:
        for cell in store.cells().keys() & scope.keys():
            holders[cell].append(store)
    first_holder = {cell.corpus: holders[cell][0] for cell in scope}
    corpora = {checksum: store.corpus(checksum) for checksum, store in first_holder.items()}
    data = unique({checksum: corpus.name for checksum, corpus in corpora.items()})
    sentences, predictions = [pl.DataFrame(schema=SENTENCES)], [pl.DataFrame(schema=PREDICTIONS)]
    for checksum, split in dict.fromkeys((cell.corpus, cell.split) for cell in scope):
        here = {cell: rows for cell, rows in scope.items() if (cell.corpus, cell.split) == (checksum, split)}
        rows = sorted(set().union(*here.values()))
        sentences.append(_sentences(corpora[checksum], data[checksum], split, rows))
        predictions += _predictions(sentences_of(corpora[checksum], split), here, holders)
    cells = _cells(stores, scope, data)
    results = Results(cells, pl.concat(sentences), pl.concat(predictions))
    about_data = [
        note if note.startswith(corpus.name) else f"{data[checksum]}: {note}"
        for checksum, corpus in corpora.items()
        for note in corpus.notes
    ]
    models = dict(cells.select("id", "model").iter_rows())
    adapted = [f"{models[cell.id]}: {change}." for cell in scope for change in cell.adaptations]
    return replace(results, notes=tuple(dict.fromkeys([*about_data, *adapted, *notes_on(results)])))


def _cells(stores: Sequence[Store], scope: Scope, data: Mapping[str, str]) -> pl.DataFrame:
    asked = {cell.model for cell in scope}
    records = {id: record for store in stores for id, record in store.models().items() if id in asked}
    models, names = model_names(records), cell_names(scope)
    rows = [
        {
            "id": cell.id,
            "model": cell.model and models[cell.model],
            "data": data[cell.corpus],
            "split": cell.split,
            "recipe": cell.recipe.id,
            "name": names[cell.id],
            "format": cell.model and cell.recipe.format,
            "decoding": cell.recipe.decoding if cell.model or cell.recipe.decoding == "guided" else None,
            "retrieval": cell.recipe.retrieval,
            "examples": cell.recipe.examples.id,
            "labels": list(cell.labels),
            "planned": len(planned),
            "prices": cell.model and _prices(records[cell.model]),
            "signature": signature(cell, records[cell.model] if cell.model else None),
        }
        for cell, planned in scope.items()
    ]
    return pl.DataFrame(rows, CELLS)


def _prices(model: ModelRecord) -> list[float] | None:
    return Prices(**stated).by_kind if (stated := model.access.get("prices")) else None


def _sentences(corpus: Corpus, data: str, split: str, rows: Sequence[int]) -> pl.DataFrame:
    sentences = sentences_of(corpus, split)
    pool = Counter(folded(sentence.text) for sentence in sentences_of(corpus, pool_split(split)))
    itself = int(split == pool_split(split))
    frame = pl.DataFrame(
        [(data, split, row, sentences[row].text, pool[folded(sentences[row].text)] > itself) for row in rows],
        {name: kind for name, kind in SENTENCES.items() if name != "gold"},
        orient="row",
    )
    gold = (
        (row, span.label, single_spaced(sentences[row].value(span)), span.start, span.end)
        for row in rows
        for span in sentences[row].spans
    )
    return with_mentions(frame, "gold", gold).select(SENTENCES.names())


def _predictions(
    sentences: Sequence[Sentence], scope: Scope, holders: Mapping[Cell, Sequence[Store]]
) -> list[pl.DataFrame]:
    placer_of = cache(lambda row: Placer(sentences[row].text))
    return [
        pl.concat(predictions_of(store, cell, placer_of) for store in holders[cell])
        .filter(pl.col("sentence").is_in(pl.Series(list(rows), dtype=pl.Int32).implode()))
        .unique("sentence", keep="first", maintain_order=True)
        for cell, rows in scope.items()
    ]
