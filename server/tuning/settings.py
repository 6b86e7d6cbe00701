"""How a model is trained, and what is told of it along the way."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Style = Literal["plain", "sentinel"]
SENTINEL = "<extra_id_0>"
_PAIRS_TO_SEE = 50_000


class Pair(NamedTuple):
    source: str
    target: str


@dataclass(frozen=True, kw_only=True)
class Training:
    """All that decides the weights, beside the pairs and the model to start from."""

    style: Style | None = None
    """None is sentinel for a model that has the token, and plain for any other."""
    seed: int = 0
    epochs: int | None = None
    batch_size: int
    learning_rate: float

    def epochs_for(self, pairs: int) -> int:
        """There is no early stopping: a few-shot user has no dev set to stop on."""
        return self.epochs or min(10, max(3, _PAIRS_TO_SEE // pairs))


class Step(NamedTuple):
    number: int
    """From 1."""
    total: int
    loss: float
