"""Labelling a stream of documents, and handing the results on in order."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import closing
from itertools import islice

from ...grammars import Mention
from ..core import Span
from ..progress import Bar
from ..runner.runner import Job, Runner
from ..systems.reading import outcome_of
from ..systems.system import System
from .feed import Feed
from .inputs import Document
from .result import Extraction

# No more is read while this many documents wait behind one that lacks its reply.
_MOST_WAITING = 4096


async def label_in_order(
    runner: Runner,
    system: System,
    documents: Iterable[Document],
    on_extraction: Callable[[Extraction], None],
    bar: Bar,
) -> None:
    """A fault in the input is raised once all that came before it is handed on."""
    waiting: deque[tuple[Document, Job]] = deque()
    done: set[Job] = set()
    moved = asyncio.Event()

    def hand_on(job: Job) -> None:
        done.add(job)
        (bar.skip if job.spent.reused else bar.advance)()
        while waiting and waiting[0][1] in done:
            document, first = waiting.popleft()
            done.remove(first)
            on_extraction(extraction_of(document, first))
            moved.set()

    async def blocks(feed: Feed) -> AsyncIterator[list[Job]]:
        while await feed.has_more():
            room = min(system.block, _MOST_WAITING - len(waiting))
            block = [(each, Job(system, each.text, hand_on)) for each in islice(feed.at_hand(), room)]
            waiting.extend(block)
            yield [job for _, job in block]
            while len(waiting) >= _MOST_WAITING:
                moved.clear()
                await moved.wait()

    with closing(Feed(documents)) as feed:
        await runner.run(blocks(feed))
    if feed.error:
        raise feed.error


def extraction_of(document: Document, job: Job) -> Extraction:
    found = outcome_of(document.text, job.answers, job.system.reader)
    spans: dict[Span, float | None] = {}
    unplaced: dict[Mention, None] = {}
    for label, value, start, end, confidence in found.predictions:
        if start is not None and end is not None and label in job.system.labels:
            spans[Span(start, end, label)] = confidence
        else:
            unplaced[Mention(label, value)] = None
    return Extraction(
        document.text,
        tuple(sorted(spans)),
        tuple(unplaced),
        found.truncated,
        job.failure or found.refusal or found.fault,
        document.fields,
        {span: confidence for span, confidence in spans.items() if confidence is not None},
        job.failure is not None,
    )
