"""Picks a token from logits."""

import numpy as np
from numpy.typing import NDArray

from .constraint import Constraint
from .request import Sampling

GREEDY_BELOW = 1e-5


class Sampler:
    def __init__(self, sampling: Sampling, constraint: Constraint | None) -> None:
        self._sampling = sampling
        self._constraint = constraint
        self._random = np.random.default_rng(None if sampling.seed is None else sampling.seed % 2**64)

    def penalized(self, logits: NDArray[np.float32], history: list[int]) -> NDArray[np.float32]:
        if (penalty := self._sampling.repetition_penalty) != 1:
            logits, seen = logits.copy(), logits[history]
            logits[history] = np.where(seen < 0, seen * penalty, seen / penalty)
        return logits

    def pick(self, logits: NDArray[np.float32]) -> int:
        if self._sampling.temperature >= GREEDY_BELOW:
            return self._draw(self._constraint.mask(logits) if self._constraint else logits)
        best = int(logits.argmax())
        # Checking one token is far cheaper than a mask over the vocabulary.
        if self._constraint is None or self._constraint.allowed_start([best]):
            return best
        return int(self._constraint.mask(logits).argmax())

    def _draw(self, logits: NDArray[np.float32]) -> int:
        sampling = self._sampling
        tokens = np.flatnonzero(logits > -np.inf)
        if sampling.top_k or sampling.top_p < 1:
            tokens = tokens[np.argsort(-logits[tokens])[: sampling.top_k]]
        mass = np.exp((logits[tokens] - logits.max()) / sampling.temperature).cumsum(dtype=np.float64)
        nucleus = mass[mass.searchsorted(sampling.top_p * mass[-1])]
        return int(tokens[mass.searchsorted(self._random.random() * nucleus)])
