"""Attention for many sequences laid end to end, over one store of keys and values."""

import math
from itertools import accumulate, pairwise

import torch
from torch import Tensor
from torch.nn.functional import embedding, scaled_dot_product_attention

from .tiles import Span, shared_tiles, single_tiles

# In bits. Above this, bfloat16 cannot tell scores 1/4 apart. Some heads of some models reach thousands.
LARGEST_ROUNDED_SCORE = 48


class PackedAttention:
    """The attention of one pass. The store's shape is (layers, 2 * key heads, slots, head size)."""

    def __init__(self, store: Tensor, spans: list[Span], predicting_rows: list[int]) -> None:
        self._store = store
        self.predicting_rows = torch.tensor(predicting_rows, dtype=torch.long, device=store.device)
        head_starts = torch.arange(store.shape[1])[:, None] * store.shape[2]
        new_slots = torch.tensor([slot for span in spans for slot in span.slots[-span.queries :]])
        self._new_store_rows = (head_starts + new_slots).flatten().to(store.device)
        self._masks: dict[tuple[int, int | None], Tensor] = {}
        # In float32 a score is so dear that the masked ones of a shared tile cost more than it saves.
        self._tiles = list(single_tiles(spans)) if store.dtype == torch.float32 else shared_tiles(spans)
        self._store_rows = [
            (head_starts + torch.tensor(tile.slots())).unflatten(0, (2, -1)).to(store.device)
            for tile in self._tiles
        ]
        self._sizes = [tile.queries for tile in self._tiles]
        predicting, starts = set(predicting_rows), accumulate(self._sizes, initial=0)
        self._predicts = [not predicting.isdisjoint(range(*ends)) for ends in pairwise(starts)]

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
        grouped = query.unflatten(0, (key_heads, -1)).transpose(1, 2)
        group = grouped.shape[2]
        mixed = query.new_empty(count, key_heads, group, size)
        parts = zip(grouped.split(self._sizes, 1), mixed.transpose(0, 1).split(self._sizes, 1), strict=True)
        for at, (queries, part) in enumerate(parts):
            # Only logits read the last layer's output.
            if layer == len(self._store) - 1 and not self._predicts[at]:
                part.zero_()
                continue
            keys, values = embedding(self._store_rows[at], flat_store).unbind()
            mask, seen_by_all = self._mask(at, group, window), 0 if window else self._tiles[at].shared
            part.copy_(_mix(queries.flatten(1, 2), keys, values, mask, seen_by_all, scale).view_as(part))
        return mixed.view(count, -1, size)

    def _mask(self, at: int, group: int, window: int | None) -> Tensor:
        if (at, window) not in self._masks:
            mask = torch.where(self._tiles[at].hidden(window), -torch.inf, 0)
            self._masks[at, window] = mask.to(self._store).repeat_interleave(group, 0)
        return self._masks[at, window]


def _mix(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, seen_by_all: int, scale: float
) -> Tensor:
    if queries.is_cpu and queries.dtype == torch.bfloat16:
        # Three times as fast as torch's fused kernel, but the scores are rounded to bfloat16.
        scores = queries.new_empty(*queries.shape[:2], keys.shape[1])
        scores.baddbmm_(queries, keys.mT, beta=0, alpha=scale * math.log2(math.e))
        scores[..., seen_by_all:].add_(mask[:, seen_by_all:])
        # Scores that are small enough to round cannot overflow, so softmax needs no pass for their maximum.
        totals = scores.exp2_().sum(-1, keepdim=True)
        least, most = torch.aminmax(totals)
        if least.item() > 2.0**-LARGEST_ROUNDED_SCORE and most.item() < 2.0**LARGEST_ROUNDED_SCORE:
            return torch.bmm(scores, values).div_(totals)
    mixed = scaled_dot_product_attention(queries[None], keys[None], values[None], mask, scale=scale)
    return mixed[0]
