"""`--systems auto`: which candidates suit the data, the machine and the time budget, and in what order.

Nothing here reads a clock, so the same command makes the same plan, and resumes.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...server import running_servers
from ..config.recipe import Recipe
from ..config.study import AUTO, Study
from ..core import Corpus, Sentence
from ..errors import SlotbenchError
from ..retrieval.split import EvaluationSplit
from ..systems import for_system, guide_of, is_trained
from ..systems.crf.training import seconds_to_train
from ..systems.encoder.choice import default_encoder, missing_libraries, suitable_encoders
from ..systems.encoder.system import checked_config
from .candidates import candidate_recipes

DEFAULT_MINUTES = 20
MAX_SENTENCES = 1000
"""How many sentences of dev are scored, unless the user says."""
STUDENTS_SHARE, _REPORTS_SHARE = 0.5, 0.03
# A prompt's speed is unknown until it has run. This is about that of a small model on a laptop.
_PROMPTS_A_SECOND = 5
_FEWER_FOLDS = (3, 2)
_TEXT_COUNTS = (10_000, 5000, 3000, 2000, 1000, 500, 200)


def with_default_systems(study: Study, *, selecting: bool) -> Study:
    """Adds `auto` to a study that names no candidate, if it is a search or `select` has no model."""
    if study.systems or study.predictions or _names_prompts(study):
        return study
    if study.unlabelled or study.time_budget or (selecting and not has_model(study)):
        return replace(study, systems=[AUTO])
    return study


def is_search(study: Study) -> bool:
    """Whether the candidates run one at a time, cheapest first."""
    return bool(AUTO in study.systems or study.unlabelled or study.time_budget)


def has_model(study: Study) -> bool:
    return study.names_a_model or bool(running_servers())


def without_auto(study: Study, corpora: Sequence[Corpus]) -> Study:
    """Replaces `auto` with the CRF and the prompts. `make_plan` adds the encoders for each corpus."""
    if AUTO not in study.systems:
        return study
    has_examples = bool(corpora) and all(corpus.splits.get("train") for corpus in corpora)
    trains = has_examples or study.silver or not has_model(study)
    systems = ["crf"] * bool(trains) + [name for name in study.systems if name != AUTO]
    study = replace(study, systems=list(dict.fromkeys(systems)))
    if _names_prompts(study) or not has_model(study):
        return study
    if has_examples and study.shots:
        prompts = {"formats": ["json"], "decoding": ["grounded"], "retrieval": ["cover"]}
        return replace(study, presets=["best", "fast"], **prompts)  # type: ignore[arg-type]
    return replace(study, formats=["json", "value-first"], decoding=["grounded"], shots=0)


def budget_seconds(study: Study) -> float:
    """The time budget. Without `auto`, the default is no limit."""
    default = DEFAULT_MINUTES * (2 if study.unlabelled else 1) if AUTO in study.systems else math.inf
    return 60 * (study.time_budget or default)


def share_of_budget(study: Study, splits: int) -> float:
    """The seconds for one model on one split."""
    return budget_seconds(study) * (1 - _REPORTS_SHARE) / (len(study.all_models()) * splits)


@dataclass(frozen=True)
class SearchPlan:
    split: EvaluationSplit
    seconds: Mapping[Recipe, float]
    """The candidates, cheapest first, each with an estimate of its training and labelling."""
    notes: Sequence[str]
    """What was left out, and why."""

    def __str__(self) -> str:
        split, folds = self.split, self.split.folds_for(trained=True)
        lines = [
            f"Plan for {split.corpus.name}: about {duration(sum(self.seconds.values()))}, to score "
            f"{len(split.sample):,} {split.name} sentences{f' in {folds} folds' if folds else ''}."
        ]
        for recipe, seconds in self.seconds.items():
            guess = ", depending on the server's speed" * recipe.asks_a_model
            lines.append(f"  {name_of(recipe)}: {duration(seconds)}{guess}")
        return "\n".join([*lines, *self.notes])


def make_plan(study: Study, split: EvaluationSplit, recipes: Sequence[Recipe], seconds: float) -> SearchPlan:
    """Adds the encoders that fit in the time. Cross-validation gets fewer folds if another fits then."""
    encoders, notes = _encoders(split, recipes) if AUTO in study.systems else ([], [])
    seconds *= 1 - STUDENTS_SHARE * bool(study.unlabelled)
    splits = [split]
    if encoders and (folds := split.folds_for(trained=True)) and not split.folds:
        splits += [replace(split, folds=count) for count in _FEWER_FOLDS if count < folds]

    def affordable(split: EvaluationSplit) -> list[Recipe]:
        # Prompts do not count, since their estimate is a guess.
        kept = list(recipes)
        for encoder in encoders:
            taggers = [each for each in [*kept, encoder] if not each.asks_a_model]
            kept += [encoder] * (sum(_seconds(each, split) for each in taggers) <= seconds)
        return kept

    split = max(splits, key=lambda split: len(affordable(split)))
    kept = affordable(split)
    for recipe in (each for each in encoders if each not in kept):
        notes.append(
            f"{split.corpus.name}: {recipe.system} needs about {duration(_seconds(recipe, split))}, "
            "so it is left out. A larger --time-budget lets it compete."
        )
    estimates = {recipe: _seconds(recipe, split) for recipe in kept}
    # The CRF is first whatever its estimate, so that there is always an answer.
    order = sorted(kept, key=lambda recipe: (recipe.system != "crf", estimates[recipe]))
    return SearchPlan(split, {recipe: estimates[recipe] for recipe in order}, notes)


def plans(study: Study, splits: Sequence[EvaluationSplit]) -> list[SearchPlan]:
    """The plans for a dry run. A real run may adapt the prompts to its server."""
    recipes = candidate_recipes(without_auto(study, [split.corpus for split in splits]))
    return [make_plan(study, split, recipes, share_of_budget(study, len(splits))) for split in splits]


def student_systems(study: Study, sentences: Sequence[Sentence]) -> list[str]:
    """The CRF, and the small encoder unless the study names systems and no encoder is among them."""
    if study.systems and not any(str(name).partition(":")[0] in (AUTO, "encoder") for name in study.systems):
        return ["crf"]
    small = [each for each in suitable_encoders(sentences) if each.size == "small"]
    return ["crf", *(each.system for each in small if not _load_error(each.model))]


def affordable_texts(
    systems: Sequence[str], texts: Sequence[Sentence], texts_a_second: float, seconds: float
) -> int:
    """How many texts a teacher of this speed can label, and these students learn, in the time."""

    def fits(sample: Sequence[Sentence]) -> bool:
        training = sum(training_seconds(system, sample) for system in systems)
        return len(sample) / texts_a_second + training <= seconds

    return min(len(texts), next((count for count in _TEXT_COUNTS if fits(texts[:count])), _TEXT_COUNTS[-1]))


def training_seconds(system: str, sentences: Sequence[Sentence]) -> float:
    return _costs(system, sentences)[0]


def texts_per_second(system: str, sentences: Sequence[Sentence]) -> float:
    return _costs(system, sentences)[1]


def name_of(recipe: Recipe) -> str:
    prompt = f"{recipe.format} {recipe.decoding} {recipe.retrieval}".removesuffix(" bm25")
    return recipe.name or (prompt if recipe.asks_a_model else recipe.system)


def duration(seconds: float) -> str:
    return f"{max(1, seconds):.0f} s" if seconds < 90 else f"{seconds / 60:,.0f} min"


def _names_prompts(study: Study) -> bool:
    return bool(study.formats or study.decoding or study.retrieval or study.presets or study.recipes)


def _encoders(split: EvaluationSplit, recipes: Sequence[Recipe]) -> tuple[list[Recipe], list[str]]:
    """Each suitable encoder on the CRF's sentences, the small one first, and why others cannot run."""
    if missing_libraries():
        return [], ["No encoder competes, since torch is missing. Install slotbench with its `local` extra."]
    errors = {each: _load_error(each.model) for each in suitable_encoders(split.pool.sentences)}

    def runnable() -> Iterator[Recipe]:
        for option in (each for each in errors if not errors[each]):
            yield from (for_system(option.system, each) for each in recipes if each.system == "crf")

    notes = [f"{option.system} is left out. {error}" for option, error in errors.items() if error]
    return [each for each in runnable() if each not in recipes], notes


def _load_error(model: str) -> str | None:
    try:
        checked_config(model)
    except SlotbenchError as error:
        return str(error)
    return None


def _seconds(recipe: Recipe, split: EvaluationSplit) -> float:
    sentences = split.pool.limited(recipe).sentences
    if (folds := split.folds_for(is_trained(recipe)) or 1) > 1:
        sentences = [each for row, each in enumerate(sentences) if row % folds]
    training = training_seconds((guide_of(recipe) or recipe).system, sentences)
    return folds * training + len(split.sample) / texts_per_second(recipe.system, sentences)


def _costs(system: str, sentences: Sequence[Sentence]) -> tuple[float, float]:
    """Estimates of the seconds that it trains, and of the texts that it labels in a second."""
    name, _, model = system.partition(":")
    if name == "encoder" and (options := suitable_encoders(sentences)):
        model = model or default_encoder(sentences)
        option = next((each for each in options if each.model == model), options[-1])
        return option.training_seconds, option.texts_per_second
    if name == "crf":
        return seconds_to_train(sentences), math.inf
    return 0, _PROMPTS_A_SECOND if name == Recipe.system else math.inf
