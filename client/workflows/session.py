"""The steps of `evaluate` and `select`: connect to a model, make the candidates, predict, and report."""

import re
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from ...analysis import Results, Selection
from ...analysis.counts import INTENT_METRICS
from ..blocking import in_background
from ..config.recipe import Recipe
from ..config.study import Study
from ..config.study_settings import PAPER_FORMATS
from ..core import Corpus
from ..data.origin import no_span_message
from ..errors import InputError, RunInterrupted, SlotbenchError
from ..extraction.documents import Document
from ..extraction.result import Extraction, extraction_of
from ..extraction.streaming import label_in_order
from ..llm.backend import Backend
from ..llm.hosting import check_access
from ..llm.limits import Budget, BudgetSpent
from ..llm.model import Model
from ..llm.requests import RequestBuilder
from ..llm.usage import Usage
from ..progress import counted, progress_bar, say
from ..retrieval.split import EvaluationSplit
from ..runs.batches import BatchRequester, Workload, requester_for
from ..runs.cells import Cell
from ..runs.folder import DATABASE_NAME, writing
from ..runs.recording import Recording
from ..runs.requester import Requester
from ..runs.results import results_of
from ..runs.reuse import identify
from ..runs.run import Run, finish
from ..runs.runner import Runner
from ..runs.store import SpotCheck, Store
from ..systems import guide_of, is_trained, system_class
from ..systems.connect import connect
from ..systems.prompt.system import allowed_labels
from ..systems.system import NO_INTENTS, System
from .baselines import BackgroundTraining, baselines_of, without_rules
from .candidates import Candidate, candidate_recipes, make_candidate, without_training_sentences
from .old_models import first_answers, spot_checks_of
from .silver import silver_from_file

Group = Sequence[Candidate]
"""Candidates on the same split of one corpus."""
Rows = Sequence[int] | None
"""Rows of that split. None stands for its whole sample."""


def run_folder(study: Study, corpora: Sequence[Corpus]) -> Path:
    names = "+".join(dict.fromkeys(re.sub(r"[^\w.-]+", "-", corpus.name) for corpus in corpora))
    return Path(study.out or Path("runs", names[:80]))


@contextmanager
def open_session(study: Study, splits: Sequence[EvaluationSplit], folder: Path) -> Iterator["Session"]:
    """Checks the study before it makes a folder or loads a model."""
    recipes = candidate_recipes(study)
    _check_systems(study, splits, recipes)
    models = study.all_models() if any(recipe.asks_a_model for recipe in recipes) else []
    check_access(models)
    if len(recipes) > len(PAPER_FORMATS):
        each_model = f", with each of {len(study.all_models())} models" if len(study.all_models()) > 1 else ""
        sentences = sum(len(split.sample) for split in splits)
        say(
            f"{counted(len(recipes), 'candidates')} on {counted(sentences, 'sentences')}{each_model}. "
            "To count the tokens without running, add --dry-run."
        )
    with writing(folder) as store:
        for split in splits:
            store.add_corpus(split.corpus)
        store.commit()
        session = Session(study, store, recipes, models)
        for corpus in (split.corpus for split in splits):
            if corpus.intents and not any(recipe.intents for recipe in recipes):
                session.add_note(f"{corpus.name} has intents. --intents predicts and scores them too.")
        yield session


class Session:
    """One command's work in one run folder. The methods are in the order that `evaluate` calls them."""

    def __init__(self, study: Study, store: Store, recipes: Sequence[Recipe], models: list[Model]) -> None:
        self.study = study
        self.store = store
        self._recipes = recipes
        self._models = models
        self._budget = Budget(study.token_budget or float("inf"))
        self._background = BackgroundTraining(store)
        # These belong to the current model.
        self._model = Model()
        self._builder: RequestBuilder | None = None
        self._requester = Requester(None, store)
        # These go into the report.
        self._planned: dict[Cell, set[int]] = {}
        self._selections: dict[tuple[str | None, str], Selection] = {}
        self._notes = [
            f"{name} makes no difference to any of these recipes." for name in study.idle_settings()
        ]
        self._problems: list[str] = []
        self._usage: list[Usage] = []
        self._errors: list[SlotbenchError] = []

    def models(self) -> Iterator[Model]:
        """Each model, until the token budget is spent. A study of taggers alone gets one placeholder."""
        for model in self._models or [Model()]:
            if any(isinstance(error, BudgetSpent) for error in self._errors):
                self.add_problem("Not started, since the token budget is spent.", model.name)
            else:
                yield model

    @contextmanager
    def continuing_after_failure(self) -> Iterator[None]:
        """A model's failure becomes a problem in the report, so that the other models still run."""
        try:
            yield
        except SlotbenchError as error:
            if not self._models or (len(self._models) == 1 and not self._planned):
                raise
            self._errors.append(error)
            self.add_problem(str(error))

    @asynccontextmanager
    async def using(self, model: Model, may_fall_back: Collection[Recipe]) -> AsyncIterator[Sequence[Recipe]]:
        """Connects, and yields the recipes that the model can run. Background baselines finish on exit."""
        self._model = model
        async with connect(
            model,
            self._recipes,
            may_fall_back=may_fall_back,
            limits=self.study,
            budget=self._budget,
            server_log=self.store.folder / "server.log",
        ) as connected:
            if backend := connected.backend:
                await self._use_backend(backend)
            if not connected.recipes:
                raise InputError(" ".join(connected.problems))
            self._notes += connected.notes
            for problem in connected.problems:
                self.add_problem(problem, backend.builder.model.name if backend else None)
            try:
                yield connected.recipes
                await self._finish_background_baselines()
            finally:
                await self._background.stop()
                if backend:
                    self._store_author(backend)

    def candidates(self, split: EvaluationSplit, recipes: Sequence[Recipe]) -> list[Candidate]:
        """A candidate for each recipe, followed by the baselines.

        A sentence that any candidate's model was fine-tuned on is left out for all of them.
        """
        study, builder = self.study, self._builder
        silver = silver_from_file(study, split, self.store.folder)
        candidates = [make_candidate(study, split, recipe, builder, silver=silver) for recipe in recipes]
        unseen = without_training_sentences(split, candidates)
        if unseen is not split:
            self._notes.append(
                f"{split.corpus.name} {split.name}: left out {counted(len(unseen.left_out), 'texts')} "
                "that a model or its teacher was trained on."
            )
            candidates = [make_candidate(study, unseen, recipe, builder, silver=silver) for recipe in recipes]
        candidates += baselines_of(study, unseen, [each.spec.recipe for each in candidates])
        return candidates + without_rules(study, candidates)

    def plan(self, candidates: Group, rows: Rows = None) -> None:
        """Stores which rows each candidate must predict. Its cell is incomplete until all are answered."""
        for candidate in candidates:
            # Nothing tells whether a user's function, or the model behind it, has changed.
            if candidate.cell.system == "function" and candidate.cell not in self._planned:
                self.store.forget_predictions(candidate.cell)
            planned = self._planned.setdefault(candidate.cell, set())
            planned.update(_rows_of(candidates, rows))
            self.store.plan(candidate.cell, planned, self.study.seed)
        self.store.commit()

    def withdraw(self, candidate: Candidate) -> None:
        """Leaves an unfinished candidate out of the report."""
        self._planned.pop(candidate.cell, None)
        self.store.withdraw_plan(candidate.cell)

    async def fetch_batches(self, groups: Sequence[Group], rows: Rows = None) -> None:
        """With `--batch`, gets the missing replies of all the groups in one wait. Otherwise does nothing."""
        if isinstance(self._requester, BatchRequester):
            workloads = [
                Workload(partial(self._unanswered, group, rows), group[0].split.corpus.split_over)
                for group in groups
            ]
            await self._requester.prefetch(workloads)

    async def predict(self, candidates: Group, rows: Rows = None) -> None:
        """Stores each candidate's predictions for the rows, unless the run folder has them.

        Prompted models run together with the untrained systems, which share their examples. Each tagger
        runs alone, so that its speed can be measured. A baseline tagger trains while requests are sent.
        """
        rows = _rows_of(candidates, rows)
        self.plan(candidates, rows)
        prompted = [each for each in candidates if each.cell.model]
        taggers = [each for each in candidates if each.trained and not each.cell.model]
        untrained = [each for each in candidates if not (each.trained or each.cell.model)]
        # A guide cannot train in the background, since the requests depend on it.
        guides = {guide_of(each.cell.recipe) for each in prompted}
        background = [
            each for each in taggers if prompted and each.baseline and each.cell.recipe not in guides
        ]
        for baseline in background:
            self._background.start(baseline, rows)
        await self.fetch_batches([candidates], rows)
        if untrained or prompted:
            await self._run(untrained + prompted, rows)
        for tagger in taggers:
            if tagger not in background:
                await self._run([tagger], rows, f", {tagger.cell.system}")

    async def label(
        self, system: System, texts: Sequence[Document], split_over: int | None
    ) -> list[Extraction]:
        """Has a teacher label texts that are in no split. The run folder keeps a model's replies."""
        await in_background(system.prepare)
        backend = self._requester.backend if system.recipe.asks_a_model else None
        if backend and isinstance(self._requester, BatchRequester):
            workload = Workload(lambda: ((system, each.text, None) for each in texts), split_over)
            await self._requester.prefetch([workload])
        found: list[Extraction] = []

        async def keep(results: list[Extraction]) -> None:
            found.extend(results)

        with (
            progress_bar("The teacher labels", len(texts), "texts") as bar,
            backend.usage.timed() if backend else nullcontext(),
        ):
            runner = Runner(self._requester, split_over)
            await self.store.committing(label_in_order(runner, system, texts, keep, bar, extraction_of))
        if failed := sum(each.transient for each in found):
            raise RunInterrupted(f"{failed:,} unlabelled texts got no answer from the teacher.")
        return found

    def all_answered(self, candidates: Group) -> bool:
        return all(
            self._planned[each.cell] <= {row for row, _ in self.store.answers(each.cell)}
            for each in candidates
        )

    def results(self, candidates: Group) -> Results:
        """Their predictions on the rows that this command planned, whatever else the folder holds."""
        scope = {each.cell: self._planned[each.cell] for each in candidates}
        return results_of([self.store], scope).resampling(self.study.resample)

    def add_selection(self, selection: Selection, winner: Cell) -> None:
        """Stores the selection, in place of any earlier one for the same model and corpus."""
        model = self._builder.model.id if self._builder else None
        self._selections[model, winner.corpus] = selection
        self.store.add_selection(model, winner.corpus, selection.to_dict())

    def add_note(self, note: str) -> None:
        self._notes.append(note)

    def report(self) -> Run:
        """Scores all that was planned, and writes the report."""
        if not self._planned:
            raise type(self._errors[0])("No model gave a result. The messages above say why.")
        selections = list(self._selections.values())
        run = finish(
            self.store, self._planned, self.study, selections, self._notes, self._problems, self._usage
        )
        if run.complete and self.study.against is not None:
            self._finish_regression_check()
        return run

    async def _run(self, group: Group, rows: Sequence[int], title_suffix: str = "") -> None:
        split = group[0].split
        recording = Recording(self.store, self._requester, split)
        title = f"{split.corpus.name} {split.name}{title_suffix}"
        await recording.run({each.cell: each.system_for for each in group}, rows, title)
        if recording.failure:
            self.add_problem(f"Some requests never succeeded. The last: {recording.failure}")
        if refusal := self._requester.refusal_of_all():
            self.add_problem(
                f"The server refused every request of a recipe, so none counts. It said: {refusal}"
            )

    async def _finish_background_baselines(self) -> None:
        for baseline, rows in self._background.pending.items():
            await self._background.wait_for(baseline)
            await self._run([baseline], rows, f", {baseline.cell.system}")

    def _unanswered(self, group: Group, rows: Rows) -> Iterator[tuple[System, str, int]]:
        """The unanswered texts, row by row, so that a run stopped by its budget has a fair sample."""
        prompted = [each for each in group if each.cell.model]
        answered = {each: {row for row, _ in self.store.answers(each.cell)} for each in prompted}
        for row, candidate in product(_rows_of(group, rows), prompted):
            if row not in answered[candidate]:
                yield candidate.system_for(row), candidate.split.sentences[row].text, row

    async def _use_backend(self, backend: Backend) -> None:
        served, store, earlier = backend.builder.model, self.store, self.store.models()

        def builder_for(id: str) -> RequestBuilder:
            return replace(backend.builder, model=replace(served, stored_id=id))

        async def rebuild(id: str) -> Sequence[SpotCheck]:
            answered = first_answers(self.study, store, builder_for(id))
            return await in_background(partial(spot_checks_of, answered))

        name = self._model.name or served.name
        if not self._model.url and Path(name).is_dir():
            name = str(Path(name).resolve())
        access, checking = self._model.to_dict() | {"name": name}, self.study.against is not None
        model = await identify(backend, store, access=access, regression_check=checking, rebuild=rebuild)
        self._builder = builder_for(model.id)
        self._requester = requester_for(backend, store, model, store.folder / DATABASE_NAME)
        self._usage.append(backend.usage)
        # A prompt that was too long may fit now.
        resized = model.id in earlier and earlier[model.id].context_length != served.context_length
        if resized or self.study.resend_rejected:
            store.forget_refusals(model.id)

    def _store_author(self, backend: Backend) -> None:
        """Stores the model name that the replies stated. The earlier probes may not have stated one."""
        assert self._builder
        id = self._builder.model.id
        self.store.add_model(id, replace(self.store.models()[id], author=backend.identity.author))

    def _finish_regression_check(self) -> None:
        """Marks the check as finished, so that the next one asks the servers again instead of resuming."""
        used = {cell.model for cell in self._planned}
        for id, record in self.store.models().items():
            if id in used:
                self.store.add_model(id, replace(record, regression_check="finished"))
        self.store.commit()

    def add_problem(self, cause: str, model_name: str | None = None) -> None:
        model_name = model_name or self._model.name
        problem = f"{model_name}: {cause}" if model_name else cause
        if problem not in self._problems:
            self._problems.append(problem)
            say(problem)


def _rows_of(group: Group, rows: Rows) -> Sequence[int]:
    return group[0].split.sample if rows is None else rows


def _check_gold(study: Study, split: EvaluationSplit, recipes: Sequence[Recipe]) -> None:
    """Raises InputError if the split lacks the spans or the intents that the study would score."""
    name, gold = f"The {split.name} split of {split.corpus.name}", [s for s in split.sentences if s.is_gold]
    if study.metric not in INTENT_METRICS and not any(each.spans for each in gold):
        raise InputError(f"{no_span_message(len(gold), name)} --metric intent scores their intents alone.")
    if any(each.intents for each in recipes) and not any(split.sentences[row].intent for row in split.sample):
        raise InputError(
            f"{name} has no intents to score. Add a field or column named `intent`, or leave out --intents."
        )


def _check_systems(study: Study, splits: Sequence[EvaluationSplit], recipes: Sequence[Recipe]) -> None:
    """Raises InputError for an unknown baseline or guide, or a system that cannot label a split."""
    for name in study.baselines:
        system_class(name)
    # A folder or a running server may hold a tuned model, which brings its own labels.
    untuned = all(
        model.name and not model.url and not Path(model.name).is_dir() for model in study.all_models()
    )
    if study.silver and not any(map(is_trained, recipes)):
        raise InputError("--silver is for systems that are trained. Add one, as in --systems crf.")
    for split in splits:
        _ = without_training_sentences(split, []).sample  # raises if no gold sentence can be scored
        _check_gold(study, split, recipes)
    for split, recipe in product(splits, recipes):
        guide_of(recipe)
        if not recipe.asks_a_model:
            texts = [split.sentences[row].text for row in split.sample]
            make_candidate(study, split, recipe, None).system.check(texts)
        elif untuned:
            if recipe.intents and not any(each.intent for each in split.pool.sentences):
                raise InputError(NO_INTENTS)
            allowed_labels(recipe, split.pool)
