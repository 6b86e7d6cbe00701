"""The likely readings of a sentence under the counts, by the forward-backward algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ....grammars.guided import CandidateSpan, on_whole_paths
from ....grammars.words import folded_words, word_offsets
from ...core import Sentence, Span
from .model import EDGE, Counts, Label, Symbol, shapes_of

Logs = NDArray[np.float64]

# These three were set on dev splits. A span with at least this chance is left for the model to decide on.
LEAST_CHANCE = 0.2
# Counts are surer of themselves than they should be, so their log chances are scaled down.
TRUST = 0.7
# The weight of a label that none of the examples shows.
UNSHOWN_LABEL = 0.02


@dataclass(frozen=True)
class Guide:
    candidates: list[CandidateSpan]
    """Every reading that is left open is a path through these."""
    likeliest: Sentence
    settled: int
    """How many spans all the readings share."""

    @property
    def is_open(self) -> bool:
        return len({candidate.start for candidate in self.candidates}) < len(self.candidates)


def guide_for(text: str, examples: Sequence[Sentence], counts: Counts) -> Guide:
    words, offsets = folded_words(text), word_offsets(text)
    shown = {span.label for example in examples for span in example.spans}
    known = {
        label
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + counts.longest_value) + 1)
        for label in counts.labels_of.get(tuple(words[start:end]), ())
    }
    if not words or not shown | known:
        return Guide([CandidateSpan(at, at + 1, None) for at in range(len(words))], Sentence(text), 0)
    states: list[str | None] = [*sorted(shown | known), None]
    spans = _span_logs(words, shapes_of(text, offsets), states, counts)
    spans += np.log([UNSHOWN_LABEL if label and label not in shown else 1 for label in states])
    steps = _step_logs(words, states, counts)
    spans, steps = spans * TRUST, steps * TRUST
    # Rounded, so that a last digit which differs between machines does not change a grammar.
    likely = np.argwhere(_chances(spans, steps).round(6) >= LEAST_CHANCE)
    best = _likeliest_path(spans, steps)
    found = {
        CandidateSpan(start, start + size + 1, states[state])
        for start, size, state in [*likely.tolist(), *best]
    }
    candidates = on_whole_paths(found, len(words))
    chosen = [
        Span(offsets[start][0], offsets[start + size][1], label)
        for start, size, state in best
        if (label := states[state]) is not None
    ]
    settled = sum(
        candidate.label is not None
        and sum(other.start < candidate.end and candidate.start < other.end for other in candidates) == 1
        for candidate in candidates
    )
    return Guide(candidates, Sentence(text, tuple(chosen)), settled)


def _span_logs(words: list[str], shapes: list[str], states: list[str | None], counts: Counts) -> Logs:
    """[start, size - 1, state]: the log chance of those words, given the state."""
    chances = np.zeros((len(words), counts.longest_value, len(states)))
    chances[:, 0, -1] = [counts.shape(None, shape) for shape in shapes]
    for state, label in enumerate(filter(None, states)):
        fits = [counts.shape(label, shape) for shape in shapes]
        follows = [counts.value_word(label, *pair) for pair in zip([EDGE, *words], words, strict=False)]
        ends = [counts.value_word(label, word, EDGE) for word in words]
        for start, word in enumerate(words):
            chain, fit = counts.value_word(label, EDGE, word), 1.0
            for size, last in enumerate(range(start, min(len(words), start + counts.longest_value))):
                chain *= follows[last] if size else 1
                fit *= fits[last]
                value = tuple(words[start : last + 1])
                chances[start, size, state] = fit * counts.value(label, value, chain * ends[last])
    with np.errstate(divide="ignore"):
        return np.log(chances)


def _step_logs(words: list[str], states: list[str | None], counts: Counts) -> Logs:
    """[boundary, state before it, state after it]. The last state, "outside", also starts and ends."""
    labels: list[Symbol] = [Label(label) for label in filter(None, states)]
    steps = np.empty((len(words) + 1, len(states), len(states)))
    steps[:, :-1, :-1] = [[counts.symbol(before, after) for after in labels] for before in labels]
    for at, (before, after) in enumerate(zip([EDGE, *words], [*words, EDGE], strict=True)):
        steps[at, -1] = [counts.symbol(before, symbol) for symbol in (*labels, after)]
        steps[at, :-1, -1] = [counts.symbol(label, after) for label in labels]
    with np.errstate(divide="ignore"):
        return np.log(steps)


def _forward(spans: Logs, steps: Logs, combine: np.ufunc) -> tuple[Logs, Logs]:
    """For each boundary and state: all that leads to a candidate that ends there, and to one that starts."""
    ending, starting = np.full((2, *steps.shape[:2]), -np.inf)
    ending[0, -1] = 0
    for at, step in enumerate(steps):
        starting[at] = combine.reduce(ending[at, :, None] + step, axis=0)
        if len(reached := ending[at + 1 : at + 1 + spans.shape[1]]):
            combine(reached, starting[at] + spans[at, : len(reached)], out=reached)
    return ending, starting


def _chances(spans: Logs, steps: Logs) -> Logs:
    """The chance of each candidate, given the whole sentence."""
    _, starting = _forward(spans, steps, np.logaddexp)
    length, longest, states = spans.shape
    rest = np.full((length + longest + 1, states), -np.inf)
    rest[length] = steps[length, :, -1]
    onward = np.empty_like(spans)
    for at in reversed(range(length)):
        onward[at] = spans[at] + rest[at + 1 : at + 1 + longest]
        rest[at] = np.logaddexp.reduce(steps[at] + np.logaddexp.reduce(onward[at], axis=0), axis=1)
    chances: Logs = np.exp(starting[:-1, None] + onward - starting[-1, -1])
    return chances


def _likeliest_path(spans: Logs, steps: Logs) -> list[tuple[int, int, int]]:
    ending, starting = _forward(spans, steps, np.maximum)
    path, at, state = [], len(spans), -1
    while at:
        state = int((ending[at] + steps[at, :, state]).round(6).argmax())
        sizes = np.arange(min(at, spans.shape[1]))
        size = int((starting[at - 1 - sizes, state] + spans[at - 1 - sizes, sizes, state]).round(6).argmax())
        at -= size + 1
        path.append((at, size, state))
    return path[::-1]
