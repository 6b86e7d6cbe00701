"""The training loop."""

import math
import pickle
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from transformers import GenerationConfig
from transformers.utils.logging import disable_progress_bar

from ..engine.cpu import keep_freed_memory
from ..engine.model import JOINED_TURNS, Model, best_dtype, load_model
from ..errors import ServeError
from .batches import Encoded, batches, encode, model_inputs
from .folder import TuningFolder
from .settings import SENTINEL, Pair, Step, Style, Training

_WARM_UP_SHARE = 0.1
_LARGEST_GRADIENT = 1.0


class Trainer:
    """Loads the model and encodes the pairs. `too_long` then numbers the pairs that it must leave out."""

    def __init__(self, base: str, pairs: Sequence[Pair], training: Training, device: str) -> None:
        disable_progress_bar()
        keep_freed_memory()
        try:
            self._model = load_model(base, dtype="float32", device=device)
        except Exception as error:  # The hub, transformers and torch each raise their own kinds.
            raise ServeError(f"Cannot load {base}: {' '.join(str(error).split())}") from error
        self._training = training
        self._style = _set_style(self._model, training.style, base)
        network, limit = self._model.network, self._model.context_length
        encoded = encode(pairs, self._model.tokenizer, network.generation_config.forced_bos_token_id)
        self.too_long = [at for at, pair in enumerate(encoded) if max(map(len, pair)) >= limit]
        self._pairs = [pair for pair in encoded if max(map(len, pair)) < limit]
        if not self._pairs:
            raise ServeError(f"Every training sentence is too long for the {limit} tokens that {base} takes.")
        network.requires_grad_(True).train()
        self._optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.01, fused=True)
        self._losses: list[float] = []

    def train(
        self,
        folder: TuningFolder,
        record: Mapping[str, Any],
        on_step: Callable[[Step], None],
        checkpoint_seconds: float,
    ) -> dict[str, Any]:
        """Goes on from the folder's checkpoint, if it has one. Returns the whole record."""
        epochs = self._training.epochs_for(len(self._pairs))
        each = math.ceil(len(self._pairs) / self._training.batch_size)
        self._resume(folder.checkpoint)
        saved_at = time.monotonic()
        for batch in islice(batches(self._pairs, self._training, epochs), len(self._losses), None):
            self._step(batch, epochs * each)
            if time.monotonic() - saved_at >= checkpoint_seconds:
                self._save_checkpoint(folder)
                saved_at = time.monotonic()
            on_step(Step(len(self._losses), epochs * each, self._losses[-1]))
        draft = folder.draft()
        self._model.network.save_pretrained(draft)
        self._model.tokenizer.save_pretrained(draft)
        losses = [round(fmean(self._losses[at : at + each]), 4) for at in range(0, epochs * each, each)]
        settings = asdict(self._training) | {"style": self._style, "epochs": epochs}
        counts = {"pairs": len(self._pairs), "pairs_too_long": len(self.too_long), "losses": losses}
        return folder.finish(draft, {**record, **settings, **counts})

    def _step(self, batch: Sequence[Encoded], total: int) -> None:
        network, done = self._model.network, len(self._losses)
        # Dropout depends on the step alone, so a resumed run ends with the same weights.
        torch.manual_seed(self._training.seed * 2**32 + done)
        warm_up = max(1, total * _WARM_UP_SHARE)
        share = min(1, (done + 1) / warm_up, (total - done) / max(1, total - warm_up))
        self._optimizer.param_groups[0]["lr"] = self._training.learning_rate * share
        halved = network.device.type == "cuda" and best_dtype(network.device) == torch.bfloat16
        with torch.autocast(network.device.type, torch.bfloat16, enabled=halved):
            loss = network(**model_inputs(batch, network.device), use_cache=False).loss
        if not loss.isfinite():
            raise ServeError(f"The loss is not a number at step {done + 1}. Lower the learning rate.")
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT, foreach=True)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self._losses.append(loss.item())

    def _save_checkpoint(self, folder: TuningFolder) -> None:
        draft = folder.draft() / "checkpoint"
        state = self._model.network.state_dict(), self._optimizer.state_dict(), self._losses
        # Given a file, torch passes a full disk on as the OSError that it is.
        with draft.open("wb") as file:
            torch.save(state, file)
        draft.replace(folder.checkpoint)

    def _resume(self, checkpoint: Path) -> None:
        if not checkpoint.exists():
            return
        try:
            weights, moments, self._losses = torch.load(checkpoint, map_location="cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            raise ServeError(f"{checkpoint} is damaged. Delete it to start again.") from None
        self._model.network.load_state_dict(weights)
        self._optimizer.load_state_dict(moments)


def _set_style(model: Model, style: Style | None, name: str) -> Style:
    """The style lives in the chat template and the generation settings, where any program finds it."""
    network, tokenizer = model.network, model.tokenizer
    sentinel = tokenizer.backend_tokenizer.token_to_id(SENTINEL)
    if style == "sentinel" and sentinel is None:
        raise ServeError(f"{name} has no sentinel token. Use the plain style.")
    style = style or ("plain" if sentinel is None else "sentinel")
    tokenizer.chat_template = JOINED_TURNS + f" {SENTINEL}" * (style == "sentinel")
    network.generation_config = GenerationConfig(
        decoder_start_token_id=network.config.decoder_start_token_id,
        forced_bos_token_id=sentinel if style == "sentinel" else tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    return style
