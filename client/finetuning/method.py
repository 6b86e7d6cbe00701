"""What `finetune` needs of each kind of model."""

from pathlib import Path
from typing import Any, Protocol

from ..config.study import Study
from ..config.tuning import Variant


class Method(Protocol):
    def base(self, variant: Variant) -> str:
        """The model to start from."""

    def check(self, base: str) -> None:
        """Raises if it cannot be tuned here, before anything is trained."""

    def plan(self, variant: Variant) -> tuple[dict[str, int], str]:
        """What it would be trained on, as counts and in words."""

    def train(self, variant: Variant, base: str, path: Path) -> dict[str, Any]:
        """Returns the folder's record. Work that the folder already holds is not done again."""

    def scoring(self, study: Study, variant: Variant, path: Path) -> Study:
        """The study, with the tuned model as its candidate."""
