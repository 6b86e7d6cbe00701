"""What a run folder records about its cells and models."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ...grammars import reply_format
from ..config.recipe import Recipe
from ..core import Corpus
from ..digest import short_id
from ..errors import InputError
from ..systems import system_class


@dataclass(frozen=True)
class Cell:
    """A system on one split. Two cells are equal if all that decides their predictions is."""

    model: str | None
    corpus: str
    """The checksum of all its splits."""
    split: str
    recipe: Recipe
    reply_format: str
    """The recipe's format, or the variant of it that the server needed."""
    labels: tuple[str, ...]
    adaptations: tuple[str, ...] = ()
    identity: Mapping[str, str] = field(default_factory=dict)
    """What else decides its predictions: the built-in wording, a tagger's version, a file's content."""
    folds: int | None = None
    documents: str | None = None
    """Under cross-validation, the `documents_digest` of the split, since documents decide the folds."""
    baseline: bool = False
    sample: int | None = None
    """For a baseline that was trained on only some of its sentences, how many."""
    rules: str | None = None
    """The id of its word lists, patterns and synonyms, if it has any."""
    intents: tuple[str, ...] = ()
    """The intents that its prompt allows."""
    notes: tuple[str, ...] = field(default=(), compare=False)
    stored_id: str | None = field(default=None, compare=False)

    def __hash__(self) -> int:
        return hash(self.digest)

    @cached_property
    def digest(self) -> str:
        # Wrapped in a list, so that it cannot equal the id of another cell that an earlier format stored.
        return short_id([self.to_dict()])

    @property
    def id(self) -> str:
        """What reports show. A stored cell keeps its first id, so use `Store.id_of` for one made just now."""
        return self.stored_id or self.digest

    @property
    def system(self) -> str:
        return self.recipe.system.partition(":")[0]

    def to_dict(self) -> dict[str, Any]:
        """Optional fields are left out while unset, so that adding one changes no digest."""
        optional = {
            "identity": dict(self.identity),
            "folds": self.folds,
            "documents": self.documents,
            "baseline": self.baseline,
            "sample": self.sample,
            "rules": self.rules,
            "intents": self.intents,
        }
        return {
            "model": self.model,
            "corpus": self.corpus,
            "split": self.split,
            "recipe": self.recipe.changes,
            "reply_format": self.reply_format,
            "labels": self.labels,
            "adaptations": self.adaptations,
            **{name: value for name, value in optional.items() if value},
        }

    @classmethod
    def from_dict(cls, id: str, stored: Mapping[str, Any]) -> "Cell":
        """Raises InputError for a cell whose format or system is not registered."""
        recipe = Recipe(**stored["recipe"], **stored.get("names", {}))
        system_class(recipe.system)
        if not (recipe.format_file or reply_format(stored["reply_format"])):
            raise InputError(f"Unknown format {stored['reply_format']!r}.")
        return cls(
            model=stored["model"],
            corpus=stored["corpus"],
            split=stored["split"],
            recipe=recipe,
            reply_format=stored["reply_format"],
            labels=tuple(stored["labels"]),
            adaptations=tuple(stored["adaptations"]),
            identity=stored.get("identity", {}),
            folds=stored.get("folds"),
            documents=stored.get("documents"),
            baseline=stored.get("baseline", False),
            sample=stored.get("sample"),
            rules=stored.get("rules"),
            intents=tuple(stored.get("intents", ())),
            notes=tuple(stored.get("notes", ())),
            stored_id=id,
        )


class CellLog(NamedTuple):
    seed: int
    """The seed that last drew its sentences."""
    version: str
    """The version of slotbench that first ran it."""
    timed_sentences: int
    seconds: float
    training_seconds: float | None


@dataclass(frozen=True)
class ModelRecord:
    identity: Mapping[str, str]
    context_length: int | None
    engine_version: str | None
    access: Mapping[str, Any]
    """The fields of `Model` that are needed to connect to it again. Never headers or a key."""
    author: str | None = None
    """The model name that its replies state."""
    address: str | None = None
    """Where it last answered. Formats 1 and 2 have only the URL in `access`."""
    generation: int = 0
    """Numbers a folder's models of one identity, from the oldest."""
    regression_check: Literal["open", "finished"] | None = None
    """Set if a regression check added this record, so that the server would be asked again."""


def documents_digest(corpus: Corpus, split: str) -> str | None:
    """Says which rows share a document, whatever the documents are called.

    None if folds would ignore the documents: no two rows share one, or all do.
    """
    numbers = [
        number
        for part in split.split("+")
        for number in corpus.documents.get(part) or [None] * len(corpus.splits.get(part, ()))
    ]
    first_row: dict[int, int] = {}
    groups = [row if each is None else first_row.setdefault(each, row) for row, each in enumerate(numbers)]
    return short_id(groups) if 1 < len(set(groups)) < len(groups) else None
