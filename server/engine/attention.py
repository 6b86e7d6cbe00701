"""Attention for many sequences laid end to end, over one store of keys and values."""

from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

# Queries are taken this many at a time: the scores stay in the processor's cache, and most of the masked
# half of the square is never computed.
TILE_QUERIES = 96
# Key counts are rounded up to this, since oneDNN compiles a kernel for each shape.
KEY_MULTIPLE = 32


@dataclass(frozen=True)
class Span:
    """A sequence's slots, in order. The last `queries` of them are computed in this pass."""

    slots: list[int]
    queries: int


@dataclass(frozen=True)
class Tile:
    rows: slice
    first_position: int
    store_rows: Tensor


class PackedAttention:
    """The attention of one pass. The store's shape is (layers, 2 * key heads, slots, head size)."""

    def __init__(self, store: Tensor, spans: list[Span], predicting_rows: list[int]) -> None:
        self._store = store
        self._predicting = set(predicting_rows)
        self.predicting_rows = torch.tensor(predicting_rows, dtype=torch.long, device=store.device)
        new_slots = [slot for span in spans for slot in span.slots[-span.queries :]]
        self._new_slots = torch.tensor(new_slots, device=store.device)
        self._masks: dict[tuple[int, int | None], Tensor] = {}
        self._tiles: list[Tile] = []
        head_starts = torch.arange(store.shape[1])[:, None] * store.shape[2]
        row = 0
        for span in spans:
            for start in range(len(span.slots) - span.queries, len(span.slots), TILE_QUERIES):
                visible = span.slots[: start + TILE_QUERIES]
                # Masked padding must still be finite, so it repeats a slot that has been written.
                padded = torch.tensor(visible + visible[:1] * (-len(visible) % KEY_MULTIPLE))
                rows = slice(row, row + len(visible) - start)
                self._tiles.append(Tile(rows, start, (head_starts + padded).flatten().to(store.device)))
                row = rows.stop

    def attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None
    ) -> Tensor:
        """Takes (heads, tokens, head size) and returns (tokens, heads, head size)."""
        store = self._store[layer]
        key_heads, count, size = key.shape
        store[:, self._new_slots] = torch.cat([key, value]).to(store.dtype)
        flat_store = store.view(-1, size)
        # The heads that share a key head are folded into its queries, so that keys are not repeated.
        grouped = query.unflatten(0, (key_heads, -1)).transpose(1, 2).contiguous()
        output = query.new_zeros(count, *grouped.shape[::2], size)
        for tile in self._tiles:
            if layer == len(self._store) - 1 and self._predicting.isdisjoint(range(count)[tile.rows]):
                continue
            keys, values = flat_store.index_select(0, tile.store_rows).view(2, key_heads, -1, size)
            mask = self._mask(tile, keys.shape[1], grouped.shape[2], window)
            mixed = _mix(grouped[:, tile.rows].flatten(1, 2), keys, values, mask, scale)
            output[tile.rows] = mixed.view(key_heads, -1, grouped.shape[2], size).transpose(0, 1)
        return output.flatten(1, 2)

    def _mask(self, tile: Tile, keys: int, group: int, window: int | None) -> Tensor:
        name = (tile.rows.start, window)
        if name not in self._masks:
            positions = torch.arange(tile.rows.stop - tile.rows.start) + tile.first_position
            distance = positions[:, None] - torch.arange(keys)
            hidden = (distance < 0) | (distance >= (window or keys))
            self._masks[name] = torch.where(hidden, -torch.inf, 0).to(self._store).repeat_interleave(group, 0)
        return self._masks[name]


def _mix(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        return torch.bmm(torch.baddbmm(mask, queries, keys.mT, alpha=scale).softmax(-1), values)
    return scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)[
        0
    ].contiguous()


# Each lane runs its own pass through the one model.
current_pass: ContextVar[PackedAttention] = ContextVar("current_pass")


def packed_attention(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    """The function that transformers' attention layers call."""
    layer = module.layer_idx
    assert isinstance(layer, int)
    scale = scaling or query.shape[-1] ** -0.5
    return current_pass.get().attend(layer, query[0], key[0], value[0], scale, sliding_window)[None], None
