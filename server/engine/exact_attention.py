"""Attention by torch's own kernel, in any type and on any device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from .tiles import Tile, common_slots


@dataclass(frozen=True)
class _Turn:
    """What one tile must fetch from the store, and what it then sees of the buffer."""

    at: int
    store_rows: Tensor
    fetched: Tensor
    keys: Tensor
    values: Tensor


class ExactAttention:
    """For all layers of a pass. Its tiles take turns in one buffer, where a common prefix stays in place."""

    def __init__(self, tiles: list[Tile], masks: list[Tensor], store_rows: list[Tensor], size: int) -> None:
        """A tile's `store_rows` have the shape (2 * key heads, slots)."""
        self._tiles, self._masks, self._store_rows = tiles, masks, store_rows
        self._buffer = masks[0].new_empty(max(mask.shape[1] for mask in masks), len(store_rows[0]), size)
        self._turns: dict[tuple[int, ...], list[_Turn]] = {}

    def mix(
        self, tiles: list[int], queries: Sequence[Tensor], store: Tensor, scale: float, outs: Sequence[Tensor]
    ) -> None:
        if (chosen := tuple(tiles)) not in self._turns:
            self._turns[chosen] = self._in_turn(tiles)
        for turn in self._turns[chosen]:
            torch.index_select(store, 0, turn.store_rows, out=turn.fetched)
            own, mask, out = queries[turn.at].flatten(1, 2)[None], self._masks[turn.at], outs[turn.at]
            mixed = scaled_dot_product_attention(own, turn.keys, turn.values, mask, scale=scale)
            out.copy_(mixed[0].unflatten(1, out.shape[1:3]))

    def _in_turn(self, tiles: list[int]) -> list[_Turn]:
        turns: list[_Turn] = []
        for at in sorted(tiles, key=lambda at: self._tiles[at].spans[0].slots):
            kept = common_slots(self._tiles[turns[-1].at], self._tiles[at]) if turns else 0
            rows = self._store_rows[at].T
            seen = self._buffer[: len(rows)]
            keys, values = seen.transpose(0, 1)[None].chunk(2, 1)
            turns.append(_Turn(at, rows[kept:].flatten(), seen[kept:].flatten(0, 1), keys, values))
        return turns
