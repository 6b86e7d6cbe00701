"""What is particular to training an encoder to tag words."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import torch

from ..engine.model import best_dtype
from ..tuning.batches import NO_LOSS, Encoded, model_inputs
from ..tuning.loop import Learner
from ..tuning.settings import Training
from .classifier import MARKS_CAPITALS, device_named, load_network
from .windows import Window, Words

# Set on dev splits. What starts from nothing must learn faster than what was pretrained.
_NEW_WEIGHTS_BOOST = 20
# So the network also works where capitals are not marked, as in a transformers pipeline.
_SHARE_WITHOUT_CAPITALS = 0.1


def tagging_learner(
    base: str,
    texts: Sequence[tuple[Words, Sequence[int]]],
    tags: Sequence[str],
    training: Training,
    device: str,
) -> Learner:
    """`texts` holds each text's words, and the number of each word's tag."""
    torch.manual_seed(training.seed)
    network, tokenizer, windows = load_network(
        base,
        device_named(device),
        dtype=torch.float32,
        id2label=dict(enumerate(tags)),
        label2id={tag: number for number, tag in enumerate(tags)},
        ignore_mismatched_sizes=True,
    )
    has_capitals = any(word.lstrip()[0].isupper() for words, _ in texts for word in words)
    types = _capital_embeddings(network) if windows.is_uncased and has_capitals else None
    setattr(network.config, MARKS_CAPITALS, types is not None)
    # Words that training never shows then stay in step with those that it does, and a step costs less.
    network.get_input_embeddings().requires_grad_(False)
    pretrained = [each for each in network.base_model.parameters() if each is not types]
    known = set(pretrained)
    new = [each for each in network.parameters() if each not in known]

    def inputs(batch: Sequence[Encoded]) -> dict[str, torch.Tensor]:
        tensors = model_inputs(batch, network.device)
        if types is not None:
            marked = torch.rand(len(batch), 1) >= _SHARE_WITHOUT_CAPITALS
            tensors["token_type_ids"] *= marked.to(network.device)
        return tensors

    examples = [
        _example(window, numbers, types is not None)
        for words, numbers in texts
        for window in windows.of(words)
    ]
    return Learner(
        network,
        tokenizer,
        examples,
        inputs,
        parameters=[{"params": pretrained}, {"params": new, "boost": _NEW_WEIGHTS_BOOST}],
        bfloat16=network.device.type != "mps" and best_dtype(network.device) == torch.bfloat16,
        training=training,
        record={name: value for name, value in asdict(training).items() if name != "style"},
    )


def _capital_embeddings(network: Any) -> Any:
    """BERT's second token type, which tagging has no other use for. None if the network lacks it."""
    table = getattr(getattr(network.base_model, "embeddings", None), "token_type_embeddings", None)
    if table is None or table.num_embeddings < 2:
        return None
    if not getattr(network.config, MARKS_CAPITALS, False):
        table.weight.data[1] = table.weight.data[0]
    return table.weight


def _example(window: Window, tags: Sequence[int], marks_capitals: bool) -> Encoded:
    target = [NO_LOSS] * len(window.tokens)
    for word, token in zip(window.words, window.firsts, strict=True):
        target[token] = tags[word]
    return Encoded(window.tokens, target, window.capitals if marks_capitals else ())
