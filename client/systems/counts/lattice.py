"""A sentence's lattice under the counts, by the forward-backward algorithm."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ....grammars.guided import CandidateSpan
from ....grammars.words import folded_words, word_offsets
from ...core import Sentence
from ..lattice import Lattice
from .model import EDGE, Counts, Label, Symbol, shapes_of

Logs = NDArray[np.float64]

# These were set on dev splits.
# Counts are surer of themselves than they should be, so their log chances are scaled down.
TRUST = 0.7
# The weight of a label that none of the examples shows.
UNSHOWN_LABEL = 0.02


def lattice_of(text: str, examples: Sequence[Sentence], counts: Counts, least: float) -> Lattice:
    words, offsets = folded_words(text), word_offsets(text)
    shown = {span.label for example in examples for span in example.spans}
    longest = counts.longest_value
    known = {
        label
        for start in range(len(words))
        for end in range(start + 1, min(len(words), start + longest) + 1)
        for label in counts.labels_of.get(tuple(words[start:end]), ())
    }
    if not words or not shown | known:
        outside = [CandidateSpan(at, at + 1, None) for at in range(len(words))]
        return Lattice(text, dict.fromkeys(outside, 1), outside)
    states: list[str | None] = [*sorted(shown | known), None]
    spans = _span_logs(words, shapes_of(text, offsets), states, counts)
    spans += np.log([UNSHOWN_LABEL if label and label not in shown else 1 for label in states])
    steps = _step_logs(words, states, counts)
    spans, steps = spans * TRUST, steps * TRUST
    # Rounded, so that a last digit which differs between machines does not change a grammar.
    chances = _chances(spans, steps).round(6)
    best = _likeliest_path(spans, steps)
    found = {
        (at, size, state): CandidateSpan(at, at + size + 1, states[state])
        for at, size, state in [*np.argwhere(chances >= least).tolist(), *best]
    }
    return Lattice(text, {span: float(chances[at]) for at, span in found.items()}, [found[at] for at in best])


def _span_logs(words: list[str], shapes: list[str], states: list[str | None], counts: Counts) -> Logs:
    """[start, size - 1, state]: the log chance of those words, given the state."""
    longest = counts.longest_value
    chances = np.zeros((len(words), longest, len(states)))
    chances[:, 0, -1] = [counts.shape(None, shape) for shape in shapes]
    for state, label in enumerate(filter(None, states)):
        fits = [counts.shape(label, shape) for shape in shapes]
        follows = [counts.value_word(label, *pair) for pair in zip([EDGE, *words], words, strict=False)]
        ends = [counts.value_word(label, word, EDGE) for word in words]
        for start, word in enumerate(words):
            chain, fit = counts.value_word(label, EDGE, word), 1.0
            for size, last in enumerate(range(start, min(len(words), start + longest))):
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
