"""The training loop of every kind of model: batches, AdamW with warm-up and linear decay, and checkpoints."""

import gc
import math
import pickle
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers.utils import logging

from ..engine.cpu import keep_freed_memory
from ..settings import ServeError
from .folder import TuningFolder
from .settings import NO_LOSS, Example, Step, Training

# Examples are sorted by length within an eighth of an epoch, which saves padding and still mixes them.
_SORTED_SHARE, _MIN_SORTED_BATCHES, _MAX_SORTED_BATCHES = 1 / 8, 8, 50
_WARM_UP_SHARE = 0.1
_MAX_GRADIENT_NORM = 1.0


@dataclass(frozen=True)
class Learner:
    """A network with its examples: everything that differs between kinds of model."""

    network: Any
    tokenizer: Any
    examples: Sequence[Any]
    """Each has its input's token ids as `source`, like an `Example`."""
    inputs: Callable[[Sequence[Any]], Mapping[str, Any]]
    """A batch as the network's arguments."""
    parameters: list[dict[str, Any]]
    """The optimizer's parameter groups. A group's `boost` multiplies its learning rate."""
    bfloat16: bool
    training: Training
    record: Mapping[str, Any]
    """Entries for the folder's record."""
    micro_batches: Callable[[Sequence[Example]], Iterable[Sequence[Example]]] | None = None
    """The parts of a batch whose gradients are accumulated. The loss must be a mean over `targets`."""


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that share each batch. Only the one of rank 0 writes to the folder."""

    rank: int = 0
    size: int = 1
    sum: Callable[[Tensor], Tensor] = Tensor.clone
    """Adds up a tensor over the processes."""


class Trainer:
    def __init__(self, learner: Learner, folder: TuningFolder, group: ProcessGroup | None = None) -> None:
        self._learner, self._folder, self._group = learner, folder, group or ProcessGroup()
        self._optimizer = torch.optim.AdamW(learner.parameters, weight_decay=0.01, fused=True)
        self._losses: list[float] = []

    def run(
        self, record: Mapping[str, Any], on_step: Callable[[Step], None], checkpoint_seconds: float
    ) -> dict[str, Any]:
        """Resumes from the folder's checkpoint, if it has one. Returns the finished folder's record."""
        learner = self._learner
        epochs = learner.training.epochs_for(len(learner.examples))
        epoch_steps = math.ceil(len(learner.examples) / learner.training.batch_size)
        self._resume(self._folder.checkpoint)
        learner.network.train()
        saved_at = time.monotonic()
        for batch in islice(batches(learner.examples, learner.training, epochs), len(self._losses), None):
            self._step(batch, epochs * epoch_steps)
            if time.monotonic() - saved_at >= checkpoint_seconds and not self._group.rank:
                self._save_checkpoint()
                saved_at = time.monotonic()
            on_step(Step(len(self._losses), epochs * epoch_steps, self._losses[-1]))
        if self._group.rank:
            return {}
        draft = self._folder.draft()
        learner.network.save_pretrained(draft)
        learner.tokenizer.save_pretrained(draft)
        losses = [
            round(fmean(self._losses[at : at + epoch_steps]), 4)
            for at in range(0, epochs * epoch_steps, epoch_steps)
        ]
        return self._folder.finish(draft, {**learner.record, "epochs": epochs, "losses": losses, **record})

    def _step(self, batch: Sequence[Example], total: int) -> None:
        network, training, done = self._learner.network, self._learner.training, len(self._losses)
        # Dropout depends on the step alone, so a resumed run ends with the same weights.
        torch.manual_seed(training.seed * 2**32 + done)
        warm_up = max(1, total * _WARM_UP_SHARE)
        schedule = min(1, (done + 1) / warm_up, (total - done) / max(1, total - warm_up))
        for group in self._optimizer.param_groups:
            group["lr"] = training.learning_rate * schedule * group.get("boost", 1)
        try:
            loss = self._backward(batch)
        except torch.OutOfMemoryError:
            raise ServeError(f"Memory ran out at step {done + 1}. Lower the batch size.") from None
        if not loss.isfinite():
            raise ServeError(f"The loss is not a number at step {done + 1}. Lower the learning rate.")
        torch.nn.utils.clip_grad_norm_(network.parameters(), _MAX_GRADIENT_NORM, foreach=True)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._losses.append(loss.item())

    def _backward(self, batch: Sequence[Example]) -> Tensor:
        """Computes the batch's gradients, and returns its loss."""
        learner, network = self._learner, self._learner.network
        total = torch.zeros((), device=network.device)
        own = batch[self._group.rank :: self._group.size]
        for part in learner.micro_batches(own) if learner.micro_batches else [own]:
            with torch.autocast(network.device.type, torch.bfloat16, enabled=learner.bfloat16):
                loss = network(**learner.inputs(part)).loss
            if len(part) < len(batch):
                loss = loss * sum(each.targets for each in part) / sum(each.targets for each in batch)
            loss.backward()
            total += loss.detach()
        return total if self._group.size == 1 else self._sum_over_processes(total)

    def _sum_over_processes(self, loss: Tensor) -> Tensor:
        """Sums the gradients and the loss in one exchange. A process may have had no example."""
        weights = [weight for group in self._optimizer.param_groups for weight in group["params"]]
        own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
        summed = self._group.sum(torch.cat([each.flatten() for each in (*own, loss)]))
        for weight, gradient in zip(weights, summed[:-1].split([w.numel() for w in weights]), strict=True):
            weight.grad = gradient.view_as(weight)
        return summed[-1]

    def _save_checkpoint(self) -> None:
        draft = self._folder.draft() / "checkpoint"
        network = self._learner.network
        # Frozen weights come from the base model again, and may be most of the network.
        frozen = {name for name, weight in network.named_parameters() if not weight.requires_grad}
        weights = {name: weight for name, weight in network.state_dict().items() if name not in frozen}
        state = weights, self._optimizer.state_dict(), self._losses
        # Given a file, torch passes a full disk on as the OSError that it is.
        with draft.open("wb") as file:
            torch.save(state, file)
        draft.replace(self._folder.checkpoint)

    def _resume(self, checkpoint: Path) -> None:
        if not checkpoint.exists():
            return
        try:
            weights, optimizer_state, self._losses = torch.load(
                checkpoint, map_location="cpu", weights_only=True
            )
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            raise ServeError(f"{checkpoint} is damaged. Delete it to start again.") from None
        self._learner.network.load_state_dict(weights, strict=False)
        self._optimizer.load_state_dict(optimizer_state)


def batches(examples: Sequence[Example], training: Training, epochs: int) -> Iterator[list[Example]]:
    size, shuffler = training.batch_size, random.Random(training.seed)
    share = int(len(examples) / size * _SORTED_SHARE)
    group = size * min(_MAX_SORTED_BATCHES, max(_MIN_SORTED_BATCHES, share))
    for _ in range(epochs):
        order = shuffler.sample(examples, len(examples))
        for start in range(0, len(order), group):
            by_length = sorted(order[start : start + group], key=lambda example: len(example.source))
            parts = [by_length[at : at + size] for at in range(0, len(by_length), size)]
            yield from shuffler.sample(parts, len(parts))


def model_inputs(batch: Sequence[Example], device: torch.device) -> dict[str, Tensor]:
    def padded(rows: Iterator[Sequence[int]], padding: int) -> Tensor:
        return pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=padding).to(device)

    inputs = {
        "input_ids": padded((example.source for example in batch), 0),
        "attention_mask": padded(([1] * len(example.source) for example in batch), 0),
    }
    if batch[0].target:
        inputs["labels"] = padded((example.target for example in batch), NO_LOSS)
    return inputs


def release_memory() -> None:
    """Gives a dropped network's memory back to the GPU, where a server may start next."""
    if torch.cuda.is_initialized():
        gc.collect()
        torch.cuda.empty_cache()


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Quiets transformers, which would warn of the new head that we ask for."""
    keep_freed_memory()
    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield
    except Exception as error:  # The hub, transformers and torch each raise their own kinds.
        raise ServeError(f"Cannot load {model}: {' '.join(str(error).split())}") from error
    finally:
        logging.set_verbosity(verbosity)
