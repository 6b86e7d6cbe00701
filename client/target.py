"""The sentences that are scored, and the pool that their examples come from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from .errors import InputError
from .retrieval import Pool
from .sampling import seeded_order
from .sentence import Corpus, Sentence

WHOLE = "train+dev"
"""The split of a corpus too small to hold any sentences back: each draws its examples from the others."""


@dataclass(frozen=True, eq=False)
class Target:
    corpus: Corpus
    split: str
    seed: int
    limit: int | None = None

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


def sentences_of(corpus: Corpus, split: str) -> list[Sentence]:
    return [sentence for part in split.split("+") for sentence in corpus.splits.get(part, ())]


def pool_split(split: str) -> str:
    return WHOLE if split == WHOLE else "train"
