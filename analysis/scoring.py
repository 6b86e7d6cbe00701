"""Scores one system's mentions against gold, without a run folder. `client score` uses this."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from .bootstrap import Interval, estimate
from .counts import INTENT_METRICS, METRICS, Tally, percent
from .matching import Match, Matched, check_match, label_numbers, label_scores, to_tally, with_keys
from .results import MENTION
from .tables.table import Table
from .wording import plural

MentionTuple = tuple[str, str, int | None, int | None]
"""Label, value, start and end. The offsets are None for a value that has no place in the text."""
IntentPair = tuple[str | None, str | None]
"""A sentence's gold intent and its predicted intent."""

_MATCHED_BY = {
    "pairs": "(label, value) pairs, ignoring case",
    "offsets": "labels and exact offsets",
    "partial": "labels and overlapping offsets",
}


@dataclass(frozen=True, eq=False)
class Score:
    """Scores run from 0 to 100, with 95% bootstrap intervals."""

    match: Match
    sentences: int
    gold: int
    predicted: int
    correct: int
    precision: float
    recall: float
    micro_f1: float
    macro_f1: float
    sentence_f1: float
    micro_ci: Interval
    macro_ci: Interval
    sentence_ci: Interval
    labels: pl.DataFrame
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        intervals = {f"{metric}_ci": list(vars(self)[f"{metric}_ci"]) for metric in METRICS}
        return vars(self) | intervals | {"labels": self.labels.to_dicts()}

    @property
    def tables(self) -> dict[str, Table]:
        rows = [(metric, vars(self)[f"{metric}_f1"], *vars(self)[f"{metric}_ci"]) for metric in METRICS]
        overall = pl.DataFrame(rows, ["average", "F1", "95% low", "95% high"], orient="row")
        note = (
            f"Precision {self.precision:.2f}, recall {self.recall:.2f}. Matched by {_MATCHED_BY[self.match]}."
        )
        return {
            "scores": Table(f"Scores on {plural(self.sentences, 'sentence')}", overall, note),
            "labels": Table("Scores by label", self.labels.rename({"f1": "F1"})),
        }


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
        title = f"Intents of {plural(self.intent_sentences, 'sentence')}"
        note = "A frame is right when the intent and every span are right."
        tables = super().tables
        return {"scores": tables["scores"], "intents": Table(title, frame, note)} | tables


def score_mentions(
    gold: Sequence[Iterable[MentionTuple]],
    predicted: Sequence[Iterable[MentionTuple]],
    *,
    match: Match = "pairs",
    seed: int = 0,
    documents: Sequence[Hashable] | None = None,
    intents: Sequence[IntentPair] | None = None,
) -> Score:
    """Both arguments hold each sentence's mentions, as (label, value, start, end).

    "pairs" matches sets of (label, value), ignoring letter case. "offsets" matches label, start and
    end exactly, as conlleval does. "partial" matches spans of one label that overlap, each at most once.
    `documents` names each sentence's document, or holds None for it. The bootstrap draws whole documents.
    With `intents`, which holds each sentence's gold and predicted intent, the result is an `IntentScore`.
    """
    check_match(match)
    if len(gold) != len(predicted):
        raise ValueError(f"there are {len(gold)} gold sentences but {len(predicted)} predicted ones")
    if documents is not None and len(documents) != len(gold):
        raise ValueError(f"there are {len(gold)} gold sentences but {len(documents)} document names")
    if not gold:
        raise ValueError("there are no sentences to score")
    matched = Matched.of(_flat(predicted, match), _flat(gold, match), match)
    counts, gold_labels = matched.counts(), label_numbers(matched.gold)
    numbers = {name: number for number, name in enumerate(documents or ()) if name is not None}
    numbered = pl.Series([numbers.get(name) for name in documents or ()], dtype=pl.Int32)
    tally = to_tally(counts, np.arange(len(gold)), gold_labels, numbered)
    (scores,) = estimate([tally], METRICS, seed)
    correct, in_predicted, in_gold = tally.counts.sum(axis=0).tolist()
    spellings = pl.concat([gold_labels, label_numbers(matched.predicted)]).unique("label_key", keep="first")
    score = Score(
        match=match,
        sentences=len(gold),
        gold=in_gold,
        predicted=in_predicted,
        correct=correct,
        precision=float(percent(correct, in_predicted)),
        recall=float(percent(correct, in_gold)),
        micro_f1=scores["micro"].value,
        macro_f1=scores["macro"].value,
        sentence_f1=scores["sentence"].value,
        micro_ci=scores["micro"].interval(),
        macro_ci=scores["macro"].interval(),
        sentence_ci=scores["sentence"].interval(),
        labels=label_scores(counts, spellings),
    )
    return score if intents is None else _with_intents(score, tally, intents, seed)


def _with_intents(score: Score, tally: Tally, intents: Sequence[IntentPair], seed: int) -> IntentScore:
    """A missing predicted intent counts as wrong."""
    flags = np.array([(bool(gold) and gold == found, bool(gold)) for gold, found in intents], np.int32)
    [scores] = estimate([replace(tally, intents=flags)], INTENT_METRICS, seed)
    return IntentScore(
        **vars(score),
        intent_sentences=int(flags[:, 1].sum()),
        intent_accuracy=scores["intent"].value,
        frame_accuracy=scores["frame"].value,
        intent_ci=scores["intent"].interval(),
        frame_ci=scores["frame"].interval(),
    )


def _flat(sentences: Sequence[Iterable[MentionTuple]], match: Match) -> pl.DataFrame:
    rows = [(number, *mention, None) for number, mentions in enumerate(sentences) for mention in mentions]
    frame = pl.DataFrame(rows, {"sentence": pl.Int32, **MENTION.to_schema()}, orient="row")
    return with_keys(frame, match, exact_labels=match != "pairs")
