"""Tuning one model, with progress."""

from contextlib import ExitStack
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...server.tuning.folder import TuningFolder
from ...server.tuning.settings import Step
from ...server.weights import weight_version
from ..config.tuning import Variant
from ..corpora.files import excerpt
from ..progress import Bar, progress_bar, say
from .pairs import TrainingPairs


def train_model(variant: Variant, taught: TrainingPairs, base: str, path: Path) -> dict[str, Any]:
    """Returns the folder's record. Work that the folder already holds is not done again."""
    record = {
        "data": variant.corpus.name,
        "question": variant.grid.question,
        "labels": taught.wording,
        "per_label": variant.per_label,
        "negatives": variant.negatives,
        "sentences": taught.sentences,
        "base_weights": weight_version(base),
    }
    folder = TuningFolder(path, [record, asdict(variant.training), taught.pairs])
    if finished := folder.finished_record():
        say(f"{path} is already tuned.")
        return finished
    with folder.claimed(), ExitStack() as stack:
        say(f"Tuning {base} on {taught.sentences:,} sentences, as {len(taught.pairs):,} pairs, into {path}")
        from ...server.tuning.trainer import Trainer  # imports torch

        trainer = Trainer(base, taught.pairs, variant.training, variant.grid.device)
        if trainer.too_long:
            say(
                f"{len(trainer.too_long):,} pairs are too long for the model, and are left out. The first: "
                f"{excerpt(taught.pairs[trainer.too_long[0]].source)}. --cut-sentences splits long texts."
            )
        bar: Bar | None = None

        def on_step(step: Step) -> None:
            nonlocal bar
            if bar is None:
                if step.number > 1:
                    say(f"Resumed after step {step.number - 1:,} of {step.total:,}.")
                bar = stack.enter_context(progress_bar(path.name, step.total - step.number + 1, "steps"))
            bar.advance(f"loss {step.loss:.3f}")

        made_by = {"base_model": Path(base).name if Path(base).is_dir() else base}
        made_by["slotbench"] = version("slotbench")
        return trainer.train(folder, record | made_by, on_step, variant.grid.checkpoint_seconds)
