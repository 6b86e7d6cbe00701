"""Cuts a pass's attention into tiles: consecutive queries, and the keys that any of them sees."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

# Queries are taken this many at a time: the scores stay in the processor's cache, and most of the masked
# half of the square is never computed.
TILE_QUERIES = 128
# Key counts are rounded up to this, since oneDNN compiles a kernel for each shape.
KEY_MULTIPLE = 32
# What it costs to start a tile, and to fetch a key for it, where one query's look at one key costs 1.
TILE_COST, KEY_COST = 6000, 12


@dataclass(frozen=True)
class Span:
    """A sequence's slots, in order. The last `queries` of them are computed in this pass."""

    slots: list[int]
    queries: int


@dataclass(frozen=True)
class Tile:
    """Its spans open with the same `shared` slots, which it holds once and which all of its queries see."""

    spans: tuple[Span, ...]
    shared: int

    @property
    def queries(self) -> int:
        return sum(span.queries for span in self.spans)

    def slots(self) -> list[int]:
        slots = self.spans[0].slots[: self.shared]
        for span in self.spans:
            slots += span.slots[self.shared :]
        # Masked padding must still be finite, so it repeats a slot that has been written.
        return slots + slots[:1] * (-len(slots) % KEY_MULTIPLE)

    def hidden(self, window: int | None) -> Tensor:
        """For each query and each of `slots`, whether the first must not see the second."""
        hidden = torch.ones(self.queries, self._keys + -self._keys % KEY_MULTIPLE, dtype=torch.bool)
        row, column = 0, self.shared
        for span in self.spans:
            positions, own = torch.arange(len(span.slots)), len(span.slots) - self.shared
            distance = positions[-span.queries :, None] - positions
            unseen = (distance < 0) | (distance >= window) if window else distance < 0
            rows = hidden[row : row + span.queries]
            rows[:, : self.shared], rows[:, column : column + own] = unseen.split([self.shared, own], 1)
            row, column = row + span.queries, column + own
        return hidden

    @property
    def cost(self) -> int:
        return TILE_COST + self._keys * (KEY_COST + self.queries)

    @property
    def _keys(self) -> int:
        return self.shared + sum(len(span.slots) - self.shared for span in self.spans)


def shared_tiles(spans: list[Span]) -> list[Tile]:
    """Neighbours share a tile where that is cheaper, as it is for a few queries each after a long prefix."""
    tiles: list[Tile] = []
    for tile in single_tiles(spans):
        if tiles and _pays(both := _joined(tiles[-1], tile), tiles[-1], tile):
            tiles[-1] = both
        else:
            tiles.append(tile)
    return tiles


def single_tiles(spans: list[Span]) -> Iterator[Tile]:
    for span in spans:
        for start in range(len(span.slots) - span.queries, len(span.slots), TILE_QUERIES):
            visible = span.slots[: start + TILE_QUERIES]
            yield Tile((Span(visible, len(visible) - start),), start)


def common_slots(first: Tile, second: Tile) -> int:
    """How many of their `shared` slots are the same."""
    ours, theirs = first.spans[0].slots, second.spans[0].slots
    # A slot stands for a token and all before it, so sequences that have parted never meet again.
    return bisect(range(min(first.shared, second.shared)), False, key=lambda at: ours[at] != theirs[at])


def _pays(both: Tile, first: Tile, second: Tile) -> bool:
    """Each span adds keys that the others must skip, so a tile grows only while its mean cost falls."""
    return both.cost - first.cost < min(second.cost, first.cost / len(first.spans))


def _joined(first: Tile, second: Tile) -> Tile:
    return Tile(first.spans + second.spans, common_slots(first, second))
