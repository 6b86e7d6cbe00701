"""From one or more stores to the frames that analysis takes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import attrgetter
from typing import Any

import orjson
import polars as pl

from ...analysis import Results
from ...analysis.results import CELLS, PREDICTIONS, SENTENCES
from ...grammars import reply_format
from ...grammars.placing import Placer
from ...grammars.words import folded, single_spaced
from ..config.recipe import Recipe
from ..core import Sentence
from ..data.copies import copy_key_of
from ..data.splits import are_long_documents
from ..llm.usage import BATCH_DISCOUNT, Prices
from ..retrieval.pool import Pool
from ..retrieval.split import EvaluationSplit, pool_split, sentences_of
from ..systems import guide_of, is_trained, system_class
from .cells import Cell, CellLog, ModelRecord, documents_digest
from .naming import cell_names, model_names, settings_in_words, signature, unique
from .notes import notes_on
from .predictions import BATCH_TOKENS, predictions_of, with_mentions
from .store import Store

Scope = Mapping[Cell, set[int]]
"""The sentences that each cell was asked for."""


def results_of(stores: Sequence[Store], scope: Scope, notes: Sequence[str] = ()) -> Results:
    """Builds the frames for the cells in `scope`. If several stores answer a sentence, the first wins."""
    logs = [store.cells() for store in stores]
    ids = cell_ids(logs)
    scope = {replace(cell, stored_id=ids[cell]): rows for cell, rows in scope.items()}
    stores_of = {
        cell: [store for store, log in zip(stores, logs, strict=True) if cell in log] for cell in scope
    }
    corpora = {cell.corpus: stores_of[cell][0].corpus(cell.corpus) for cell in scope}
    corpus_names = unique({checksum: corpus.name for checksum, corpus in corpora.items()})
    split_at = cache(lambda checksum, split, folds: EvaluationSplit(corpora[checksum], split, folds=folds))
    splits = {cell: split_at(cell.corpus, cell.split, cell.folds) for cell in scope}

    sentences = [pl.DataFrame(schema=SENTENCES)]
    predictions: dict[Cell, pl.DataFrame] = {}
    for checksum, split in dict.fromkeys((cell.corpus, cell.split) for cell in scope):
        here = {cell: rows for cell, rows in scope.items() if (cell.corpus, cell.split) == (checksum, split)}
        rows = sorted(set().union(*here.values()))
        sentences.append(_sentences(splits[next(iter(here))], corpus_names[checksum], rows))
        predictions.update(_predictions(here, rows, splits, stores_of))

    used = {cell.model for cell in scope}
    models = {id: record for store in stores for id, record in store.models().items() if id in used}
    model_name, names, settings = model_names(models), cell_names(scope), settings_in_words(scope)
    first_logs = {cell: log for of_store in reversed(logs) for cell, log in of_store.items()}
    cells = [
        {
            **_cell_row(
                cell, splits[cell], first_logs[cell], models.get(cell.model or ""), predictions[cell]
            ),
            "model": cell.model and model_name[cell.model],
            "base_model": cell.model and model_name.get(_base_of(models[cell.model], models) or ""),
            "data": corpus_names[cell.corpus],
            "name": names[cell.id],
            "planned": len(rows),
            "settings": orjson.dumps(settings[cell.id]).decode(),
            "prices": _prices_paid(models[cell.model], predictions[cell]) if cell.model else None,
        }
        for cell, rows in scope.items()
    ]
    frames = [
        pl.DataFrame(schema=PREDICTIONS),
        *(f.select(PREDICTIONS.names()) for f in predictions.values()),
    ]
    results = Results(pl.DataFrame(cells, CELLS), pl.concat(sentences), pl.concat(frames))

    all_notes = [
        *notes,
        *(
            note if note.startswith(corpus.name) else f"{corpus_names[checksum]}: {note}"
            for checksum, corpus in corpora.items()
            for note in corpus.notes
        ),
        *(f"{model_name[cell.model]}: {each}." for cell in scope if cell.model for each in cell.adaptations),
        *(note for cell in scope for note in cell.notes),
        *notes_on(results),
    ]
    tasks = {corpus_names[checksum]: corpus.task for checksum, corpus in corpora.items()}
    return replace(results, notes=tuple(dict.fromkeys(all_notes)), tasks=tasks)


def cell_ids(cells_by_store: Iterable[Iterable[Cell]]) -> dict[Cell, str]:
    """Each cell's id in the first store that has it, unless another cell has taken that."""
    ids: dict[Cell, str] = {}
    for cells in cells_by_store:
        taken = set(ids.values())
        for cell in cells:
            ids.setdefault(cell, cell.digest if cell.id in taken else cell.id)
    return ids


def everything_in(stores: Sequence[Store]) -> tuple[Scope, list[str]]:
    """Every stored cell with its rows, and notes on what is left out.

    Rows that only an interrupted command asked for are left out once a later command has finished.
    """
    scope: dict[Cell, set[int]] = {}
    notes = []
    for store in stores:
        cells = store.cells()
        for cell in cells:
            if (current := _with_current_documents(store, cell)) != cell:
                changed = (
                    f"{store.folder}: the documents of {cell.split} have changed, and so have its folds."
                )
                if current in cells:
                    notes.append(f"{changed} Cells that were run again are shown with the new folds only.")
                    continue
                notes.append(f"{changed} The cell {cell.id} has the old folds. Repeat its command.")
            if not (plans := store.plans(cell)):
                continue
            asked = set[int]().union(*plans)
            if len(plans) > 1 and plans[-1] <= (answered := {row for row, _ in store.answers(cell)}):
                done = set[int]().union(*(plan for plan in plans if plan <= answered))
                if done != asked and not cell.baseline:
                    notes.append(
                        f"{store.folder}: a command that asked for {len(asked):,} {cell.split} sentences was "
                        f"stopped, and can resume. Only the {len(done):,} of finished commands are scored."
                    )
                asked = done
            scope.setdefault(cell, set()).update(asked)
        notes += (f"{store.folder}: the cell {id} is skipped. {why}" for id, why in store.unreadable.items())
    return scope, notes


def _base_of(adapter: ModelRecord, models: Mapping[str, ModelRecord]) -> str | None:
    """The id of the model whose weights the adapter was trained on, if possible in the same dtype."""
    weights, dtype = adapter.identity.get("adapter_of"), adapter.identity.get("dtype")
    found = [id for id, each in models.items() if weights and each.identity.get("weight_version") == weights]
    return max(found, key=lambda id: models[id].identity.get("dtype") == dtype, default=None)


def _with_current_documents(store: Store, cell: Cell) -> Cell:
    if not cell.folds:
        return cell
    return replace(cell, documents=documents_digest(store.corpus(cell.corpus), cell.split))


def _cell_row(
    cell: Cell, split: EvaluationSplit, log: CellLog, model: ModelRecord | None, predictions: pl.DataFrame
) -> dict[str, Any]:
    recipe, kind, format = cell.recipe, system_class(cell.recipe.system), reply_format(cell.reply_format)
    is_guide = cell.baseline and cell.system == Recipe.guide
    sample = predictions["sentence"].to_list() if len(predictions) < len(split.sentences) else None
    return {
        "id": cell.id,
        "split": cell.split,
        "recipe": recipe.id,
        "format": model and recipe.format,
        "decoding": recipe.decoding if model else "guided" if is_guide else None,
        "retrieval": recipe.retrieval if kind.uses_examples else None,
        "examples": recipe.examples.id,
        "labels": list(cell.labels),
        "signature": signature(cell, model, log, sample),
        "system": cell.system,
        "baseline": cell.baseline,
        "train_size": recipe.train_size,
        "repeat": recipe.repeat,
        "train_sentences": None
        if cell.system == "function"
        else cell.sample or len(split.pool.limited(recipe).sentences),
        "nests": (not format or format.nests) and not guide_of(recipe) if model else kind.nests,
        "sentences_per_second": log.timed_sentences / log.seconds if log.seconds else None,
        "training_seconds": log.training_seconds,
        "intents": recipe.intents,
    }


def _prices_paid(model: ModelRecord, predictions: pl.DataFrame) -> list[float] | None:
    """The mean price of each kind of token in these predictions, where those in a batch cost less."""
    if not (prices := model.access.get("prices")):
        return None

    def by_kind(*columns: str) -> list[int]:
        prompt, cached, completion = predictions.select(pl.col(columns).cast(pl.Int64).sum()).row(0)
        return [prompt - cached, cached, completion]

    totals = by_kind("prompt_tokens", "cached_tokens", "completion_tokens")
    return [
        price * (1 - BATCH_DISCOUNT * batched / (total or 1))
        for price, batched, total in zip(
            Prices(**prices).by_kind, by_kind(*BATCH_TOKENS), totals, strict=True
        )
    ]


def _sentences(evaluated: EvaluationSplit, data: str, rows: Sequence[int]) -> pl.DataFrame:
    sentences, split = evaluated.sentences, evaluated.name
    key = copy_key_of(evaluated.corpus)
    pool = Counter(key(sentence.text) for sentence in sentences_of(evaluated.corpus, pool_split(split)))
    # A sentence of the pool's own split always finds itself there.
    itself = int(split == pool_split(split))
    documents = range(len(sentences)) if are_long_documents(sentences) else evaluated.documents
    frame = pl.DataFrame(
        [
            (data, split, row, text, pool[key(text)] > itself, documents[row], *source)
            for row in rows
            for text, *source in [attrgetter("text", "id", "file", "line", "intent")(sentences[row])]
        ],
        {name: kind for name, kind in SENTENCES.items() if name != "gold"},
        orient="row",
    )
    gold = (
        (row, span.label, single_spaced(sentences[row].value(span)), span.start, span.end, None)
        for row in rows
        for span in sentences[row].spans
    )
    return with_mentions(frame, "gold", gold).select(SENTENCES.names())


def _predictions(
    scope: Scope,
    rows: Sequence[int],
    splits: Mapping[Cell, EvaluationSplit],
    stores_of: Mapping[Cell, Sequence[Store]],
) -> Iterator[tuple[Cell, pl.DataFrame]]:
    """The predictions frame of each cell of one split. `rows` is the union of those cells' rows."""
    placer, seen_values = cache(Placer), cache(partial(_seen_values, rows=rows))
    for cell, planned in scope.items():
        seen = seen_values(splits[cell], training=cell.recipe.training, trained=is_trained(cell.recipe))
        frame = (
            pl.concat(predictions_of(store, cell, splits[cell], placer) for store in stores_of[cell])
            .filter(pl.col("sentence").is_in(pl.Series(list(planned), dtype=pl.Int32).implode()))
            .unique("sentence", keep="first", maintain_order=True)
            .drop("seen")
            .join(seen, on="sentence", how="left", maintain_order="left")
        )
        yield cell, frame.with_columns(pl.col("seen").fill_null([]), cell=pl.lit(cell.id))


def _seen_values(
    split: EvaluationSplit, rows: Iterable[int], training: Recipe, trained: bool
) -> pl.DataFrame:
    """For each gold span of each sentence, whether the other training sentences label its value."""

    @cache
    def values_in(pool: Pool) -> Counter[str]:
        return Counter(value for sentence in pool.sentences for value in _values(sentence))

    def seen(row: int) -> list[bool]:
        sentence, pool = split.sentences[row], split.pool_of(row, trained).limited(training)
        in_copies = Counter(value for each in pool.matching(sentence.text) for value in _values(each))
        return [values_in(pool)[value] > in_copies[value] for value in _values(sentence)]

    flat = [(row, each) for row in rows for each in seen(row)]
    frame = pl.DataFrame(flat, {"sentence": pl.Int32, "seen": pl.Boolean}, orient="row")
    return frame.group_by("sentence").agg("seen")


def _values(sentence: Sentence) -> list[str]:
    return [folded(sentence.value(span)) for span in sentence.spans]
