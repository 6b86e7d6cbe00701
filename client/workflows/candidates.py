"""From recipes to the systems that label an evaluation split. Nothing here is stored or sent."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from ..config.recipe import Recipe
from ..config.study import Study
from ..data import windows
from ..data.copies import copy_key_of
from ..data.teachers import seen_by_teachers, was_seen
from ..digest import text_id
from ..errors import InputError
from ..llm.handshake import ServedModel
from ..llm.requests import RequestBuilder
from ..retrieval.pool import Pool
from ..retrieval.split import EvaluationSplit, sentences_of
from ..rules import NO_RULES
from ..runs.cells import Cell, documents_digest
from ..runs.store import corpus_checksum
from ..systems import guide_of, is_trained, learns_from_rules, make_system, system_class
from ..systems.system import System, SystemSpec
from ..systems.training import silver_notes
from .silver import Silver

BY_TEACHER = (
    "The teacher that labelled the silver data was trained on these sentences, so its students' scores "
    "would be too high. Use a teacher that has seen only train, or score other sentences."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A recipe on an evaluation split. Under cross-validation, it has one system for each fold."""

    spec: SystemSpec
    split: EvaluationSplit
    baseline: bool = False
    silver: Silver | None = None

    @cached_property
    def trained(self) -> bool:
        return is_trained(self.spec.recipe)

    @cached_property
    def system(self) -> System:
        """The system with the whole pool of examples. It describes the cell, and `system_for` predicts."""
        return self.system_on(self.split.pool)

    def system_for(self, row: int) -> System:
        """The system that labels this row. It was not trained on the row's sentence."""
        return self.system_on(self.split.pool_of(row, self.trained))

    @cached_property
    def cell(self) -> Cell:
        """The key under which the run folder stores this candidate's predictions."""
        system, builder = self.system, self.spec.builder
        folds = self.split.folds_for(self.trained)
        return Cell(
            model=builder.model.id if builder else None,
            corpus=_checksum(self.split),
            split=self.split.name,
            recipe=self.spec.recipe,
            reply_format=system.reader.format.name if system.reader else "json",
            labels=system.labels,
            adaptations=tuple(builder.as_used_by(self.spec.recipe.sampling).adaptations) if builder else (),
            identity={
                **system.identity,
                **system.intents_identity,
                **({"windows": windows.VERSION} if self.split.has_windows else {}),
                **({"silver": self.silver.file} if self.silver else {}),
            },
            folds=folds,
            documents=documents_digest(self.split.corpus, self.split.name) if folds else None,
            baseline=self.baseline,
            sample=self.spec.sample,
            rules=self.spec.rules.id if self.spec.rules else None,
            intents=system.reader.intents if system.reader else (),
            notes=tuple(self._notes()),
        )

    def _notes(self) -> Iterator[str]:
        spec = self.spec
        yield from self.system.notes
        if silver := self.silver:
            yield (
                f"{spec.recipe.name or (guide_of(spec.recipe) or spec.recipe).system} also learned "
                f"{len(silver.sentences):,} model-labelled sentences {silver.origin}."
            )
        if spec.builder:
            model = spec.builder.model
            yield from silver_notes(model.name, model.tuning)
            if model.tuning and "texts" not in model.tuning:
                yield (
                    f"{model.name} does not list its training sentences, so they can be left out only of "
                    f"the corpus that it was tuned on, {model.tuning.get('data')}."
                )
        yield from self._notes_on_rules()
        if spec.sample:
            yield (
                f"{self.split.corpus.name}: to keep the run quick, the baseline {spec.recipe.system} "
                f"learned from only {spec.sample:,} sentences, which understates it. "
                f"--systems {spec.recipe.system} trains on all of them."
            )

    def _notes_on_rules(self) -> Iterator[str]:
        rules, corpus, system = self.spec.rules, self.split.corpus, self.system
        if unscored := sorted(system.direct_labels and system.direct_labels - corpus.labels):
            yield (
                f"{corpus.name} has no gold {', '.join(unscored)} spans, so the rules' matches with those "
                "labels are not scored."
            )
        if rules.names and not (self.baseline or system.direct_labels or learns_from_rules(self.spec.recipe)):
            yield (
                "Only the CRF learns from word lists and patterns. For other systems to label their matches, "
                "name them under `direct` in the file of --rules."
            )

    @cached_property
    def _systems(self) -> dict[Pool, System]:
        return {}

    def system_on(self, pool: Pool) -> System:
        if pool not in self._systems:
            spec = replace(self.spec, pool=pool)
            self._systems[pool] = make_system(self.silver.added_to(spec) if self.silver else spec)
            self._systems[pool].expect(self.split.texts)
        return self._systems[pool]


def candidate_recipes(study: Study) -> list[Recipe]:
    """The study's distinct recipes, each with only the settings that its system uses."""
    recipes = (system_class(recipe.system).own_settings(recipe) for recipe in study.all_recipes())
    return list(dict.fromkeys(recipes))


def make_candidate(
    study: Study,
    split: EvaluationSplit,
    recipe: Recipe,
    builder: RequestBuilder | None,
    baseline: bool = False,
    silver: Silver | None = None,
) -> Candidate:
    builder = builder if recipe.asks_a_model else None
    silver = silver if is_trained(recipe) else None
    recipe = replace(recipe, silver=silver.source if silver else None)
    rules = split.corpus.rules if system_class(recipe.system).runs_here else NO_RULES
    spec = SystemSpec(recipe, split.pool, split.corpus.task, builder, reading=study.reading, rules=rules)
    return Candidate(spec, split, baseline, silver)


def rivals_among(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that may win: not baselines, repeats, or the smaller sizes of a learning curve."""

    def size(each: Candidate) -> float:
        return each.cell.recipe.train_size or math.inf

    first = [each for each in candidates if not (each.baseline or each.cell.recipe.repeat)]
    largest = max((size(each) for each in first if not each.system.external), default=math.inf)
    return [each for each in first if size(each) >= largest]


def without_training_sentences(split: EvaluationSplit, candidates: Sequence[Candidate]) -> EvaluationSplit:
    """The split without the sentences that a candidate's model, or its teacher, was trained on."""
    seen = set[str]()
    by_teachers = seen_by_teachers(split.pool.sentences, split.corpus)
    for candidate in candidates:
        seen.update(candidate.system.already_seen)
        if candidate.silver:
            by_teachers |= seen_by_teachers(candidate.silver.sentences, split.corpus)
        if candidate.spec.builder:
            seen.update(_assumed_seen(candidate.spec.builder.model, split))
    return without_texts(without_texts(split, by_teachers, BY_TEACHER), seen, "Score another split.")


def without_texts(split: EvaluationSplit, seen: Collection[str], advice: str) -> EvaluationSplit:
    """Raises InputError, with the advice, if no sentence is left."""
    limit = split.corpus.split_over
    known = (each for sentences in split.corpus.splits.values() for each in sentences if seen)
    key = copy_key_of(split.corpus)
    copies = {key(each.text) for each in known if was_seen(each, seen, limit)}
    found = {
        text_id(each.text) for each in split.sentences if seen and each.is_gold and key(each.text) in copies
    }
    if not found:
        return split
    unseen = replace(split, left_out=found.union(split.left_out))
    if not unseen.sample:
        raise InputError(f"Every {split.name} sentence of {split.corpus.name} was trained on. {advice}")
    return unseen


def _assumed_seen(model: ServedModel, split: EvaluationSplit) -> set[str]:
    """A tuned model that does not list its training sentences may have seen all of its corpus's train."""
    tuning, corpus = model.tuning, split.corpus
    if not tuning or "texts" in tuning or tuning.get("data") != corpus.name:
        return set()
    if split.seed:  # it was tuned under seed 0, and another seed may split the corpus differently
        raise InputError(
            f"{model.name} does not list its training sentences, so with --seed {split.seed} it might be "
            "scored on them. Give --seed 0, or run `client finetune` again into a new folder."
        )
    return {text_id(sentence.text) for sentence in sentences_of(corpus, "train")}


@lru_cache(4)
def _checksum(split: EvaluationSplit) -> str:
    return corpus_checksum(split.corpus)
