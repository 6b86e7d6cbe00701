"""The probability of each span under scores of BIO tags, by the forward-backward algorithm."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ...grammars.guided import CandidateSpan

Scores = NDArray[np.float64]
Chances = dict[CandidateSpan, float]

# Logs are held to this range, so that some path always has a probability above zero.
_LOWEST_LOG = -60


def span_chances(
    scores: Scores, lengths: Sequence[int], transitions: Scores, labels: Sequence[str], least: float
) -> list[Chances]:
    """For each text, the spans and outside words with at least this chance.

    `scores` holds the words of the texts in turn. Texts of one length are decoded together.
    """
    weights = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _LOWEST_LOG))
    tags = np.arange(len(transitions))
    continuation = tags + tags % 2
    allowed = (tags % 2 == 1) | (tags == 0) | (tags == continuation[:, None])
    steps = np.exp(np.maximum(transitions - transitions.max(), _LOWEST_LOG)) * allowed
    sizes = np.array(lengths)
    firsts = sizes.cumsum() - sizes
    names = [None, *labels]
    found: list[Chances] = [{} for _ in lengths]
    for length in set(lengths) - {0}:
        rows = np.flatnonzero(sizes == length)
        alike = weights[firsts[rows] + np.arange(length)[:, None]]
        alike[0] *= allowed[0]
        texts = [found[row] for row in rows]
        for text, start, end, name, probability in _spans(*_posterior(alike, steps), least):
            texts[text][CandidateSpan(start, end, names[name])] = probability
    return found


def _posterior(weights: Scores, steps: Scores) -> tuple[Scores, Scores]:
    """By [word, text, tag]: the tag's probability, and given it, that the next word continues its span."""
    ahead, reach = weights.copy(), np.ones_like(weights)
    for at in reversed(range(len(weights))):
        ahead[at] *= reach[at]
        ahead[at] /= ahead[at].sum(axis=1, keepdims=True)
        if at:
            reach[at - 1] = ahead[at] @ steps.T
    marginals = ahead.copy()
    for at in range(1, len(weights)):
        marginals[at] *= (marginals[at - 1] / reach[at - 1]) @ steps
    inside = np.arange(1, len(steps))
    continuation = inside + inside % 2
    goes_on = np.zeros_like(weights)
    goes_on[:-1, :, 1:] = steps[inside, continuation] * ahead[1:, :, continuation] / reach[:-1, :, 1:]
    return marginals, goes_on


def _spans(marginals: Scores, goes_on: Scores, least: float) -> Iterator[tuple[int, int, int, int, float]]:
    """Text, start, end, label from 1 or else 0, and probability. Each span grows while it is likely."""
    start, text, tag = np.nonzero(marginals >= least)
    begins = (tag == 0) | (tag % 2 == 1)
    start, text, tag = start[begins], text[begins], tag[begins]
    so_far, size = marginals[start, text, tag], 1
    while len(start):
        longer = so_far * goes_on[start + size - 1, text, tag]
        # Rounded, so that a last digit which differs between machines does not change a grammar.
        exactly = (so_far - longer).round(5)
        ends, grows = exactly >= least, longer >= least
        columns = text, start, start + size, (tag + 1) // 2, exactly
        yield from zip(*(column[ends].tolist() for column in columns), strict=True)
        start, text, tag, so_far = start[grows], text[grows], (tag + tag % 2)[grows], longer[grows]
        size += 1
