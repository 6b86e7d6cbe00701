"""A trained CRF, and its file format: compressed JSON, which is validated on loading and runs no code."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from ....grammars.boundaries import KNOWN
from ...errors import InputError
from ...rules import NO_RULES, Rules
from ..bio import BioModel, Offsets, Scores
from .features import Gazetteer, features_of

VERSION = 2
"""Version 1 has no `boundaries`."""
UNIT = 1000
"""Weights are kept as whole thousandths."""
_MAX_JSON_BYTES = 1 << 29


@dataclass(frozen=True)
class Weights:
    labels: list[str]
    gazetteer: Gazetteer
    transitions: list[list[int]]
    features: list[str]
    sizes: list[int]
    """How many of `tags` and `weights` belong to each feature in turn."""
    tags: list[int]
    weights: list[int]
    boundaries: list[str] = field(default_factory=list)


class Crf(BioModel):
    def __init__(self, weights: Weights, rules: Rules = NO_RULES) -> None:
        """`rules` are those that it was trained with. Raises ValueError for inconsistent weights."""
        super().__init__(weights.labels, np.array(weights.transitions, float) / UNIT)
        self._stored, self._rules = weights, rules
        self.boundaries = frozenset(weights.boundaries)
        self._rows = {feature: row for row, feature in enumerate(weights.features)}
        # The last row is for features that training never saw.
        self._sizes = np.array([*weights.sizes, 0], np.int32)
        self._starts = self._sizes.cumsum() - self._sizes
        self._tags = np.array(weights.tags, np.int32)
        self._weights = np.array(weights.weights, np.int32)
        self._width = 2 * len(self.labels) + 1
        if not (
            self.transitions.shape == (self._width, self._width)
            and all(isinstance(label, str) for label in self.labels)
            and self.boundaries <= KNOWN
            and isinstance(weights.gazetteer, dict)
            and all(isinstance(labels, list) for labels in weights.gazetteer.values())
            and self._sizes.ndim == self._tags.ndim == self._weights.ndim == 1
            and np.isfinite(self.transitions).all()
            and len(weights.features) == len(weights.sizes)
            and self._sizes.min() >= 0
            and self._sizes.sum() == len(self._tags) == len(self._weights)
            and ((self._tags >= 0) & (self._tags < self._width)).all()
        ):
            raise ValueError("its tables are inconsistent")

    def scores(self, texts: Sequence[str], offsets: Sequence[Offsets]) -> Scores:
        features = partial(
            features_of, gazetteer=self._stored.gazetteer, boundaries=self.boundaries, rules=self._rules
        )
        words = list(chain.from_iterable(map(features, texts, offsets)))
        rows = np.fromiter(map(self._rows.get, chain.from_iterable(words), repeat(-1)), np.intp)
        used, rows = np.unique(rows, return_inverse=True)
        table = self._table(used)
        counts = np.fromiter(map(len, words), np.intp)
        # Words are sorted by their number of features, so those that have an nth feature are a slice.
        order = np.argsort(-counts)
        starts = (counts.cumsum() - counts)[order]
        sums = np.zeros((len(words), self._width), np.int32)
        for nth in range(counts.max()):
            have = np.count_nonzero(counts > nth)
            sums[:have] += table[rows[starts[:have] + nth]]
        return sums[order.argsort()] / UNIT

    def _table(self, rows: NDArray[np.intp]) -> NDArray[np.int32]:
        """[feature, tag], for some features. For all of them it could take gigabytes."""
        sizes = self._sizes[rows]
        entries = np.arange(sizes.sum()) + (self._starts[rows] - sizes.cumsum() + sizes).repeat(sizes)
        table = np.zeros((len(rows), self._width), np.int32)
        table[np.arange(len(rows)).repeat(sizes), self._tags[entries]] = self._weights[entries]
        return table

    def to_bytes(self) -> bytes:
        content = {"version": VERSION, **vars(self._stored)}
        return zlib.compress(json.dumps(content, separators=(",", ":")).encode(), 3)

    @classmethod
    def from_bytes(cls, packed: bytes, source: str = "The CRF", rules: Rules = NO_RULES) -> "Crf":
        try:
            unpacker = zlib.decompressobj()
            unpacked = unpacker.decompress(packed, _MAX_JSON_BYTES)
            if not unpacker.eof:
                raise ValueError(f"it is truncated, or larger than the limit of {_MAX_JSON_BYTES >> 20} MB")
            content = dict(json.loads(unpacked))
            if content.pop("version", None) not in (1, VERSION):
                raise InputError(f"{source} was written by another version of slotbench. Export it again.")
            return cls(Weights(**content), rules)
        except (zlib.error, ArithmeticError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"{source} is damaged: {str(error).splitlines()[0]}.") from None
