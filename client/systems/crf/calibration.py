"""Passive-aggressive training finds margins, not probabilities. This finds the factor between the two."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from ....grammars.words import word_offsets
from ...core import Sentence
from ..bio import spans_of, tags_of
from ..marginals import span_chances
from .model import Crf

_SCALES = (5, 6, 7, 8.5, 10, 12, 14, 17, 20)
_USUAL_SCALE = 10
# Neighbours may share a document, so sentences are taken, and held out, in runs.
_RUNS, _LONGEST_RUN = 60, 16
# A model of more sentences has wider margins. Set on dev splits.
_GROWTH = 0.15
_NEGLIGIBLE = 0.05


def calibrated_scale(sentences: Sequence[Sentence], fit: Callable[[Sequence[Sentence], float], Crf]) -> float:
    """The scale at which a CRF of some of the sentences is best calibrated on others."""
    least = _least_scale(len(sentences))
    edges = [len(sentences) * run // _RUNS for run in range(_RUNS + 1)]
    runs = [sentences[start:end][:_LONGEST_RUN] for start, end in pairwise(edges)]
    held_out = [sentence for run in runs[::4] for sentence in run if sentence.text.strip()]
    kept = [sentence for number, run in enumerate(runs) if number % 4 for sentence in run]
    if len(sentences) < _RUNS or not held_out:
        return least
    model = fit(kept, _USUAL_SCALE)
    offsets = [word_offsets(sentence.text) for sentence in held_out]
    scores = model.scores([sentence.text for sentence in held_out], offsets)
    lengths = list(map(len, offsets))
    truth = [
        set(spans_of(tags_of(sentence, words, model.labels), model.labels))
        for sentence, words in zip(held_out, offsets, strict=True)
    ]

    def brier_score(scale: float) -> float:
        ratio = scale / _USUAL_SCALE
        found = span_chances(scores * ratio, lengths, model.transitions * ratio, model.labels, _NEGLIGIBLE)
        return sum(
            (chances.get(span, 0) - (span in spans)) ** 2
            for chances, spans in zip(found, truth, strict=True)
            for span in chances.keys() | spans
            if span.label
        )

    return max(least, float(min(_SCALES, key=brier_score) * (len(kept) / len(sentences)) ** _GROWTH))


def _least_scale(sentences: int) -> float:
    """A few held-out sentences may favour a scale at which nothing is ever predicted. Set on dev splits."""
    return float(60 * max(10, sentences) ** -0.27)
