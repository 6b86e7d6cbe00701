"""What a run folder says about its cells, models and corpora."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..config.recipe import Recipe
from ..digest import short_id


@dataclass(frozen=True)
class Cell:
    """A model and a recipe on one split. A floor is a cell without a model."""

    model: str | None
    corpus: str
    """The checksum of all its splits."""
    split: str
    recipe: Recipe
    reply_format: str
    """The recipe's format, or the variant of it that the server needed."""
    labels: tuple[str, ...]
    adaptations: tuple[str, ...] = ()

    @cached_property
    def id(self) -> str:
        return short_id(self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "corpus": self.corpus,
            "split": self.split,
            "recipe": self.recipe.changes,
            "reply_format": self.reply_format,
            "labels": self.labels,
            "adaptations": self.adaptations,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Cell":
        where = stored["model"], stored["corpus"], stored["split"]
        asking = Recipe(**stored["recipe"]), stored["reply_format"]
        return cls(*where, *asking, tuple(stored["labels"]), tuple(stored["adaptations"]))


@dataclass(frozen=True)
class ModelRecord:
    identity: Mapping[str, str]
    context_length: int | None
    engine_version: str | None
    access: Mapping[str, Any]
    """The fields of `Model` that find it again. Never headers or a key."""
