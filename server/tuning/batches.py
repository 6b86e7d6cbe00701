"""From pairs to the batches of each step."""

import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .settings import Pair, Training

# Pairs are sorted by length within this many batches, which saves padding and still mixes them.
_BATCHES_SORTED_TOGETHER = 8
_NO_LOSS = -100


class Encoded(NamedTuple):
    source: list[int]
    target: list[int]


def encode(pairs: Sequence[Pair], tokenizer: Any, opening: int | None) -> list[Encoded]:
    """Sources go through the chat template, as they do when the model is served."""
    chats = [[{"role": "user", "content": pair.source}] for pair in pairs]
    sources = tokenizer(tokenizer.apply_chat_template(chats, tokenize=False), verbose=False).input_ids
    targets = tokenizer([pair.target for pair in pairs], add_special_tokens=False, verbose=False).input_ids
    start = [] if opening is None else [opening]
    return [
        Encoded(source, [*start, *target, tokenizer.eos_token_id])
        for source, target in zip(sources, targets, strict=True)
    ]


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
    def padded(rows: Iterator[list[int]], filler: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=filler).to(device)

    return {
        "input_ids": padded((pair.source for pair in batch), 0),
        "attention_mask": padded(([1] * len(pair.source) for pair in batch), 0),
        "labels": padded((pair.target for pair in batch), _NO_LOSS),
    }
