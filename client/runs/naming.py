"""Names for people: as short as they can be, and still tell apart the things that are shown together."""

from collections import Counter
from collections.abc import Collection, Mapping
from importlib.metadata import version
from typing import Any

from ..config.recipe import Recipe
from ..digest import short_id
from .records import Cell, ModelRecord

_ALWAYS_NAMED = ("format", "decoding", "retrieval")
_NAMED_IF_SET = {"reuse_valid", "per_label"}
_TOLD_BY_TUNED = {"shots", "question", "wording"}


def unique(names: Mapping[str, str]) -> dict[str, str]:
    """Names by id. One that several ids share gets the start of the id."""
    uses = Counter(names.values())
    return {id: name if uses[name] == 1 else f"{name}@{id[:6]}" for id, name in names.items()}


def model_names(models: Mapping[str, ModelRecord]) -> dict[str, str]:
    parts = {id: (record.identity["name"], record.identity.get("tag")) for id, record in models.items()}
    return unique({id: f"{name} ({tag})" if tag else name for id, (name, tag) in parts.items()})


def cell_names(cells: Collection[Cell]) -> dict[str, str]:
    """A cell is named for its recipe: "kv grammar", or "kv grammar cover shots=5"."""
    settings = {name for cell in cells for name in cell.recipe.changes} - set(_ALWAYS_NAMED)
    asked = {cell.recipe for cell in cells if cell.model}
    varied = {name for name in settings if len({short_id(getattr(each, name)) for each in asked}) > 1}
    groups: dict[object, dict[str, str]] = {}
    for cell in cells:
        recipe = cell.recipe
        floor = "guide alone" if recipe.decoding == "guided" else "copy examples"
        words = [recipe.format, recipe.decoding] if cell.model else [floor]
        words += [recipe.retrieval] * (recipe.retrieval != Recipe.retrieval)
        named = (varied - _TOLD_BY_TUNED if recipe.tuned else varied) | _NAMED_IF_SET
        words += [_setting(name, value, "=") for name, value in recipe.changes.items() if name in named]
        groups.setdefault((cell.model, cell.corpus, cell.split), {})[cell.id] = " ".join(words)
    return {id: name for names in groups.values() for id, name in unique(names).items()}


def signature(cell: Cell, model: ModelRecord | None) -> str:
    recipe = cell.recipe
    settings: dict[str, Any] = {"retrieval": recipe.retrieval, "shots": recipe.shots}
    if model:
        asking = {"format": cell.reply_format, "decoding": recipe.decoding, **settings}
        sampling = {"max_tokens": recipe.max_tokens, "temperature": recipe.temperature}
        settings = {"model": model.identity["name"], **model.identity, **asking, **sampling}
        del settings["name"]
    extras = {name: value for name, value in recipe.changes.items() if name not in settings}
    ends = {"data": cell.corpus[:12], "split": cell.split, "slotbench": version("slotbench")}
    return "|".join(
        [
            *(f"{name}:{value}" for name, value in settings.items()),
            *(_setting(name, value, ":") for name, value in extras.items()),
            *(f"{name}:{value}" for name, value in ends.items()),
        ]
    )


def _setting(name: str, value: object, between: str) -> str:
    if value is True:
        return name.replace("_", "-")
    is_long = name in ("template", "question") or isinstance(value, Mapping)
    return f"{name.replace('_', '-')}{between}{short_id(value)[:6] if is_long else value}"
