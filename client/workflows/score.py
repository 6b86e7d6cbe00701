"""Scoring any system's predictions against gold."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal, cast

from ...analysis import Score, score_mentions
from ...grammars.mention import single_spaced
from ..core import Sentence
from ..corpora.aligning import letters, predictions_on
from ..corpora.entry import Entry
from ..corpora.files import excerpt
from ..corpora.frames import Frame, Table, as_source
from ..corpora.load import read_predictions, read_split
from ..corpora.options import ReadOptions
from ..corpora.reading import DEFAULTS
from ..errors import InputError

Labelled = str | Path | Frame | Sequence[Sentence]


def score(
    gold: Labelled,
    pred: Labelled,
    *,
    match: Literal["pairs", "offsets"] = "pairs",
    split: str | None = None,
    reading: ReadOptions = DEFAULTS,
    pred_reading: ReadOptions | None = None,
    seed: int = 0,
) -> Score:
    """Each side is a named corpus, a path, a frame or sentences, with the same texts in the same order.

    Of a side with splits, `split` is scored: test by default. Texts may differ in white space and case.
    """
    truths, gold_notes = _entries(gold, "gold", partial(read_split, split=split, reading=reading))
    guesses, pred_notes = _entries(
        pred, "predictions", partial(read_predictions, split=split, reading=pred_reading or reading)
    )
    _check_lined_up(truths, guesses)
    pairs = list(zip(truths, guesses, strict=True))
    notes = list(dict.fromkeys(gold_notes + pred_notes))
    if moved := sum(truth.sentence.text != guess.sentence.text for truth, guess in pairs):
        notes.append(
            f"{moved:,} texts differ in white space or case: their spans were moved onto the gold text."
        )
    if unplaced := sum(len(guess.unplaced) for guess in guesses):
        notes.append(
            f"{unplaced:,} predicted values that are not in their sentence count as false positives."
        )
    result = score_mentions(
        [_mentions(truth.sentence) for truth in truths],
        [[each[:4] for each in predictions_on(truth.sentence.text, guess)] for truth, guess in pairs],
        match=match,
        seed=seed,
    )
    if result.gold and result.predicted and not _labels(truths) & _labels(guesses):
        notes.append("The predictions and the gold data have no label in common.")
    return replace(result, notes=tuple(notes))


def _entries(
    side: Labelled, name: str, read: Callable[[str | Path | Table], tuple[list[Entry], list[str]]]
) -> tuple[list[Entry], list[str]]:
    if isinstance(side, str):
        return read(side)
    if not isinstance(side, Sequence):
        return read(as_source(side, name))
    if not side:
        raise InputError(f"there are no sentences in the {name}")
    return [Entry(sentence, name, 0) for sentence in cast(Sequence[Sentence], side)], []


def _check_lined_up(truths: list[Entry], guesses: list[Entry]) -> None:
    counts = f"There are {len(truths):,} gold sentences and {len(guesses):,} predicted ones"
    for number, (truth, guess) in enumerate(zip(truths, guesses, strict=False), 1):
        wanted, found = truth.sentence.text, guess.sentence.text
        if wanted != found and letters(wanted) != letters(found):
            at = next((at for at, (a, b) in enumerate(zip(wanted, found, strict=False)) if a != b), 0)
            start = max(0, at - 30)
            raise InputError(
                f"{_place(guess)}: sentence {number:,} has {excerpt(found[start:])} "
                f"where {_place(truth)} has {excerpt(wanted[start:])}. "
                f"{counts}; they must be the same texts in the same order"
            )
    if len(truths) != len(guesses):
        extra = max(truths, guesses, key=len)[min(len(truths), len(guesses))]
        raise InputError(f"{_place(extra)}: nothing pairs with {excerpt(extra.sentence.text)}. {counts}")


def _place(entry: Entry) -> str:
    return f"{entry.file}, line {entry.line}" if entry.line else entry.file


def _mentions(sentence: Sentence) -> list[tuple[str, str, int | None, int | None]]:
    return [
        (span.label, single_spaced(sentence.value(span)), span.start, span.end) for span in sentence.spans
    ]


def _labels(entries: list[Entry]) -> set[str]:
    return {span.label.casefold() for entry in entries for span in entry.sentence.spans}
