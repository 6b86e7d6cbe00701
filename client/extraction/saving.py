"""What `Extractor.save` writes, and whether a saved tagger still fits its extractor."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.extraction import ExtractorSettings
from ..config.recipe import Recipe
from ..core import Sentence
from ..data import native_record
from ..data.records import training_record
from ..digest import short_id
from ..llm.model import Model
from ..rules import Rules
from ..systems import guide_of, learns_from_rules, make_system
from ..systems.system import SystemSpec
from ..systems.values import learned_synonyms
from .folder import MODEL, TAGGER, copy_model

FORMAT = 2


def extractor_json(
    recipe: Recipe, spec: SystemSpec, model: Model, settings: ExtractorSettings, folder: Path | None
) -> str:
    """The content of an extractor's file. The weights are written into `folder`, if there is one."""
    pool = spec.pool
    if guide := guide_of(recipe):  # This names a guide's folder by its absolute path.
        recipe = replace(recipe, guide=guide.system)
    learned = _export_tagger(spec, folder)
    if folder and recipe.asks_a_model and copy_model(model, folder / MODEL):
        model = replace(model, name=MODEL)
    holds = sorted(each.name for each in folder.iterdir()) if folder else []
    uses_examples = bool(recipe.shots) or recipe.intents or not recipe.asks_a_model
    needs_examples = uses_examples and (recipe.asks_a_model or TAGGER not in holds)
    examples = pool.sentences if needs_examples else []
    # Without examples, the labels must come from the recipe.
    labels = dict.fromkeys(() if examples else pool.labels, "") | dict(recipe.descriptions)
    # So must the normalised values that they had.
    rules = spec.rules if examples else learned_synonyms(pool.sentences).updated(spec.rules)
    source = _training_fingerprint(recipe, examples, rules)
    content = {
        "format": FORMAT,
        "recipe": replace(recipe, descriptions=labels).changes | recipe.names,
        "task": spec.task,
        "split_over": settings.split_over,
        "min_confidence": settings.min_confidence,
        "model": model.to_dict(),
        **({"holds": holds} if folder else {}),
        "trained": {**learned, "source": source} if learned else None,
        "examples": [_saved_example(each, recipe) for each in examples],
        **({"rules": rules.to_dict()} if rules else {}),
        **({"role_labels": sorted(spec.role_labels)} if spec.role_labels else {}),
    }
    return json.dumps(content, ensure_ascii=False, default=str)


def _saved_example(sentence: Sentence, recipe: Recipe) -> dict[str, Any]:
    """Silver examples stay silver, so that this extractor's output still names what their teacher saw."""
    origin = {"labelled_by": sentence.labelled_by, "teacher_saw": sentence.teacher_saw}
    return _learned_record(sentence, recipe) | ({} if sentence.is_gold else origin)


def _learned_record(sentence: Sentence, recipe: Recipe) -> dict[str, Any]:
    return training_record(sentence) if recipe.intents else native_record(sentence)


def _export_tagger(spec: SystemSpec, folder: Path | None) -> Mapping[str, Any] | None:
    """What the tagger has learned. In an export folder, it may also write files."""
    if not (tagger := _tagger_of(spec.recipe)):
        return None
    system = make_system(replace(spec, recipe=tagger))
    return system.export_into(folder / TAGGER) if folder else system.export()


def unless_stale(
    trained: Mapping[str, Any] | None, recipe: Recipe, examples: Sequence[Sentence], rules: Rules
) -> dict[str, Any] | None:
    """None if the saved tagger came from another system, other examples or other rules."""
    learned = dict(trained or {})
    source = learned.pop("source", None)
    return learned if learned and source == _training_fingerprint(recipe, examples, rules) else None


def _tagger_of(recipe: Recipe) -> Recipe | None:
    """A prompt has nothing to train but its guide."""
    return guide_of(recipe) if recipe.asks_a_model else recipe


def _training_fingerprint(recipe: Recipe, examples: Sequence[Sentence], rules: Rules) -> str:
    tagger = _tagger_of(recipe)
    features = [rules.features_id] if rules.names and learns_from_rules(recipe) else []
    records = [_learned_record(each, recipe) for each in examples]
    intents = ["intents"] * recipe.intents
    return short_id([tagger and [tagger.system, tagger.training.id], records, *features, *intents])
