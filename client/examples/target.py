"""The sentences that are scored, and the pool that their examples come from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..config.recipe import Recipe
from ..core import Corpus, Sentence
from ..errors import InputError
from .pool import Pool
from .sampling import seeded_order
from .sharing import shared_order

WHOLE = "train+dev"
"""The split of a corpus too small to hold any sentences back: each draws its examples from the others."""


@dataclass(frozen=True, eq=False)
class Target:
    corpus: Corpus
    split: str
    seed: int
    limit: int | None = None
    _shared: dict[Recipe, list[list[Sentence]]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if not self.sentences:
            raise InputError(
                f"{self.corpus.name} has no {self.split} split. Give --{self.split}, or --split."
            )

    @cached_property
    def sentences(self) -> list[Sentence]:
        return sentences_of(self.corpus, self.split)

    @cached_property
    def pool(self) -> Pool:
        return Pool(sentences_of(self.corpus, pool_split(self.split)))

    @cached_property
    def sample(self) -> Sequence[int]:
        """Rows of the split in a seeded random order, so that any prefix is a fair sample."""
        return seeded_order(len(self.sentences), self.seed)[: self.limit]

    def shared_examples(self, choice: Recipe) -> list[list[Sentence]]:
        """For each row. Ordered over the whole split, so that no prompt depends on the limit."""
        if choice not in self._shared:
            self._shared[choice] = shared_order([self.pool.examples(s.text, choice) for s in self.sentences])
        return self._shared[choice]


def sentences_of(corpus: Corpus, split: str) -> list[Sentence]:
    return [sentence for part in split.split("+") for sentence in corpus.splits.get(part, ())]


def pool_split(split: str) -> str:
    return WHOLE if split == WHOLE else "train"
