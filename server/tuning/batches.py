"""From pairs to the batches of each step."""

import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .settings import Training

# Pairs are sorted by length within this many batches, which saves padding and still mixes them.
_BATCHES_SORTED_TOGETHER = 8
NO_LOSS = -100


class Encoded(NamedTuple):
    source: list[int]
    target: list[int]
    types: Sequence[int] = ()


def batches(pairs: Sequence[Encoded], training: Training, epochs: int) -> Iterator[list[Encoded]]:
    size, shuffler = training.batch_size, random.Random(training.seed)
    group = size * _BATCHES_SORTED_TOGETHER
    for _ in range(epochs):
        order = shuffler.sample(pairs, len(pairs))
        for start in range(0, len(order), group):
            alike = sorted(order[start : start + group], key=lambda pair: len(pair.source))
            parts = [alike[at : at + size] for at in range(0, len(alike), size)]
            yield from shuffler.sample(parts, len(parts))


def model_inputs(batch: Sequence[Encoded], device: torch.device) -> dict[str, Tensor]:
    def padded(rows: Iterator[Sequence[int]], filler: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filler).to(device)

    inputs = {
        "input_ids": padded((pair.source for pair in batch), 0),
        "attention_mask": padded(([1] * len(pair.source) for pair in batch), 0),
    }
    if batch[0].types:
        inputs["token_type_ids"] = padded((pair.types for pair in batch), 0)
    if batch[0].target:
        inputs["labels"] = padded((pair.target for pair in batch), NO_LOSS)
    return inputs
