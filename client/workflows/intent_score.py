"""The intent accuracy and frame accuracy of `client score --intents`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from ...analysis import Score, Table
from ...analysis.bootstrap import Interval, estimate
from ...analysis.counts import INTENT_METRICS
from ...analysis.matching import Match, Matched, label_numbers, to_tally, with_keys
from ...analysis.results import MENTION
from ...analysis.scoring import MentionTuple
from ..data.records import Entry
from ..data.spans import letters
from ..errors import InputError
from ..progress import counted

IntentPair = tuple[str | None, str | None]
"""A sentence's gold intent and its predicted intent."""


@dataclass(frozen=True, eq=False, kw_only=True)
class IntentScore(Score):
    """A `Score` that also has the accuracy of intents, from `score(..., intents=True)`."""

    intent_sentences: int
    """The number of sentences that have a gold intent. Only these count for the two accuracies."""
    intent_accuracy: float
    frame_accuracy: float
    """The percentage of sentences whose intent and spans are all right."""
    intent_ci: Interval
    frame_ci: Interval

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"intent_ci": list(self.intent_ci), "frame_ci": list(self.frame_ci)}

    @property
    def tables(self) -> dict[str, Table]:
        rows = [
            ("intent", self.intent_accuracy, *self.intent_ci),
            ("frame", self.frame_accuracy, *self.frame_ci),
        ]
        frame = pl.DataFrame(rows, ["metric", "accuracy", "95% low", "95% high"], orient="row")
        title = f"Intents of {counted(self.intent_sentences, 'sentences')}"
        note = "A frame is right when the intent and every span are right."
        tables = super().tables
        return {"scores": tables["scores"], "intents": Table(title, frame, note)} | tables


def paired_intents(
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


def with_intents(
    score: Score,
    intents: Sequence[IntentPair],
    gold: Sequence[Iterable[MentionTuple]],
    predicted: Sequence[Iterable[MentionTuple]],
    *,
    seed: int,
    documents: Sequence[Hashable] | None,
) -> IntentScore:
    """Adds the accuracies to the score of these mentions. A missing predicted intent counts as wrong."""
    matched = Matched.of(_frame(predicted, score.match), _frame(gold, score.match), score.match)
    numbers = {name: number for number, name in enumerate(documents or ()) if name is not None}
    numbered = pl.Series([numbers.get(name) for name in documents or ()], dtype=pl.Int32)
    tally = to_tally(matched.counts(), np.arange(len(gold)), label_numbers(matched.gold), numbered)
    flags = np.array(
        [(bool(wanted) and wanted == found, bool(wanted)) for wanted, found in intents], np.int32
    )
    [scores] = estimate([replace(tally, intents=flags)], INTENT_METRICS, seed)
    return IntentScore(
        **vars(score),
        intent_sentences=int(flags[:, 1].sum()),
        intent_accuracy=scores["intent"].value,
        frame_accuracy=scores["frame"].value,
        intent_ci=scores["intent"].interval(),
        frame_ci=scores["frame"].interval(),
    )


def _texts(entries: Sequence[Entry]) -> list[str]:
    return [letters(each.sentence.text) for each in entries]


def _frame(sentences: Sequence[Iterable[MentionTuple]], match: Match) -> pl.DataFrame:
    rows = [(number, *mention, None) for number, mentions in enumerate(sentences) for mention in mentions]
    frame = pl.DataFrame(rows, {"sentence": pl.Int32, **MENTION.to_schema()}, orient="row")
    return with_keys(frame, match, exact_labels=match != "pairs")
