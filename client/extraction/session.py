"""An open extractor. Its work runs on one event-loop thread, whichever thread or task calls it."""

import asyncio
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from ..blocking import EventLoopThread, in_background, wait_interruptibly
from ..errors import RunInterrupted
from ..llm.model import ClientLimits, Model
from ..progress import Bar, progress_bar, say
from ..runs.batches import BatchRequester, Workload, requester_for
from ..runs.folder import caching, caching_in_memory
from ..runs.requester import Requester
from ..runs.reuse import CHECKS_SENT, identify
from ..runs.runner import Job, Runner
from ..runs.store import ReplyCache
from ..systems.system import SystemSpec
from .connection import ModelConnection, ReadySystem
from .documents import Document
from .failures import Failures
from .result import Extraction, extraction_of
from .streaming import Deliver, count_job, label_in_order
from .tagging import MAX_CHARACTERS, TaggingQueue, one_block

T = TypeVar("T")
_CLOSED = "The extractor was closed during the call."


class AllFailed(RunInterrupted):
    """No text got an answer. Raised after the last result, whose `error` has the reason too."""


class ExtractorSession:
    """Pass its coroutines to `run` or `run_async`, as in `session.run(session.label(documents))`."""

    def __init__(
        self,
        spec: SystemSpec,
        model: Model,
        limits: ClientLimits,
        split_over: int,
        min_confidence: float | None,
    ) -> None:
        self.connection = ModelConnection(spec, model, limits)
        self.thread = EventLoopThread(cleanup=self.connection.aclose)
        self.budget_per_call = True
        """Whether each call gets the whole token budget. Calls that overlap still share one."""
        self.resend_rejected = False
        self._uses_batch_api = limits.batch
        self._split_over, self._min_confidence = split_over, min_confidence
        self._open_calls = 0
        self._tagging = TaggingQueue(split_over)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Blocks until the work is done. Ctrl-C cancels it."""
        outcome = self.thread.submit(work)
        try:
            wait_interruptibly(outcome)
        finally:
            outcome.cancel()
        if outcome.cancelled():
            raise RunInterrupted(_CLOSED)
        return outcome.result()

    async def run_async(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return await asyncio.wrap_future(self.thread.submit(work))
        except asyncio.CancelledError:
            if (caller := asyncio.current_task()) and caller.cancelling():
                raise
            raise RunInterrupted(_CLOSED) from None

    def close(self, timeout: float | None = None) -> None:
        """Cancels the open calls, and waits up to `timeout` seconds for the connection to close."""
        if self.thread.stop():
            self.thread.join(timeout)

    async def label(
        self, documents: Sequence[Document], cache: Path | None = None, *, show_progress: bool = False
    ) -> list[Extraction]:
        """Labels each distinct text once."""
        texts = dict.fromkeys(document.text for document in documents)
        done: dict[str, Job] = {}

        async def label_the_rest(ready: ReadySystem) -> bool:
            def on_done(job: Job) -> None:
                done[job.text] = job
                if bar:
                    count_job(bar, job)

            missing = [text for text in texts if text not in done or done[text].failure]
            jobs = [Job(ready.system, text, on_done) for text in missing]
            with _progress(ready, len(jobs)) if show_progress else nullcontext() as bar:
                await (self._ask_model(ready, jobs, cache) if ready.backend else self._tagging.tag(jobs))
            return not any(job.failure for job in jobs)

        with self._open_call(cache):
            # Only the user may send a cancelled or failed batch again.
            await self.connection.run(label_the_rest, retry=not self._uses_batch_api)

        def results() -> list[Extraction]:
            return [extraction_of(each, done[each.text], self._min_confidence) for each in documents]

        # Joining the windows of a long text takes seconds, during which other calls must go on.
        return await in_background(results) if sum(map(len, texts)) > MAX_CHARACTERS else results()

    async def stream(
        self,
        documents: Callable[[], Iterable[Document]],
        deliver: Deliver,
        cache: Path | None,
        total: int | None,
    ) -> None:
        """`documents` is called once, and with the Batch API once more for each pass."""
        refusals, failures = [], Failures()

        def result_of(document: Document, job: Job) -> Extraction:
            failures.add(job, found := extraction_of(document, job, self._min_confidence))
            return found

        async def label_all(ready: ReadySystem) -> bool:
            with ExitStack() as stack:
                replies = stack.enter_context(
                    caching(cache) if cache and ready.backend else caching_in_memory()
                )
                stack.enter_context(failures.kept_in(replies, resend=self.resend_rejected))
                requester = await self._requester(ready, replies, cache)
                await self._fetch_batches(requester, ready, lambda: (each.text for each in documents()))
                runner = Runner(requester, self._split_over)
                bar = stack.enter_context(_progress(ready, total))
                await replies.committing(
                    label_in_order(runner, ready.system, documents(), deliver, bar, result_of)
                )
            refusals.append(requester.refusal_of_all())
            return True

        with self._open_call(cache):
            await self.connection.run(label_all, retry=False)
        if any(refusals):
            raise AllFailed(f"The server refused every request. It said: {refusals[0]}")
        if error := failures.error_of_all:
            raise AllFailed(
                f"No text got an answer. The same command sends them again. The first error: {error}"
            )

    async def _ask_model(self, ready: ReadySystem, jobs: Sequence[Job], cache: Path | None) -> None:
        """Calls are not merged, so that each fails or is cancelled alone. The server does the batching."""
        failures = Failures()
        with (
            caching(cache) if cache else nullcontext() as replies,
            failures.kept_in(replies, resend=self.resend_rejected) if replies else nullcontext(),
        ):
            requester = await self._requester(ready, replies, cache, len(jobs))
            await self._fetch_batches(requester, ready, lambda: (job.text for job in jobs))
            run = Runner(requester, self._split_over).run(one_block(jobs))
            await (replies.committing(run) if replies else run)
            for job in jobs if replies else ():
                failures.add(job, extraction_of(Document(job.text), job))

    async def _requester(
        self, ready: ReadySystem, replies: ReplyCache | None, file: Path | None, texts: int = CHECKS_SENT
    ) -> Requester:
        if not (ready.backend and replies and file):
            return Requester(ready.backend, replies)
        # Spot checks must not multiply the cost of many small calls.
        sent = min(texts, CHECKS_SENT) if file in ready.checked_caches else CHECKS_SENT
        model = await identify(ready.backend, replies, access={}, checks_sent=sent)
        ready.checked_caches.add(file)
        return requester_for(ready.backend, replies, model, file)

    async def _fetch_batches(
        self, requester: Requester, ready: ReadySystem, texts: Callable[[], Iterable[str]]
    ) -> None:
        if isinstance(requester, BatchRequester):
            workload = Workload(lambda: ((ready.system, text, None) for text in texts()), self._split_over)
            await requester.prefetch([workload])

    @contextmanager
    def _open_call(self, cache: Path | None) -> Iterator[None]:
        if self.budget_per_call and not self._open_calls:
            self.connection.budget.spent = 0
        self.connection.server_log = cache and cache.parent / "server.log"
        self._open_calls += 1
        try:
            yield
        finally:
            self._open_calls -= 1


@contextmanager
def _progress(ready: ReadySystem, total: int | None) -> Iterator[Bar]:
    """A progress bar, followed by the model's token usage."""
    usage = ready.backend and ready.backend.usage
    batched = bool(ready.backend and ready.backend.batch_api)
    with (
        progress_bar("Labelling", total, "texts", batched=batched) as bar,
        usage.timed() if usage else nullcontext(),
    ):
        yield bar
    if usage:
        say(str(usage))
