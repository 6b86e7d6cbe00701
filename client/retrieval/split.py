"""The sentences that are scored, and what a system may learn from before it labels each of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...grammars.words import folded
from ..core import Corpus, Sentence
from ..data.copies import copy_key_of
from ..data.options import NO_GROUPS
from ..data.origin import gold_rows, no_gold_message
from ..data.splits import few_documents, independent_groups
from ..data.windows import training_windows, windows_of
from ..digest import digest, text_id
from ..errors import InputError
from .pool import Pool
from .sampling import seeded_order

WHOLE = "train+dev"
"""The split for a corpus too small to hold out a dev set. It is scored by cross-validation."""
FOLDS = 5


@dataclass(frozen=True, eq=False)
class EvaluationSplit:
    corpus: Corpus
    name: str
    seed: int = 0
    limit: int | None = None
    folds: int | None = None
    """The number of folds for every system. If None, folds are used only to prevent leakage from the pool."""
    left_out: Collection[str] = frozenset()
    """The `text_id` of sentences that a model has already been trained on."""

    def __post_init__(self) -> None:
        if not self.sentences:
            if (train := self.corpus.splits.get("train")) and not any(each.is_gold for each in train):
                raise InputError(no_gold_message(train, self.corpus.name))
            raise InputError(f"{self.corpus.name} has no {self.name} split. Give --{self.name}, or --split.")
        if self.name == pool_split(self.name) and few_documents(self.sentences) == 1:
            raise InputError(
                f"{self.corpus.name} is one document, so there is no other to score it on. Give --test, or "
                f"--group-column {NO_GROUPS} if its sentences are independent."
            )

    @cached_property
    def sentences(self) -> list[Sentence]:
        return sentences_of(self.corpus, self.name)

    @cached_property
    def documents(self) -> list[int | None]:
        """A number for each row's document, where it is known."""
        return documents_of(self.corpus, self.name)

    @cached_property
    def pool(self) -> Pool:
        sentences = sentences_of(self.corpus, pool_split(self.name))
        parts = (part for each in sentences for part in training_windows(each, self.corpus.split_over))
        return Pool(parts, key=copy_key_of(self.corpus))

    @cached_property
    def sample(self) -> Sequence[int]:
        """The gold rows of the split in a seeded random order, so that any prefix is a fair sample."""
        gold = gold_rows(self.sentences, f"The {self.name} split of {self.corpus.name}")
        rows = [gold[at] for at in seeded_order(len(gold), self.seed)]
        if self.left_out:
            rows = [row for row in rows if text_id(self.sentences[row].text) not in self.left_out]
        return rows[: self.limit]

    @cached_property
    def texts(self) -> tuple[str, ...]:
        """Every segment that may be labelled, whatever the limit."""
        limit = self.corpus.split_over
        return tuple(text for each in self.sentences for _, text in windows_of(each.text, limit))

    @cached_property
    def has_windows(self) -> bool:
        """Whether some text of the split is labelled in several windows."""
        return len(self.texts) > len(self.sentences)

    def folds_for(self, trained: bool) -> int | None:
        """The number of folds, or None. A row's whole document or long text must be held out with it."""
        if self.folds or self.name != pool_split(self.name):
            return self.folds
        return self._default_folds if trained or self._has_neighbours else None

    def pool_of(self, row: int, trained: bool) -> Pool:
        """The pool that a system may learn from before it labels this row."""
        if self.folds_for(trained):
            return self._fold_pools[row]
        return self._held_out if trained else self.pool

    @cached_property
    def _default_folds(self) -> int:
        return few_documents(self.sentences) or FOLDS

    @cached_property
    def _has_neighbours(self) -> bool:
        return is_cut(self.corpus) or any(each is not None for each in self.documents)

    @cached_property
    def _held_out(self) -> Pool:
        return self._without(range(len(self.sentences)))

    @cached_property
    def _fold_pools(self) -> dict[int, Pool]:
        """Rows with the same text or document share a fold. The folds do not depend on the seed."""
        count, texts = self.folds or self._default_folds, [each.text for each in self.sentences]
        groups = independent_groups(list(map(copy_key_of(self.corpus), texts)), self.documents)
        keys = list(map(folded, texts))
        folds: list[list[int]] = [[] for _ in range(min(count, len(groups)))]
        for rows in sorted(groups, key=lambda rows: (-len(rows), digest(min(keys[row] for row in rows)))):
            min(folds, key=len).extend(rows)
        return {row: pool for rows in folds for pool in [self._without(rows)] for row in rows}

    def _without(self, rows: Sequence[int]) -> Pool:
        parts = (
            part for row in rows for part in training_windows(self.sentences[row], self.corpus.split_over)
        )
        return self.pool.without(part.text for part in parts)


def sentences_of(corpus: Corpus, split: str) -> list[Sentence]:
    return [sentence for part in split.split("+") for sentence in corpus.splits.get(part, ())]


def documents_of(corpus: Corpus, split: str) -> list[int | None]:
    return [
        document
        for part in split.split("+")
        for document in corpus.documents.get(part) or [None] * len(corpus.splits.get(part, ()))
    ]


def pool_split(split: str) -> str:
    """The split that supplies the examples when this one is scored."""
    return split if "+" in split else "train"


def is_cut(corpus: Corpus) -> bool:
    """Whether some text is long enough to be labelled in windows."""
    longest = max((len(each.text) for split in corpus.splits.values() for each in split), default=0)
    return corpus.split_over is not None and longest > corpus.split_over
