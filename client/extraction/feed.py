"""Documents read ahead on a thread, so that a slow pipe never holds up the replies."""

from collections.abc import Iterable, Iterator
from queue import Empty, Full, Queue
from threading import Thread

from ..blocking import in_background
from .documents import Document

_READ_AHEAD = 256
# A source that is silent for this long is slow, and what it has given so far is answered meanwhile.
_PATIENCE_SECONDS = 0.02


class Feed:
    def __init__(self, documents: Iterable[Document]) -> None:
        self.error: Exception | None = None
        """What ended the source early."""
        self._queue: Queue[Document | None] = Queue(_READ_AHEAD)
        self._next: Document | None = None
        self._ended = self._closed = False
        Thread(target=self._read, args=(documents,), daemon=True).start()

    async def has_more(self) -> bool:
        if self._next is None and not self._ended:
            self._take(await in_background(self._queue.get))
        return self._next is not None

    def at_hand(self) -> Iterator[Document]:
        while True:
            if self._next is None and not self._ended:
                try:
                    self._take(self._queue.get(timeout=_PATIENCE_SECONDS))
                except Empty:
                    return
            document, self._next = self._next, None
            if document is None:
                return
            yield document

    def close(self) -> None:
        self._closed = True

    def _take(self, document: Document | None) -> None:
        self._next, self._ended = document, document is None

    def _read(self, documents: Iterable[Document]) -> None:
        try:
            for document in documents:
                if not self._put(document):
                    return
        except Exception as error:
            self.error = error
        self._put(None)

    def _put(self, document: Document | None) -> bool:
        while not self._closed:
            try:
                self._queue.put(document, timeout=0.1)
            except Full:
                continue
            return True
        return False
