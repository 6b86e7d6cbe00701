"""Which requests are still to be sent, built as they are needed and in the order that suits a server."""

from collections.abc import Iterator, Mapping, Sequence

from ..grammars import FORMATS
from .asking import Asker
from .digest import digest
from .floor import copy_from_examples
from .progress import Bar
from .recipe import Recipe
from .runs.records import Cell
from .runs.store import Store
from .target import Target
from .wire.messages import Reply, Request

FLOOR_FORMAT = "json"
# Prompts are sorted only within a block of the random order, so a run that stops early has a fair sample.
BLOCK = 64


class Plan:
    def __init__(
        self, store: Store, target: Target, askers: Mapping[Cell, Asker], floors: Sequence[Cell], bar: Bar
    ) -> None:
        self._store = store
        self._target = target
        self._askers = askers
        self._floors = floors
        self._bar = bar
        self._under_way: set[bytes] = set()

    def requests(self, rows: Sequence[int]) -> Iterator[Request]:
        for start in range(0, len(rows), BLOCK):
            block = [request for row in rows[start : start + BLOCK] for request in self._for_sentence(row)]
            # Prompts with a common prefix become neighbours, as do a prompt's free and constrained forms.
            yield from sorted(block, key=lambda request: request.turns)

    def on_reply(self, request: Request, reply: Reply) -> None:
        self._store.add_reply(request.key, reply)
        self._under_way.discard(request.key)
        self._bar.advance()

    def _for_sentence(self, row: int) -> Iterator[Request]:
        text, pool = self._target.sentences[row].text, self._target.pool
        choices: set[Recipe] = {asker.recipe.examples for asker in self._askers.values()}
        examples = {choice: pool.examples(text, choice) for choice in choices}
        for floor in self._floors:
            copied = copy_from_examples(text, examples[floor.recipe], nested=pool.nesting > 0)
            self._answer_here(floor, row, Reply(FORMATS[FLOOR_FORMAT].render(copied)))
        for cell, asker in self._askers.items():
            request = asker.request(text, examples[asker.recipe.examples])
            self._store.point(cell, row, request.key)
            if request.key in self._under_way or self._store.reply(request.key):
                self._bar.skip()
            else:
                self._under_way.add(request.key)
                yield request

    def _answer_here(self, cell: Cell, row: int, reply: Reply) -> None:
        """A reply that no model wrote is stored like any other, under a key of its own content."""
        key = digest([reply.text, reply.prompt_tokens])
        self._store.add_reply(key, reply)
        self._store.point(cell, row, key)
