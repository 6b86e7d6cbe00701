"""Trying candidates one at a time within a time budget, and then the students of the best one."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate

from ...analysis import Selection
from ...analysis.counts import INTENT_METRICS
from ...analysis.selection import HOPELESS_F1, choose
from ...analysis.wording import METRIC_NAMES
from ..config.recipe import Recipe
from ..config.study import Study
from ..core import Sentence
from ..data.records import native_record
from ..digest import short_id
from ..errors import RunInterrupted, SlotbenchError
from ..extraction.documents import Document
from ..progress import say
from ..retrieval.pool import Pool
from ..retrieval.split import EvaluationSplit
from ..runs.silver import silver_path, stored_silver, write_silver
from ..systems import for_system
from . import auto
from .candidates import Candidate, make_candidate, rivals_among
from .session import Session
from .silver import Silver, from_teacher, unlabelled_texts

_FIRST_ROUND = 50


async def search(
    session: Session,
    study: Study,
    splits: Sequence[EvaluationSplit],
    tests: Sequence[EvaluationSplit | None] | None = None,
) -> None:
    """Runs a search for each model and split. `study` still names `auto`.

    `select` gives `tests`. The choices are then stored, and each is confirmed on its test split, if any.
    """
    texts = [unlabelled_texts(study, split) if study.unlabelled else [] for split in splits]
    # Each model and split gets an equal share, and what those before it have left.
    share, deadline = auto.share_of_budget(study, len(splits)), asyncio.get_running_loop().time()
    for model in session.models():
        with session.continuing_after_failure():
            async with session.using(model, may_fall_back=session.study.all_recipes()) as recipes:
                for number, split in enumerate(splits):
                    deadline += share
                    searching = Search(session, study, deadline, selecting=tests is not None)
                    await searching.run(split, recipes, texts[number], share)
                    if test := tests and tests[number]:
                        began = asyncio.get_running_loop().time()
                        await searching.confirm(test)
                        deadline += asyncio.get_running_loop().time() - began


class Search:
    """One model's prompts and the taggers, on one split."""

    def __init__(self, session: Session, study: Study, deadline: float, *, selecting: bool) -> None:
        self._session, self._study, self._deadline, self._selecting = session, study, deadline, selecting
        self._rivals: list[Candidate] = []
        """The candidates that have a score and may win, including the dropped ones."""
        self._best: Candidate | None = None
        self._teacher_and_texts: tuple[Recipe, Sequence[Document]] | None = None
        """The recipe of the students' teacher, and the texts that it labelled."""

    async def run(
        self, split: EvaluationSplit, recipes: Sequence[Recipe], texts: Sequence[Document], seconds: float
    ) -> None:
        plan = auto.make_plan(self._study, split, recipes, seconds)
        say(str(plan))
        for note in plan.notes:
            self._session.add_note(note)
        candidates = self._session.candidates(plan.split, list(plan.seconds))
        rivals = rivals_among(candidates)
        for_students = seconds * auto.STUDENTS_SHARE
        deadline = self._deadline - (for_students if texts and seconds < math.inf else 0)
        for candidate in (each for each in candidates if not each.baseline):
            await self._try(candidate, deadline, may_win=candidate in rivals)
        if not self._best:
            raise RunInterrupted(
                "No candidate got a score within the time budget. Repeat the command to continue, or "
                "raise --time-budget."
            )
        # A candidate may also be a baseline, without the rules.
        unfinished = {each.spec.recipe for each in candidates if not each.baseline and self._missing(each)}
        if baselines := [each for each in candidates if each.baseline and each.spec.recipe not in unfinished]:
            await self._session.predict(baselines)
        if texts and self._best.system.runs_here:
            await self._distill(self._best, texts, for_students)

    async def confirm(self, test: EvaluationSplit) -> None:
        """Scores the winner on test. A student gets a teacher that has learned from that split's pool."""
        assert self._best
        recipe = self._best.spec.recipe
        if not (self._teacher_and_texts and self._best.silver and self._best.silver.by_pool):
            await self._session.predict(self._session.candidates(test, [recipe]))
            return
        teacher, *baselines = self._session.candidates(test, [self._teacher_and_texts[0]])
        silver = await self._silver(teacher, self._teacher_and_texts[1])
        await self._session.predict([self._student(recipe.system, teacher, silver), *baselines])

    async def _try(self, candidate: Candidate, deadline: float, may_win: bool = True) -> None:
        """Scores it, unless the time runs out. What it has stored or trained by then is kept."""
        session, recipe = self._session, candidate.spec.recipe
        if not self._missing(candidate) or (recipe.system == "crf" and not self._rivals):
            deadline = math.inf
        name, finished = auto.name_of(recipe), False
        try:
            work = partial(self._score, candidate, may_drop=may_win and self._selecting)
            finished = await self._in_time(name, work, deadline)
        except SlotbenchError as error:
            if recipe.asks_a_model or not self._rivals:
                raise
            session.add_problem(f"{name} failed: {error}")
        finally:
            if not finished:
                session.withdraw(candidate)
        if finished and may_win and session.all_answered([candidate]):
            self._rivals.append(candidate)
            self._choose(candidate)

    def _missing(self, candidate: Candidate) -> set[int]:
        return set(candidate.split.sample) - {row for row, _ in self._session.store.answers(candidate.cell)}

    async def _in_time(self, name: str, work: Callable[[], Awaitable[None]], deadline: float) -> bool:
        if asyncio.get_running_loop().time() < deadline:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline if deadline < math.inf else None):
                    await work()
                return True
        self._session.add_note(
            f"{name} did not fit in the time budget. Repeat the command to continue, or raise --time-budget."
        )
        return False

    async def _score(self, candidate: Candidate, may_drop: bool) -> None:
        session, sample = self._session, candidate.split.sample
        for rows in _rounds(candidate) if may_drop and self._best and not self._study.batch else [sample]:
            await session.predict([candidate], rows)
            if len(rows) == len(sample) or not session.all_answered([candidate]):
                return
            assert self._best
            best, other = self._selection([self._best, candidate]).candidates
            if not other.tied and other.delta <= -HOPELESS_F1:
                session.add_note(
                    f"{candidate.split.corpus.name}: {other.name} was dropped after {len(rows):,} sentences, "
                    f"{-other.delta:.1f} points behind {best.name}."
                )
                return

    def _choose(self, latest: Candidate) -> None:
        """The choice is stored after each candidate, so that a run which is stopped has one."""
        selection, id_of = self._selection(self._rivals), self._session.store.id_of
        self._best = next(each for each in self._rivals if id_of(each.cell) == selection.winner.cell)
        if self._selecting:
            self._session.add_selection(selection, self._best.cell)
        own = next(each for each in selection.candidates if each.cell == id_of(latest.cell))
        dropped = ", dropped" * (own.sentences < selection.winner.sentences)
        unit = METRIC_NAMES[selection.metric] if selection.metric in INTENT_METRICS else "F1"
        say(
            f"{own.name}: {own.f1:.1f} {unit} on {own.sentences:,} sentences{dropped}. "
            f"Best so far: {selection.winner.name}."
        )

    def _selection(self, candidates: Sequence[Candidate]) -> Selection:
        study, results = self._study, self._session.results(candidates)
        return choose(
            results,
            metric=study.metric,
            seed=study.seed,
            strategy="race" if results.cells["planned"].n_unique() > 1 else "max-on-dev",
            match=study.match,
            on_test=not self._selecting,
        )

    async def _distill(self, teacher: Candidate, texts: Sequence[Document], seconds: float) -> None:
        split, recipe = teacher.split, teacher.spec.recipe
        gold, folds = split.pool.limited(recipe).sentences, len(_pools(split))
        unlabelled = [Sentence(each.text) for each in texts]
        systems = auto.student_systems(self._study, split.pool.sentences or unlabelled)
        speed = auto.texts_per_second(recipe.system, gold or unlabelled)
        if recipe.asks_a_model and (log := self._session.store.cells()[teacher.cell]).seconds:
            speed = log.timed_sentences / log.seconds
        texts = texts[: auto.affordable_texts(systems, unlabelled, speed, seconds / folds)]
        sentences = [*gold, *unlabelled[: len(texts)]]
        training = sum(auto.training_seconds(system, sentences) for system in systems)
        say(
            f"{auto.name_of(recipe)} labels {len(texts):,} texts"
            f"{f' in each of {folds} folds' * (folds > 1)} "
            f"as training data for {' and '.join(systems)}. That takes "
            f"about {auto.duration(folds * (len(texts) / speed + training))}."
        )
        students: list[Candidate] = []

        async def label() -> None:
            silver = await self._silver(teacher, texts)
            students.extend(self._student(system, teacher, silver) for system in systems)

        try:
            await self._in_time("The teacher's labelling", label, self._deadline)
        except SlotbenchError as error:
            self._session.add_problem(f"No student was trained. {error}")
        self._teacher_and_texts = recipe, texts
        for student in students:
            await self._try(student, self._deadline)

    async def _silver(self, teacher: Candidate, texts: Sequence[Document]) -> Silver:
        """Has the teacher of each fold label the texts, unless the run folder holds its labels."""
        session, split, cell = self._session, teacher.split, teacher.cell
        source = short_id([cell.model, cell.recipe.id, [each.text for each in texts]])
        folder, ids, by_pool = session.store.folder, [], {}
        for pool in _pools(split):
            system = teacher.system_on(pool)
            learned = list(map(native_record, system.learned_from))
            version = [dict(system.identity), system.labels, cell.corpus, cell.rules]
            id = short_id([source, version, learned])
            if not silver_path(folder, id).exists():
                found = await session.label(system, texts, split.corpus.split_over)
                given = teacher.silver.sentences if teacher.silver else ()
                sentences = [*given, *from_teacher(found, split.corpus, split.sentences)]
                if cell.system == "function":  # it may have changed, so it is asked every time
                    id = short_id(list(map(native_record, sentences)))
                write_silver(silver_path(folder, id), sentences)
            ids.append(id)
            by_pool[pool] = stored_silver(silver_path(folder, id))
        model = f"{teacher.spec.builder.model.name} " if teacher.spec.builder else ""
        origin = f"from its teacher, {model}{auto.name_of(cell.recipe)}"
        return Silver(source, ids[0], next(iter(by_pool.values())), origin, by_pool)

    def _student(self, system: str, teacher: Candidate, silver: Silver) -> Candidate:
        recipe = replace(for_system(system, teacher.spec.recipe), name=f"{system} student")
        return make_candidate(self._session.study, teacher.split, recipe, None, silver=silver)


def _pools(split: EvaluationSplit) -> list[Pool]:
    """One for each fold, in an order that does not depend on the sample."""
    return list(dict.fromkeys(split.pool_of(row, trained=True) for row in sorted(split.sample)))


def _rounds(candidate: Candidate) -> list[Sequence[int]]:
    """Growing sets of rows, ending with the whole sample.

    A tagger's cost is its training, so its sets grow by one fold at a time.
    """
    split, sample = candidate.split, candidate.split.sample
    if candidate.spec.recipe.asks_a_model:
        sizes = (_FIRST_ROUND * 2**number for number in range(4))
        return [*(sample[:size] for size in sizes if size < len(sample)), sample]
    folds = ([row for row in sample if split.pool_of(row, trained=True) is pool] for pool in _pools(split))
    return list(accumulate(folds))
