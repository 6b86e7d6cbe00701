"""Running cells over the sentences of a split, and storing their answers."""

import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial

from ..blocking import in_background
from ..progress import Bar, progress_bar
from ..retrieval.split import EvaluationSplit
from ..systems.replies import Answer
from ..systems.system import System
from .cells import Cell
from .requester import Requester, Timings
from .runner import Job, Runner
from .store import Store

SystemFor = Callable[[int], System]


class Recording:
    """One pass over a split. It labels the rows that have no stored answer, and stores the new answers."""

    def __init__(self, store: Store, requester: Requester, split: EvaluationSplit) -> None:
        self.failure: str | None = None
        """The error of the last request that failed on every try."""
        self._store = store
        self._requester = requester
        self._split = split
        self._timings = Timings[Cell]()

    async def run(self, cells: Mapping[Cell, SystemFor], rows: Sequence[int], title: str) -> None:
        missing = {cell: self._missing(cell, system_for, rows) for cell, system_for in cells.items()}
        systems = {cell: {*missing[cell].values()} for cell in cells}
        for system in set().union(*systems.values()):
            await in_background(system.prepare)
        shown = [cell for cell in cells if cell.model] or list(cells)
        backend, runner = self._requester.backend, Runner(self._requester, self._split.corpus.split_over)
        has_model = any(cell.model for cell in cells)
        unit = "replies" if has_model else "sentences" if len(shown) == 1 else "predictions"
        batched = bool(has_model and backend and backend.batch_api)
        with progress_bar(title, len(shown) * len(rows), unit, batched=batched) as bar:
            for _ in range(sum(len(rows) - len(missing[cell]) for cell in shown) * has_model):
                bar.skip()
            began = time.monotonic()
            try:
                with backend.usage.timed() if backend and has_model else nullcontext():
                    await self._store.committing(runner.run(self._blocks(missing, rows, shown, bar)))
            finally:
                self._add_times(systems, time.monotonic() - began)

    def _missing(self, cell: Cell, system_for: SystemFor, rows: Sequence[int]) -> dict[int, System]:
        """The rows that have no answer yet, each with the system that labels it."""
        answered, has_reply = set(), False
        for row, answers in self._store.answers(cell):
            answered.add(row)
            if cell.recipe.format_file:  # its parser may have changed
                self._add_answers(cell, row, answers, system_for(row))
            has_reply = has_reply or any(
                exchange.replies[0].outcome != "rejected"
                for answer in answers
                for exchange in answer.exchanges
            )
        missing = {row: system_for(row) for row in rows if row not in answered}
        for system in set(missing.values()) if has_reply else ():
            self._requester.mark_answered(system)
        return missing

    async def _blocks(
        self,
        missing: Mapping[Cell, Mapping[int, System]],
        rows: Sequence[int],
        shown: Sequence[Cell],
        bar: Bar,
    ) -> AsyncIterator[list[Job]]:
        """Prompts are sorted only within a block, so a run that stops early has a fair sample."""
        batch_sizes = (system.batch_size for systems in missing.values() for system in systems.values())
        size = max(batch_sizes, default=len(rows) or 1)
        on_done = {cell: partial(self._store_job, cell, bar if cell in shown else None) for cell in missing}
        for start in range(0, len(rows), size):
            yield [
                Job(systems[row], self._split.sentences[row].text, on_done[cell], row)
                for cell, systems in missing.items()
                for row in rows[start : start + size]
                if row in systems
            ]

    def _store_job(self, cell: Cell, bar: Bar | None, job: Job) -> None:
        if job.failure:
            self.failure = job.failure
            return
        assert job.row is not None
        self._add_answers(cell, job.row, job.answers, job.system)
        self._timings.add(cell, job.spent)
        if bar:
            (bar.advance if job.spent.prefill_tokens or not cell.model else bar.skip)()

    def _add_answers(self, cell: Cell, row: int, answers: Sequence[Answer], system: System) -> None:
        if cell.recipe.format_file and system.reader:
            text = self._split.sentences[row].text
            answers = [system.reader.with_predictions(answer, text) for answer in answers]
        self._store.add_answers(cell, row, answers)

    def _add_times(self, systems: Mapping[Cell, set[System]], elapsed: float) -> None:
        for cell, seconds in self._timings.seconds(elapsed).items():
            sentences = self._timings.sentences[cell]
            if sentences and all(system.runs_here for system in systems[cell]):
                training = [system.training_seconds for system in systems[cell] if system.training_seconds]
                self._store.add_time(cell, sentences, seconds, max(training, default=None))
