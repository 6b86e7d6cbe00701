"""How a report identifies its cells: short names that tell them apart, and signatures."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from typing import Any

from ..config.recipe import Recipe
from ..digest import short_id
from ..systems import system_class
from .cells import Cell, CellLog, ModelRecord

_ALWAYS_NAMED = ("system", "format", "decoding")
_NAMED_IF_SET = {"reuse_valid", "per_label", "train_size", "repeat", "votes", "guide"}
_ONLY_IF_SET = ("silver", "intents")
_IMPLIED_BY_TUNED = {"shots", "question", "wording", "template"}
# These tell draws apart, as `repeat` does.
_SEEDS = ("repeat", "retrieval_seed", "sample")
_FREE_TEXT = ("template", "question", "guidelines")
_MAX_CHARACTERS = 32
# Parts of a cell's identity that only a new release changes, and the settings that they are shown as.
_BUILT_IN = {
    "wording": "wording_version",
    "windows": "windows_version",
    "prompt": "prompt_version",
    "counts": "guide_version",
    "grounded": "grammar_version",
}


def unique(names: Mapping[str, str]) -> dict[str, str]:
    """Makes the names, given by id, distinct: a name that several ids share gets the start of its id."""
    uses = Counter(names.values())
    return {id: name if uses[name] == 1 else f"{name}@{id[:6]}" for id, name in names.items()}


def model_names(models: Mapping[str, ModelRecord]) -> dict[str, str]:
    parts = {id: (record.identity["name"], record.identity.get("tag")) for id, record in models.items()}
    return unique({id: f"{name} ({tag})" if tag else name for id, (name, tag) in parts.items()})


def settings_in_words(cells: Collection[Cell]) -> dict[str, dict[str, str]]:
    """Each cell's settings as short strings, by cell id. Different values never get the same string."""
    values: dict[tuple[str, str], list[object]] = defaultdict(list)

    def in_words(name: str, recipe: Recipe) -> str:
        value = getattr(recipe, name)
        words = (name == "template" and value and recipe.template_name) or _in_words(name, value)
        if value not in (same_words := values[name, words]):
            same_words.append(value)
        return f"{words}#{number + 1}" if (number := same_words.index(value)) else words

    settings, versions, rules = {}, _versions(cells), _rules(cells)
    for cell in cells:
        names = [each.name for each in fields(Recipe) if each.compare and each.name not in _SEEDS]
        if not cell.model:
            shown = ("retrieval", "shots") * system_class(cell.recipe.system).uses_examples
            names = ["system", *shown, "per_label", "train_size"]
        names = [name for name in names if name not in _ONLY_IF_SET]
        names += [name for name in _ONLY_IF_SET if getattr(cell.recipe, name)]
        folds = {"folds": str(cell.folds)} if cell.folds and cell.model else {}
        settings[cell.id] = {name: in_words(name, cell.recipe) for name in names} | versions[cell] | folds
        settings[cell.id] |= {"rules": rules[cell]} if cell in rules else {}
    return settings


def cell_names(cells: Collection[Cell]) -> dict[str, str]:
    """A cell is named for what sets it apart: "kv grammar", or "kv grammar cover shots=5"."""
    settings, candidates = settings_in_words(cells), [cell for cell in cells if not cell.baseline]
    values = defaultdict(set)
    for cell in candidates:
        for name, value in settings[cell.id].items():
            values[name].add(value)
    varied = {name for name, seen in values.items() if len(seen) > 1} - {*_ALWAYS_NAMED, "retrieval"}
    groups: dict[object, dict[Cell, str]] = defaultdict(dict)
    for cell in cells:
        recipe, in_words = cell.recipe, settings[cell.id] | {"repeat": str(cell.recipe.repeat)}
        named = (varied - _IMPLIED_BY_TUNED if recipe.tuned else varied) | _NAMED_IF_SET
        # Two baselines that copy examples may differ in their number, although no two candidates do.
        if cell.baseline and len({each.recipe.shots for each in cells if each.system == cell.system}) > 1:
            named |= {"shots"}
        words = (
            [recipe.format, recipe.decoding]
            if cell.model
            else [system_class(recipe.system).title or recipe.system]
        )
        words += [recipe.retrieval] * (recipe.retrieval != Recipe.retrieval)
        if recipe.name:
            words, named = [recipe.name], {"train_size", "repeat"}
        words += [
            _setting(name, value, in_words[name], "=")
            for name, value in recipe.changes.items()
            if name in named and name != "silver"
        ]
        words += ["with silver"] * bool(recipe.silver and not recipe.name)
        words += ["with intents"] * (recipe.intents and not all(each.recipe.intents for each in cells))
        words += [f"sample={cell.sample}"] * bool(cell.sample)
        if in_words.get("rules") == "none":
            words.append("without rules")
        elif len({each.rules for each in cells if each.rules and each.corpus == cell.corpus}) > 1:
            words += [f"rules={in_words['rules']}"] if cell.rules else []
        groups[cell.model, cell.corpus, cell.split][cell] = " ".join(words)
    return {id: name for names in groups.values() for id, name in unique(_with_seeds(names)).items()}


def signature(cell: Cell, model: ModelRecord | None, log: CellLog, rows: Collection[int] | None) -> str:
    """`rows` are those that were scored, or None for the whole split."""
    recipe = cell.recipe
    settings: dict[str, Any] = {"retrieval": recipe.retrieval, "shots": recipe.shots}
    if model:
        prompting = {"format": cell.reply_format, "decoding": recipe.decoding, **settings}
        sampling = {"max_tokens": recipe.max_tokens, "temperature": recipe.temperature}
        settings = {"model": model.identity["name"], **model.identity, **prompting, **sampling}
        del settings["name"]
        if cell.model != short_id(dict(model.identity)):  # its identity alone does not say which model it is
            settings["model-id"] = (cell.model or "")[:6]
    else:
        settings = {"system": recipe.system} | (settings if system_class(recipe.system).uses_examples else {})
    extras = {name: value for name, value in recipe.changes.items() if name not in settings}
    suffix = {f"{name}-version": value for name, value in sorted(cell.identity.items())}
    suffix |= {"folds": str(cell.folds)} if cell.folds else {}
    suffix |= {"documents": cell.documents[:6]} if cell.documents else {}
    suffix |= {"sample": str(cell.sample)} if cell.sample else {}
    suffix |= {"rules": cell.rules} if cell.rules else {}
    suffix |= {"data": cell.corpus[:12], "split": cell.split}
    suffix |= {} if rows is None else {"sentences": f"{len(rows)}-{short_id(sorted(rows))[:6]}"}
    suffix |= {"slotbench": log.version}
    return "|".join(
        [
            *(f"{name}:{value}" for name, value in settings.items()),
            *(_setting(name, value, _exact_value(name, value), ":") for name, value in extras.items()),
            *(f"{name}:{value}" for name, value in suffix.items()),
        ]
    )


def _versions(cells: Collection[Cell]) -> dict[Cell, dict[str, str]]:
    """The identities of prompted cells, as settings. A built-in part is shown only where it varies."""
    seen = defaultdict(set)
    for cell in cells:
        for name, digest in cell.identity.items():
            seen[cell.corpus, name].add(digest)
    versions: dict[Cell, dict[str, str]] = {cell: {} for cell in cells}
    for cell in (cell for cell in cells if cell.model):
        for name, digest in sorted(cell.identity.items()):
            if name in ("format", *_ONLY_IF_SET) or (name in _BUILT_IN and len(seen[cell.corpus, name]) == 1):
                continue
            setting = _BUILT_IN.get(name, "guide_version")
            versions[cell][setting] = "-".join(filter(None, [versions[cell].get(setting), digest]))
    return versions


def _rules(cells: Collection[Cell]) -> dict[Cell, str]:
    """Which rules each system has, on the corpora where any has some."""
    corpora = {cell.corpus for cell in cells if cell.rules}
    return {
        cell: (cell.rules or "none")[:6]
        for cell in cells
        if cell.corpus in corpora and system_class(cell.recipe.system).runs_here
    }


def _with_seeds(names: Mapping[Cell, str]) -> dict[str, str]:
    """The names by cell id. Cells that share a name are marked with their seed, folds or `(baseline)`."""
    uses = Counter(names.values())
    marked = {}
    for cell, name in names.items():
        seed = max(cell.recipe.retrieval_seed, cell.recipe.sample)
        marks = [f"seed={seed}"] * bool(seed) + [f"folds={cell.folds}"] * bool(cell.folds)
        marks += ["(baseline)"] * any(
            cell.baseline > other.baseline for other in names if names[other] == name
        )
        marked[cell.id] = " ".join([name, *marks * (uses[name] > 1)])
    return marked


def _in_words(name: str, value: object) -> str:
    if isinstance(value, Mapping):
        return _shortened(",".join(_leaves(value))) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None:
        return {"per_label": "all", "train_size": "all", "guidelines": "none"}.get(name, "default")
    if isinstance(value, float):
        return f"{value:g}"
    return _shortened(str(value)) if name in _FREE_TEXT else str(value)


def _leaves(settings: Mapping[str, object]) -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value)
        else:
            yield f"{key}:{value if isinstance(value, str) else json.dumps(value)}".removesuffix(":")


def _shortened(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: _MAX_CHARACTERS - 1]}…"


def _exact_value(name: str, value: object) -> str:
    return short_id(value)[:6] if name in _FREE_TEXT or isinstance(value, Mapping) else str(value)


def _setting(name: str, value: object, words: str, separator: str) -> str:
    return name.replace("_", "-") + ("" if value is True else f"{separator}{words}")
