"""One command's work in one run folder: each model in turn, and a record of what was asked."""

import re
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import product
from pathlib import Path

from ...analysis import Results, Selection
from ..backends.backend import Session, open_session
from ..backends.hosting import check_access
from ..backends.sender import Budget, BudgetSpent
from ..backends.usage import Usage
from ..config.recipe import Recipe
from ..config.study import Model, Study
from ..errors import InputError, SlotbenchError
from ..examples.target import Target
from ..progress import progress_bar, say
from ..runner.plan import question_blocks
from ..runner.runner import Inbox
from ..runs.folder import writing
from ..runs.records import Cell, ModelRecord
from ..runs.results import results_of
from ..runs.run import Run, finish
from ..runs.store import Store
from ..systems.copy import FLOOR_FORMAT, floors_of
from ..systems.prompted.system import Asker, allowed_labels

Askers = Mapping[Cell, Asker]


class Bench:
    def __init__(self, study: Study, store: Store, targets: Sequence[Target]) -> None:
        self.study = study
        self.store = store
        self.notes: list[str] = []
        self.problems: list[str] = []
        self.selections: list[Selection] = []
        self._usage: list[Usage] = []
        self._scope: dict[Cell, set[int]] = {}
        self._checksums = {id(target.corpus): store.add_corpus(target.corpus) for target in targets}
        store.commit()

    async def with_each_model(
        self, work: Callable[[Session, list[Recipe]], Awaitable[None]], *, may_stand_in: Collection[Recipe]
    ) -> Run:
        """A model that fails does not stop the rest. Raises only if nothing at all could be asked."""
        study, errors = self.study, []
        budget = Budget(study.token_budget or float("inf"))
        models, log = study.all_models(), self.store.folder / "server.log"
        for number, model in enumerate(models):
            try:
                async with open_session(model, study.all_recipes(), study, budget, log) as session:
                    self._record(model, session)
                    self._usage.append(session.usage)
                    await work(session, await self._possible_recipes(session, may_stand_in))
                    if session.sender.last_failure:
                        self._problem(
                            model, f"Some requests never succeeded. The last: {session.sender.last_failure}"
                        )
            except SlotbenchError as error:
                if len(models) == 1 and not self._scope:
                    raise
                errors.append(error)
                self._problem(model, str(error))
                if isinstance(error, BudgetSpent):
                    for skipped in models[number + 1 :]:
                        self._problem(skipped, "Not started, since the token budget is spent.")
                    break
        if not self._scope:
            raise type(errors[0])("No model could be asked.")
        return finish(
            self.store,
            self._scope,
            metric=study.metric,
            seed=study.seed,
            selections=self.selections,
            notes=self.notes,
            problems=self.problems,
            usage=self._usage,
        )

    def askers(self, session: Session, target: Target, recipes: Sequence[Recipe]) -> Askers:
        bodies = session.bodies
        askers = [Asker(recipe, target.pool, target.corpus.task, bodies) for recipe in recipes]
        where = bodies.model.id, self._checksums[id(target.corpus)], target.split
        return {
            Cell(*where, asker.recipe, asker.format.name, asker.labels, tuple(bodies.adaptations)): asker
            for asker in askers
        }

    def plan(self, target: Target, askers: Askers, rows: Sequence[int]) -> None:
        """From now on these cells are incomplete until they have the rows."""
        for cell in (*askers, *_floors(askers)):
            self.store.add_cell(cell, rows, self.study.seed)
            self._scope.setdefault(cell, set()).update(rows)
        self.store.commit()

    async def answer(self, session: Session, target: Target, askers: Askers, rows: Sequence[int]) -> None:
        self.plan(target, askers, rows)
        with progress_bar(f"{target.corpus.name} {target.split}", len(askers) * len(rows)) as bar:
            blocks = question_blocks(self.store, target, askers, _floors(askers), rows)
            await Inbox(self.store, bar).ask(session, blocks)

    def results(self, cells: Collection[Cell]) -> Results:
        """Of the sentences that this command has asked for, whatever else the folder holds."""
        return results_of([self.store], {cell: self._scope[cell] for cell in cells})

    async def _possible_recipes(self, session: Session, may_stand_in: Collection[Recipe]) -> list[Recipe]:
        name, possible = session.bodies.model.name, []
        left_out: dict[str, list[str]] = {}
        for asked in self.study.all_recipes():
            recipe = session.suited(asked)
            if (obstacle := await session.obstacle(recipe)) is None:
                possible.append(recipe)
            elif asked in may_stand_in:
                possible.append(recipe.unconstrained())
                self.notes.append(
                    f"{name}: free decoding with invalid pairs dropped stands in for "
                    f"{recipe.format} {recipe.decoding}, since {obstacle}."
                )
                say(self.notes[-1])
            else:
                left_out.setdefault(obstacle, []).append(f"{recipe.format} {recipe.decoding}")
        causes = [f"Cannot run {', '.join(dict.fromkeys(names))}: {why}." for why, names in left_out.items()]
        if not possible:
            raise InputError(" ".join(causes))
        for cause in causes:
            self._problem(Model(name), cause)
        return list(dict.fromkeys(possible))

    def _record(self, model: Model, session: Session) -> None:
        served = session.bodies.model
        name = model.name or served.name
        if not session.url and Path(name).is_dir():
            name = str(Path(name).resolve())
        access = asdict(model) | {"url": session.url, "name": name}
        del access["headers"]
        record = ModelRecord(served.identity, served.context_length, served.engine_version, access)
        self.store.add_model(served.id, record)

    def _problem(self, model: Model, cause: str) -> None:
        self.problems.append(f"{model.name}: {cause}" if model.name else cause)
        say(self.problems[-1])


@contextmanager
def open_bench(study: Study, targets: Sequence[Target]) -> Iterator[Bench]:
    """Refuses what it can before a folder is made or a model is loaded."""
    # A folder or a running server may hold a tuned model, which brings labels of its own.
    if all(model.name and not model.url and not Path(model.name).is_dir() for model in study.all_models()):
        for target, recipe in product(targets, study.all_recipes()):
            allowed_labels(recipe, target.pool)
    check_access(study.all_models())
    names = "+".join(dict.fromkeys(re.sub(r"[^\w.-]+", "-", target.corpus.name) for target in targets))
    with writing(Path(study.out or Path("runs", names[:80]))) as store:
        yield Bench(study, store, targets)


def _floors(askers: Askers) -> list[Cell]:
    floors = (
        Cell(None, cell.corpus, cell.split, floor, FLOOR_FORMAT, asker.pool_labels)
        for cell, asker in askers.items()
        if asker.pool_labels
        for floor in floors_of(cell.recipe)
    )
    return list(dict.fromkeys(floors))
