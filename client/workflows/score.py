"""Scoring any system's predictions against gold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ...analysis import Match, Resample, Score, score_mentions
from ...analysis.results import check_resample
from ...analysis.scoring import IntentPair
from ...grammars.words import single_spaced
from ..core import Corpus, Sentence
from ..data.alignment import aligned
from ..data.frames import InMemory, Table, as_source, is_frame
from ..data.load import read_predictions, read_split
from ..data.objects import are_tag_lists, is_collection, is_sentence, plain, tagged_sentence
from ..data.options import NO_GROUPS, ReadOptions
from ..data.origin import gold_rows, origin_notes
from ..data.reading import DEFAULTS
from ..data.records import Entry
from ..data.spans import letters
from ..data.splits import are_long_documents
from ..data.teachers import seen_by_teachers, was_seen
from ..errors import InputError
from ..progress import counted

Labelled = str | Path | Corpus | InMemory
Read = Callable[[str | Path | Table], tuple[list[Entry], list[str]]]
_SCORE_ALL = "--trust-labels scores those texts too."


def score(
    gold: Labelled,
    pred: Labelled,
    *,
    match: Match = "pairs",
    split: str | None = None,
    reading: ReadOptions = DEFAULTS,
    pred_reading: ReadOptions | None = None,
    seed: int = 0,
    resample: Resample = "documents",
    intents: bool = False,
) -> Score:
    """Scores any system's predictions against gold labels, as `client score` does.

    `gold` and `pred` are each a corpus, a path, a data frame or a list of objects. They must hold the same
    text in the same order, but white space and case may differ. One may hold whole documents where the other
    holds their sentences, and the gold's records are then the units that are scored. If either has splits,
    `split` chooses one, by default test. With `intents`, the result is an `IntentScore`.
    """
    check_resample(resample)
    gold, pred = _listed(gold, split), _listed(pred, split)
    read_gold = partial(read_split, split=split, reading=reading)
    read_pred = partial(read_predictions, split=split, reading=pred_reading or reading)
    if are_tag_lists(gold):
        gold = _with_tokens(gold, pred, "predictions", read_pred)
    if are_tag_lists(pred):
        pred = _with_tokens(pred, gold, "gold", read_gold)
    expected, gold_notes = _entries(gold, "gold", read_gold)
    predicted, pred_notes = _entries(pred, "predictions", read_pred)
    found = aligned(expected, predicted)
    sentences = [entry.sentence for entry in expected]
    rows = gold_rows(sentences, sentences[0].file or "The gold data")
    notes = list(dict.fromkeys([*gold_notes, *origin_notes({"the gold data": sentences}), *pred_notes]))
    unseen = rows if reading.trust_labels else _unseen_rows(rows, sentences, predicted)
    if left_out := len(rows) - len(unseen):
        notes.append(f"Left out {counted(left_out, 'texts')} that the system had learned from. {_SCORE_ALL}")
        rows = unseen
    if len(expected) != len(predicted):
        notes.append(
            f"The spans of {counted(len(predicted), 'predicted records')} were moved "
            f"onto {counted(len(expected), 'gold ones')}."
        )
    elif moved := sum(a.text != b.sentence.text for a, b in zip(sentences, predicted, strict=True)):
        notes.append(
            f"White space or case differs in {counted(moved, 'texts')}, whose spans were moved onto the gold."
        )
    if unplaced := sum(each.start is None for row in rows for each in found[row]):
        notes.append(f"The false positives include {counted(unplaced, 'predicted values')} not in the text.")
    by_document = resample == "documents" and reading.group_column != NO_GROUPS
    scored = [sentences[row] for row in rows]
    mentions = list(map(mentions_of, scored)), [[each[:4] for each in found[row]] for row in rows]
    documents = range(len(scored)) if are_long_documents(scored) else [each.document for each in scored]
    pairs = _paired_intents(expected, predicted, rows) if intents else None
    result = score_mentions(
        *mentions, match=match, seed=seed, documents=documents if by_document else None, intents=pairs
    )
    if not intents and any(each.intent for each in scored) and any(e.sentence.intent for e in predicted):
        notes.append("The gold data and the predictions have intents. --intents scores them too.")
    if result.gold and result.predicted and not _labels(expected) & _labels(predicted):
        notes.append("The predictions and the gold data have no label in common.")
    return replace(result, notes=tuple(notes))


def _paired_intents(
    gold: Sequence[Entry], predicted: Sequence[Entry], rows: Iterable[int]
) -> list[IntentPair]:
    """The intents of these rows. An intent belongs to a whole record, so the records must correspond."""
    if _texts(gold) != _texts(predicted):
        raise InputError(
            "--intents needs one predicted record for each gold record, but the predictions divide the text "
            "differently. Predict from the gold data's own texts, or leave out --intents."
        )
    pairs = [(gold[row].sentence.intent, predicted[row].sentence.intent) for row in rows]
    if not any(intent for intent, _ in pairs):
        raise InputError(
            "The gold data has no intents. Add a field or column named `intent`, or leave out --intents."
        )
    if not any(each.sentence.intent for each in predicted):
        raise InputError(
            "The predictions have no intents. Make them with `client extract --intents`, "
            "or give each record a field named `intent`."
        )
    return pairs


def _texts(entries: Sequence[Entry]) -> list[str]:
    return [letters(each.sentence.text) for each in entries]


def _unseen_rows(rows: list[int], gold: list[Sentence], predicted: list[Entry]) -> list[int]:
    """`extract` learns from every split that it is given, and its output says what it learned from."""
    if not (seen := seen_by_teachers(entry.sentence for entry in predicted)):
        return rows
    if unseen := [row for row in rows if not was_seen(gold[row], seen, None)]:
        return unseen
    raise InputError(
        "The system that made these predictions had learned from every gold text, so its score would be "
        f"too high. Give `extract` the training data alone, or score with `client evaluate`. {_SCORE_ALL}"
    )


def _listed(side: Labelled, split: str | None) -> Labelled:
    if isinstance(side, Corpus):
        if (split := split or "test") not in side.splits:
            raise InputError(f"{side.name} has no {split} split, only {' and '.join(side.splits)}")
        return list(side.splits[split])
    return list(side) if is_collection(side) and not is_frame(side) else side


def _with_tokens(tag_lists: Any, other: Labelled, name: str, read: Read) -> Labelled:
    """Tags alone take the tokens of the other side. Reading skips empty sentences, on both sides."""
    tags = [plain(each) for each in tag_lists if len(each)]
    if are_tag_lists(other):
        return [tagged_sentence(each, None, None) for each in tags]
    entries, _ = _entries(other, name, read)
    if len(entries) != len(tags):
        raise InputError(
            f"There are tags for {counted(len(tags), 'sentences')}, but {len(entries):,} in the {name}"
        )
    objects = other if isinstance(other, list) and len(other) == len(tags) else entries
    return list(map(tagged_sentence, tags, objects, (each.sentence.text for each in entries)))


def _entries(side: Labelled, name: str, read: Read) -> tuple[list[Entry], list[str]]:
    if isinstance(side, str):
        return read(side)
    if not (isinstance(side, list) and all(map(is_sentence, side))):
        return read(as_source(side, name))
    if not side:
        raise InputError(f"there are no sentences in the {name}")
    # An extraction's values without a place count against it, as they do in a file.
    named = (each if each.file else replace(each, file=name) for each in side)
    return [Entry(each, unplaced=getattr(each, "unplaced", ())) for each in named], []


def mentions_of(sentence: Sentence) -> list[tuple[str, str, int | None, int | None]]:
    return [
        (span.label, single_spaced(sentence.value(span)), span.start, span.end) for span in sentence.spans
    ]


def _labels(entries: list[Entry]) -> set[str]:
    return {span.label.casefold() for entry in entries for span in entry.sentence.spans}
