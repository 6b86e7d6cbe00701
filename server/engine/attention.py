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
# Above this, bfloat16 cannot tell scores 1/8 apart. Some heads of some models reach thousands.
LARGEST_ROUNDED_SCORE = 32
SAMPLED_ROWS = 8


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
        head_starts = torch.arange(store.shape[1])[:, None] * store.shape[2]
        new_slots = torch.tensor([slot for span in spans for slot in span.slots[-span.queries :]])
        self._new_store_rows = (head_starts + new_slots).flatten().to(store.device)
        self._masks: dict[tuple[int, int | None], Tensor] = {}
        self._tiles: list[Tile] = []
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
        key_heads, count, size = key.shape
        flat_store = self._store[layer].view(-1, size)
        fresh = torch.cat([key, value]).view(-1, size)
        # Torch copies one element at a time here, so wider elements are faster.
        flat_store.view(torch.int64).index_copy_(0, self._new_store_rows, fresh.view(torch.int64))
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
        # Twice as fast as torch's fused kernel, but the scores are rounded to bfloat16.
        scores = torch.baddbmm(mask, queries, keys.mT, alpha=scale)
        if scores[:, -SAMPLED_ROWS:].amax(-1).abs().max().item() < LARGEST_ROUNDED_SCORE:
            return torch.bmm(scores.softmax(-1), values)
    mixed = scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)
    return mixed[0].contiguous()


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
