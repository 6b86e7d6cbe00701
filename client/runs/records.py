"""What a run folder says about its cells and models."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from ...grammars import reply_format
from ..config.recipe import Recipe
from ..digest import short_id
from ..errors import InputError
from ..systems import kind_of

# Format 1 had no `system`, and told its two baselines apart by their decoding. Their ids stay.
_FIRST_BASELINES = {"copy": "free", "counts": "guided"}
FORMAT_1_VERSION = "0.1.0"


@dataclass(frozen=True)
class Cell:
    """A system on one split."""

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
    """What else decides its predictions: a tagger's version, a changed wording, a file's content."""
    folds: int | None = None
    baseline: bool = False
    sample: int | None = None
    """For a baseline that was trained on only some of its sentences, how many."""
    notes: tuple[str, ...] = field(default=(), compare=False)

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        return short_id(self.to_dict())

    @property
    def system(self) -> str:
        return self.recipe.system.partition(":")[0]

    @cached_property
    def stored_recipe(self) -> Recipe:
        if self.baseline and self.system in _FIRST_BASELINES:
            return replace(self.recipe, system=Recipe.system, decoding=_FIRST_BASELINES[self.system])
        return self.recipe

    def to_dict(self) -> dict[str, Any]:
        baseline = self.baseline and self.system not in _FIRST_BASELINES
        newer = {"identity": dict(self.identity), "folds": self.folds, "baseline": baseline}
        newer |= {"sample": self.sample}
        return {
            "model": self.model,
            "corpus": self.corpus,
            "split": self.split,
            "recipe": self.stored_recipe.changes,
            "reply_format": self.reply_format,
            "labels": self.labels,
            "adaptations": self.adaptations,
            **{name: value for name, value in newer.items() if value},
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cell":
        """Raises InputError for a cell whose format or system is not registered."""
        recipe, baseline = (
            Recipe(**stored["recipe"], **stored.get("names", {})),
            stored.get("baseline", False),
        )
        if stored["model"] is None and recipe.asks_a_model:
            [system] = [name for name, decoding in _FIRST_BASELINES.items() if decoding == recipe.decoding]
            recipe, baseline = replace(recipe, system=system, decoding=Recipe.decoding), True
        kind_of(recipe.system)
        if not (recipe.format_file or reply_format(stored["reply_format"])):
            raise InputError(f"Unknown format {stored['reply_format']!r}.")
        where = stored["model"], stored["corpus"], stored["split"]
        asking = recipe, stored["reply_format"], tuple(stored["labels"]), tuple(stored["adaptations"])
        newer = stored.get("identity", {}), stored.get("folds"), baseline, stored.get("sample")
        return cls(*(*where, *asking, *newer, tuple(stored.get("notes", ()))))


class CellLog(NamedTuple):
    seed: int
    """The one that last drew its sentences. A cell of format 1 keeps its own."""
    version: str | None
    """Of the slotbench that first asked. None for format 1."""
    timed_sentences: int
    seconds: float
    training_seconds: float | None


@dataclass(frozen=True)
class ModelRecord:
    identity: Mapping[str, str]
    context_length: int | None
    engine_version: str | None
    access: Mapping[str, Any]
    """The fields of `Model` that find it again. Never headers or a key."""
    author: str | None = None
    """What its replies call it."""
