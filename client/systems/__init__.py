"""The systems that turn texts into predictions. A new one is a file here, and a line in SYSTEMS."""

from dataclasses import replace
from typing import cast

from ..config.functions import Function
from ..config.recipe import Recipe
from ..errors import InputError
from .copy import Copy
from .counts import CountingTagger
from .crf.system import CrfTagger
from .encoder.system import EncoderTagger
from .function import UserFunction
from .predictions import PredictionsFile
from .prompt.system import PromptedModel
from .rules import RulesAlone
from .system import System, SystemSpec

SYSTEMS: dict[str, type[System]] = {
    "prompt": PromptedModel,
    "copy": Copy,
    "counts": CountingTagger,
    "crf": CrfTagger,
    "rules": RulesAlone,
    "encoder": EncoderTagger,
    "function": UserFunction,
    "predictions": PredictionsFile,
}


def system_class(system: str) -> type[System]:
    """The class for a name such as `crf` or `encoder:MODEL`."""
    name, colon, _ = system.partition(":")
    if name not in SYSTEMS or (colon and not SYSTEMS[name].takes_argument):
        names = ", ".join(name for name, kind in SYSTEMS.items() if not kind.external)
        raise InputError(f"Unknown system {system!r}. Choose from {names}.")
    return SYSTEMS[name]


def for_system(system: str | Function, recipe: Recipe) -> Recipe:
    """A recipe for `system` that learns from the same labelled sentences as `recipe`."""
    recipe = replace(recipe, system=cast(str, system), name=None, supplied=None)
    return system_class(recipe.system).own_settings(recipe)


def guide_of(recipe: Recipe) -> Recipe | None:
    """The recipe of the tagger that guides this recipe's model, if one does."""
    if not recipe.has_guide:
        return None
    if system_class(recipe.guide).guide_threshold is None:
        guides = [name for name, kind in SYSTEMS.items() if kind.guide_threshold]
        raise InputError(f"{recipe.guide} cannot be a guide. Choose from {', '.join(guides)}.")
    return for_system(recipe.guide, recipe)


def is_trained(recipe: Recipe) -> bool:
    return system_class((guide_of(recipe) or recipe).system).trained


def learns_from_rules(recipe: Recipe) -> bool:
    return system_class((guide_of(recipe) or recipe).system).learns_from_rules


def make_system(spec: SystemSpec) -> System:
    if spec.guide is None and (guide := guide_of(spec.recipe)):
        spec = replace(spec, guide=make_system(replace(spec, recipe=guide)))
    return system_class(spec.recipe.system)(spec)
