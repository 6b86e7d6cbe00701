"""Which baselines a run gets, how much each may train, and their training while requests are in flight."""

import asyncio
import os
from collections.abc import Sequence
from dataclasses import replace

from ..blocking import in_background
from ..config.recipe import Recipe
from ..config.study import Study
from ..progress import say
from ..retrieval.split import EvaluationSplit
from ..rules import NO_RULES
from ..runs.cells import Cell
from ..runs.store import Store
from ..systems import for_system, guide_of, system_class
from ..systems.system import System
from .candidates import Candidate, make_candidate

# A baseline's estimated training seconds, by the minimum size of the run in sentences x candidates x models.
# The steps are few, so that similar runs share one trained baseline.
_BUDGETS = {0: 5, 100: 10, 200: 20, 400: 30, 30_000: 60, 100_000: 120}
_MAX_WORKERS = 4
_SECONDS_BEFORE_A_MESSAGE = 1


def baselines_of(study: Study, split: EvaluationSplit, recipes: Sequence[Recipe]) -> list[Candidate]:
    """The baselines, which learn from the same sentences as the recipes. Every guide is a baseline too."""
    if not (split.pool.labels or any(recipe.intents for recipe in recipes)):
        return []
    guides = list(filter(None, map(guide_of, recipes)))
    # Another tool's system has no training sample, so it would bring baselines that learn from all of train.
    learners = [recipe for recipe in recipes if not system_class(recipe.system).external] or recipes
    wanted = [for_system(name, recipe) for recipe in learners for name in study.baselines] + guides
    baselines = [
        make_candidate(study, split, recipe, None, baseline=True)
        for recipe in dict.fromkeys(wanted)
        if recipe.shots and recipe not in recipes
    ]
    seconds = _training_budget(study, split, recipes)
    # The user asked for a guide, and it is trained in full anyway.
    return [each if each.spec.recipe in guides else _subsampled(each, seconds) for each in baselines]


def without_rules(study: Study, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Each tagger that the rules change, as a baseline without them, so that the report shows their gain."""
    return [
        replace(each, spec=replace(each.spec, rules=NO_RULES), baseline=True)
        for each in candidates
        if study.baselines and each.trained and not each.spec.builder
        if each.spec.rules.direct or (each.spec.rules.names and each.system.learns_from_rules)
    ]


def _training_budget(study: Study, split: EvaluationSplit, recipes: Sequence[Recipe]) -> int:
    """Seconds of training for a baseline. They follow the run's size, so that no clock decides a score."""
    models = len(study.all_models())
    size = len(split.sample) * sum(models if recipe.asks_a_model else 1 for recipe in recipes)
    return max(seconds for minimum, seconds in _BUDGETS.items() if size >= minimum)


def _subsampled(baseline: Candidate, seconds: float) -> Candidate:
    """The baseline, trained on a sample if all of its sentences would take longer."""
    recipe, split = baseline.spec.recipe, baseline.split
    folds = split.folds_for(baseline.trained)
    sentences = split.pool.limited(recipe).sentences
    if not (sample := system_class(recipe.system).sentences_within(seconds / (folds or 1), sentences)):
        return baseline
    if folds and not split.folds and 2 * sample <= len(sentences):
        # Where half of the corpus holds the whole sample, two folds give models as strong as five would.
        halved = replace(split, folds=2)
        pools = {halved.pool_of(row, trained=True) for row in range(len(split.sentences))}
        if all(len(pool.limited(recipe).sentences) >= sample for pool in pools):
            split = halved
    return replace(baseline, spec=replace(baseline.spec, sample=sample), split=split)


class BackgroundTraining:
    """Trains baselines while the run goes on, and remembers which sentences they have yet to label."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rows: dict[Candidate, list[int]] = {}
        self._tasks: dict[Cell, dict[System, asyncio.Task[None]]] = {}
        self._workers = asyncio.Semaphore(min(_MAX_WORKERS, os.cpu_count() or 1))

    def start(self, baseline: Candidate, rows: Sequence[int]) -> None:
        """Trains only the folds whose predictions the run folder lacks."""
        self._rows.setdefault(baseline, []).extend(rows)
        answered = {row for row, _ in self._store.answers(baseline.cell)}
        tasks = self._tasks.setdefault(baseline.cell, {})
        for system in (baseline.system_for(row) for row in rows if row not in answered):
            if system not in tasks:
                tasks[system] = asyncio.create_task(self._train(system))

    @property
    def pending(self) -> dict[Candidate, list[int]]:
        return {baseline: list(dict.fromkeys(rows)) for baseline, rows in self._rows.items()}

    async def wait_for(self, baseline: Candidate) -> None:
        tasks = self._tasks[baseline.cell].values()
        if tasks and (await asyncio.wait(tasks, timeout=_SECONDS_BEFORE_A_MESSAGE))[1]:
            say(f"Waiting for the baseline {baseline.cell.system} to finish training.")
        for task in tasks:
            await task

    async def stop(self) -> None:
        """Cancels the training that is left, and forgets every baseline."""
        tasks = [task for by_system in self._tasks.values() for task in by_system.values()]
        self._rows, self._tasks = {}, {}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _train(self, system: System) -> None:
        async with self._workers:
            await in_background(system.train_ahead)
