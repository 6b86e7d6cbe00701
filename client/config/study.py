"""A study, and its expansion into the recipes, models and corpora to evaluate."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, cast

from ..core import Corpus
from ..data import load_corpus
from ..data.frames import as_source, in_memory, is_source
from ..data.rule_files import with_rules
from ..errors import InputError
from ..llm.model import Model
from ..settings import (
    as_tuple,
    settings_of,
)
from .formats import format_names
from .functions import PREFIX, loaded_system
from .recipe import DRAWN_RETRIEVALS, PRESETS, Recipe
from .study_settings import PAPER_FORMATS, StudySettings

VOTING_TEMPERATURE = 0.7
AUTO = "auto"


@dataclass(frozen=True, kw_only=True)
class Study(StudySettings):
    """The settings of `evaluate` or `select`. Its fields are the flags of `client evaluate`.

    Where a field takes a list, a single value works too. Every combination of the listed values is run. A
    setting that you give overrides a preset's value, even if it equals the default.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "formats", format_names(self.formats))
        object.__setattr__(self, "systems", tuple(map(loaded_system, self.systems)))
        named = (
            self.predictions if isinstance(self.predictions, Mapping) else {"predictions": self.predictions}
        )
        object.__setattr__(self, "predictions", {name: _source(each, name) for name, each in named.items()})
        if not all(map(is_source, self.data)):  # They are the labelled texts of one corpus.
            object.__setattr__(self, "data", (list(self.data),))
        splits = (self.train, self.dev, self.test)
        if len(self.data) > 1 and any(each is not None for each in splits):
            raise InputError(
                "--train, --dev and --test go with one corpus at most. Give --data one name or path."
            )
        if empty := [
            name for name in (*_RECIPE_SETTINGS, "train_size", "split") if not as_tuple(getattr(self, name))
        ]:
            raise InputError(f"{empty[0]} needs a value.")
        if len(self.data) > 1 and (self.unlabelled or self.silver):
            raise InputError(
                "--unlabelled and --silver go with one corpus at most. Give --data one name or path."
            )
        # Both fail on settings that cannot go together.
        self.all_models()
        self.all_recipes()
        if any(map(in_memory, (*self.data, *splits))):
            object.__setattr__(self, "data", tuple(self.corpora()))
            for split in ("train", "dev", "test"):
                object.__setattr__(self, split, None)

    def all_models(self) -> list[Model]:
        models = [Model(each, server=self.server) if isinstance(each, str) else each for each in self.models]
        if self.model:
            known = {each.name: each for each in models}
            models = [
                known.get(each, Model(each, server=self.server)) if isinstance(each, str) else each
                for each in as_tuple(self.model)
            ]
        return self.applied_to(models or [Model()])

    def all_recipes(self) -> list[Recipe]:
        """Every candidate. Those that prompt a model are run with each model."""
        retrievals = self.retrieval or [Recipe.retrieval]
        grid = product(self.formats or PAPER_FORMATS, self.decoding or [Recipe.decoding], retrievals)
        prompts = [Recipe(format=str(f), decoding=d, retrieval=r) for f, d, r in grid if self._runs_the_grid]
        systems = [
            Recipe(system=cast(str, name), retrieval=each) for name, each in product(self.systems, retrievals)
        ]
        recipes = [
            *self._expanded(prompts, _RECIPE_SETTINGS),
            *self.preset_recipes(),
            *(each for recipe in self.recipes for each in self._draws(recipe, keep_seed=True)),
            *self._expanded(systems, _settings_except("prompt")),
            *(
                Recipe(system=f"predictions:{source}", name=name, supplied=source)
                for name, source in self.predictions.items()
            ),
        ]
        return list(dict.fromkeys(_with_distinct_functions(self._with_intents(recipes))))

    def preset_recipes(self) -> list[Recipe]:
        presets = [Recipe(**PRESETS[name]) for name in self.presets]
        return self._with_intents(self._expanded(presets, _RECIPE_SETTINGS))

    def overriding_recipes(self, names: Collection[str]) -> "Study":
        """Applies these of its settings to `recipes` too, as flags override a file."""
        overrides = [name for name in _RECIPE_SETTINGS if name in names]
        recipes = []
        for recipe in self.recipes:
            if "train_size" in names:  # `all_recipes` applies any size but "all"
                recipe = replace(recipe, train_size=None)
            variants = list(dict.fromkeys(self._variants(recipe, overrides)))
            # Tables could not tell apart several with one name.
            recipes += variants if len(variants) == 1 else [replace(each, name=None) for each in variants]
        return replace(self, recipes=recipes)

    def idle_settings(self) -> list[str]:
        """The settings that were changed from their defaults but affect no recipe."""
        recipes, idle = self.all_recipes(), []
        for name in (*_RECIPE_SETTINGS, "train_size", "repeats"):
            default = settings_of(Study)[name].default
            if as_tuple(getattr(self, name)) == (default,):
                continue
            # Then `overriding_recipes` has applied it already.
            in_recipes = name in _RECIPE_SETTINGS and all(
                any(getattr(recipe, name) == value for recipe in self.recipes) for value in self._values(name)
            )
            if not in_recipes and replace(self, **{name: default}).all_recipes() == recipes:
                idle.append(name)
        return idle

    def corpora(self) -> list[Corpus]:
        files = {"train": self.train, "dev": self.dev, "test": self.test}
        has_files = any(each is not None for each in files.values())
        sources: Sequence[str | Path | Corpus | None] = self.data or [None if has_files else "demo"]
        corpora = (
            source
            if isinstance(source, Corpus)
            else load_corpus(source, **files, reading=self.reading, seed=self.seed)
            for source in sources
        )
        return [replace(corpus, rules=with_rules(corpus.rules, self.rules)) for corpus in corpora]

    @property
    def names_a_model(self) -> bool:
        """Whether it names a model, a URL or a setting for one. A server that is running does not count."""
        return any(model != Model() for model in self.all_models())

    @property
    def _runs_the_grid(self) -> bool:
        """Whether to run every combination of `formats`, `decoding` and `retrieval`, or their defaults."""
        if self.formats or self.decoding or self.retrieval:
            return True
        if self.presets or self.recipes:
            return False
        if not (self.systems or self.predictions) or self.names_a_model:
            return True
        return any(map(self.given, _settings_except("training")))

    def _with_intents(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        wanted = self.intents or self.metric in ("intent", "frame")
        return [replace(recipe, intents=True) if wanted else recipe for recipe in recipes]

    def _expanded(self, recipes: Iterable[Recipe], names: Sequence[str]) -> Iterator[Recipe]:
        given = list(filter(self.given, names))
        for recipe in recipes:
            for variant in self._variants(recipe, given):
                yield from self._draws(variant)

    def _variants(self, recipe: Recipe, names: Sequence[str]) -> Iterator[Recipe]:
        """The recipe with each combination of these settings' values."""
        declared = settings_of(Recipe)
        names = [name for name in names if not (only_if := declared[name].only_if) or only_if(recipe)]
        axes = {name: self._values(name) for name in names}
        for values in product(*axes.values()):
            changes = dict(zip(axes, values, strict=True))
            if changes.get("votes", 1) > 1 and not changes.get("temperature", recipe.temperature):
                if any(axes.get("temperature", ())):
                    continue
                changes["temperature"] = VOTING_TEMPERATURE
            if "template" in changes:
                named = self.template.items() if isinstance(self.template, Mapping) else ()
                changes["template_name"] = next((n for n, text in named if text == changes["template"]), None)
            yield replace(recipe, **changes)

    def _values(self, name: str) -> tuple[Any, ...]:
        if name != "template":
            return as_tuple(getattr(self, name))
        if self.template and isinstance(self.template, Mapping):
            return tuple(self.template.values())
        return as_tuple(self.template or None)

    def _draws(self, recipe: Recipe, *, keep_seed: bool = False) -> Iterator[Recipe]:
        """The recipe at each training size and repeat. If nothing is random, the repeats are equal."""
        for size, repeat in product(as_tuple(self.train_size), range(self.repeats)):
            drawn = recipe if size == "all" else replace(recipe, train_size=size)
            draws_examples = drawn.retrieval in DRAWN_RETRIEVALS or drawn.per_label or drawn.train_size
            if draws_examples:
                seed = recipe.retrieval_seed if keep_seed and size == "all" else self.seed
                drawn = replace(drawn, retrieval_seed=seed + repeat, repeat=repeat)
            if drawn.temperature:
                drawn = replace(drawn, sample=recipe.sample + self.seed + repeat, repeat=repeat)
            yield drawn


# The settings that a study copies into its recipes. `all_recipes` and `_draws` handle the excluded ones.
_RECIPE_SETTINGS = [
    name
    for name in settings_of(Study)
    if name in settings_of(Recipe)
    and name not in ("decoding", "retrieval", "train_size", "silver", "intents")
]


def _source(predictions: object, name: str) -> object:
    """A string is left as it is, since it may name a corpus."""
    return predictions if isinstance(predictions, str) else as_source(predictions, str(name))


def _with_distinct_functions(recipes: Iterable[Recipe]) -> Iterator[Recipe]:
    """Two functions may have one name, as lambdas do. The second then gets a number."""
    namesakes: dict[str, list[object]] = {}
    for recipe in recipes:
        if recipe.system.startswith(PREFIX):
            if recipe.supplied not in (functions := namesakes.setdefault(recipe.system, [])):
                functions.append(recipe.supplied)
            if at := functions.index(recipe.supplied):
                recipe = replace(recipe, system=f"{recipe.system}-{at + 1}", name=f"{recipe.name}-{at + 1}")
        yield recipe


def _settings_except(scope: str) -> list[str]:
    return [name for name in _RECIPE_SETTINGS if settings_of(Recipe)[name].applies_to != scope]
