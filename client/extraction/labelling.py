"""Asking about a stream of documents, and handing their answers on in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice

from ...grammars import Mention
from ...grammars.placing import Placer
from ..backends.backend import Session
from ..core import Span
from ..corpora.segments import segments_of
from ..errors import RunInterrupted
from ..examples.pool import Pool
from ..progress import Bar
from ..runner.plan import BLOCK
from ..runner.runner import Inbox, Question
from ..runs.store import Store
from ..systems.prompted.replies import read_reply
from ..systems.prompted.system import Asker
from .feed import Feed
from .inputs import Document
from .result import Extraction

# No more is read while this many documents wait behind one that lacks its reply.
_MOST_WAITING = 4096


@dataclass
class _Waiting:
    document: Document
    pieces: list[tuple[int, str]]
    keys: list[bytes] = field(default_factory=list)
    """Of the answer for each piece that has been asked about."""
    answered: int = 0


@dataclass
class Labelling:
    asker: Asker
    pool: Pool
    store: Store
    split_over: int
    on_extraction: Callable[[Extraction], None]
    _waiting: deque[_Waiting] = field(default_factory=deque, init=False)

    async def run(self, session: Session, documents: Iterable[Document], bar: Bar) -> None:
        """A fault in the input is raised once all that came before it is handed on."""
        inbox = Inbox(self.store, bar, self._hand_on)
        with closing(Feed(documents)) as feed:
            while await feed.has_more():
                await inbox.ask(session, self._blocks(feed))
                self._hand_on()
                if self._waiting:
                    raise RunInterrupted(
                        f"A request never succeeded: {session.sender.last_failure}. The same command resumes."
                    )
        if feed.error:
            raise feed.error

    def _blocks(self, feed: Feed) -> Iterator[list[Question]]:
        questions = self._questions(feed)
        while block := list(islice(questions, BLOCK)):
            yield block
            self._hand_on()

    def _questions(self, feed: Feed) -> Iterator[Question]:
        for document in feed.at_hand():
            waiting = _Waiting(document, list(segments_of(document.text, self.split_over)))
            self._waiting.append(waiting)
            for _, text in waiting.pieces:
                question = self.asker.question(text, self.pool.examples(text, self.asker.recipe))
                waiting.keys.append(question.key)
                yield question
            if len(self._waiting) >= _MOST_WAITING:
                return

    def _hand_on(self) -> None:
        while self._waiting:
            first = self._waiting[0]
            while first.answered < len(first.keys) and self.store.reply(first.keys[first.answered]):
                first.answered += 1
            if first.answered < len(first.pieces):
                return
            self.on_extraction(self._extraction(self._waiting.popleft()))

    def _extraction(self, waiting: _Waiting) -> Extraction:
        spans: set[Span] = set()
        unplaced: dict[Mention, None] = {}
        truncated, error = False, None
        for (shift, text), key in zip(waiting.pieces, waiting.keys, strict=True):
            reply = self.store.reply(key)
            assert reply
            truncated |= reply.outcome == "truncated"
            error = reply.text if reply.outcome == "rejected" else error
            labels = self.asker.labels
            for mention, offsets in read_reply(
                reply.text, reply.outcome, self.asker.format, labels, Placer(text)
            ):
                if offsets and mention.label in labels:
                    spans.add(Span(shift + offsets[0], shift + offsets[1], mention.label))
                else:
                    unplaced[mention] = None
        document = waiting.document
        return Extraction(
            document.text, tuple(sorted(spans)), tuple(unplaced), truncated, error, document.fields
        )
