"""Splits the attention of a forward pass into tiles: consecutive queries, and the keys that they see."""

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
# What it costs to start a tile, and to fetch a key for it, in units of one attention score.
TILE_COST, KEY_COST = 6000, 12


@dataclass(frozen=True)
class Chunk:
    """A sequence's KV cache slots, in order. The last `queries` of them are computed in this pass."""

    slots: list[int]
    queries: int


@dataclass(frozen=True)
class Tile:
    """Chunks that start with the same `shared` slots. The tile fetches those once for all its queries."""

    chunks: tuple[Chunk, ...]
    shared: int

    @property
    def queries(self) -> int:
        return sum(chunk.queries for chunk in self.chunks)

    def slots(self) -> list[int]:
        slots = self.chunks[0].slots[: self.shared]
        for chunk in self.chunks:
            slots += chunk.slots[self.shared :]
        # Masked padding must still be finite, so it repeats a slot that has been written.
        return slots + slots[:1] * (-len(slots) % KEY_MULTIPLE)

    def mask(self, window: int | None) -> Tensor:
        """[query, slot]: true where the query must not attend to the slot."""
        mask = torch.ones(self.queries, self._keys + -self._keys % KEY_MULTIPLE, dtype=torch.bool)
        row, column = 0, self.shared
        for chunk in self.chunks:
            positions, unshared = torch.arange(len(chunk.slots)), len(chunk.slots) - self.shared
            distance = positions[-chunk.queries :, None] - positions
            masked = (distance < 0) | (distance >= window) if window else distance < 0
            rows = mask[row : row + chunk.queries]
            rows[:, : self.shared], rows[:, column : column + unshared] = masked.split(
                [self.shared, unshared], 1
            )
            row, column = row + chunk.queries, column + unshared
        return mask

    @property
    def cost(self) -> int:
        return TILE_COST + self._keys * (KEY_COST + self.queries)

    @property
    def _keys(self) -> int:
        return self.shared + sum(len(chunk.slots) - self.shared for chunk in self.chunks)


def shared_tiles(chunks: list[Chunk]) -> list[Tile]:
    """Neighbours share a tile where that is cheaper, as it is for a few queries each after a long prefix."""
    tiles: list[Tile] = []
    for tile in single_tiles(chunks):
        if tiles and _is_worth_joining(both := _joined(tiles[-1], tile), tiles[-1], tile):
            tiles[-1] = both
        else:
            tiles.append(tile)
    return tiles


def single_tiles(chunks: list[Chunk]) -> Iterator[Tile]:
    for chunk in chunks:
        for start in range(len(chunk.slots) - chunk.queries, len(chunk.slots), TILE_QUERIES):
            visible = chunk.slots[: start + TILE_QUERIES]
            yield Tile((Chunk(visible, len(visible) - start),), start)


def common_slots(first: Tile, second: Tile) -> int:
    """The length of the prefix that two tiles share."""
    ours, theirs = first.chunks[0].slots, second.chunks[0].slots
    # A slot stands for a token and all before it, so two sequences share no slot after they diverge.
    return bisect(range(min(first.shared, second.shared)), False, key=lambda at: ours[at] != theirs[at])


def _is_worth_joining(both: Tile, first: Tile, second: Tile) -> bool:
    """Each chunk adds keys that the others must skip, so a tile grows only while its mean cost falls."""
    return both.cost - first.cost < min(second.cost, first.cost / len(first.chunks))


def _joined(first: Tile, second: Tile) -> Tile:
    return Tile(first.chunks + second.chunks, common_slots(first, second))
