"""The outcome of a selection, as it is stored and told."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from .bootstrap import TIE
from .counts import Metric
from .matching import Match
from .wording import METRIC_NAMES, listing, subject

Strategy = Literal["max-on-dev", "race"]


@dataclass(frozen=True)
class Candidate:
    cell: str
    recipe: str
    name: str
    format: str | None
    """None, as is the decoding, for a system that asks no model."""
    decoding: str | None
    retrieval: str | None
    sentences: int
    f1: float
    """On its own sentences, which are fewer if a race dropped it."""
    delta: float
    """Its F1 minus the winner's, on the sentences that both have."""
    chance_best: float
    expected_loss: float
    """The F1 that choosing it is expected to lose to the candidate that is really best."""
    tied: bool
    """It is the winner, or cannot be told apart from the winner."""
    tokens_per_sentence: float | None
    system: str = "prompt"
    sentences_per_second: float | None = None


@dataclass(frozen=True)
class Selection:
    """The choice for one model and corpus."""

    model: str | None
    """Whose recipes were among the candidates. None if no candidate asks a model."""
    data: str
    split: str
    strategy: Strategy
    metric: Metric
    complete: bool
    candidates: tuple[Candidate, ...]
    """Those that have predictions, with the winner first."""
    match: Match = "pairs"

    @property
    def winner(self) -> Candidate:
        return self.candidates[0]

    @property
    def tie(self) -> bool:
        return any(candidate.tied for candidate in self.candidates[1:])

    @property
    def cheapest(self) -> Candidate | None:
        """Among the winner and those tied with it. By tokens, then speed. None if tokens were not counted."""
        tied = [each for each in self.candidates if each.tied]
        return min(
            (each for each in tied if each.tokens_per_sentence is not None or each.format is None),
            key=lambda each: (each.tokens_per_sentence or 0, -(each.sentences_per_second or 0)),
            default=None,
        )

    @property
    def summary(self) -> str:
        winner, rivals = self.winner, self.candidates[1:]
        opening = subject(self.model, self.data) + " (incomplete)" * (not self.complete)
        text = (
            f"{opening}: chose {winner.name} "
            f"({winner.f1:.1f} {METRIC_NAMES[self.metric]} on {winner.sentences:,} {self.split} sentences)"
        )
        if not rivals:
            return f"{text}, the only candidate."
        chance = f"{winner.chance_best:.0%}" if winner.chance_best < 0.995 else "over 99%"
        text += f"; its chance of being best is {chance}, and the expected loss {winner.expected_loss:.2f} F1"
        if not self.tie:
            return f"{text}; it is significantly better than every other candidate."
        if equal := [rival.name for rival in rivals if rival.tied and abs(rival.delta) < TIE]:
            text += f"; it ties with {listing(equal, 'and')}"
        if close := [rival.name for rival in rivals if rival.tied and rival.name not in equal]:
            text += f"; it cannot be told apart from {listing(close)}"
        if cheapest := self.cheapest:
            tokens = (
                f"{cheapest.tokens_per_sentence:,.0f} tokens a sentence" if cheapest.format else "no tokens"
            )
            text += f"; the cheapest of them is {cheapest.name} ({tokens})"
        return f"{text}."

    def to_dict(self) -> dict[str, Any]:
        """The winner's keys stand at the top level."""
        winner = {key: value for key, value in asdict(self.winner).items() if key not in ("delta", "tied")}
        return {
            **asdict(self),
            **winner,
            "candidates": [asdict(candidate) for candidate in self.candidates],
            "requests": sum(candidate.sentences for candidate in self.candidates),
            "tie": self.tie,
            "cheapest": self.cheapest and self.cheapest.cell,
            "summary": self.summary,
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Selection":
        about = {key: stored[key] for key in ("model", "data", "split", "strategy", "metric", "complete")}
        candidates = tuple(Candidate(**each) for each in stored["candidates"])
        return cls(**about, candidates=candidates, match=stored.get("match", "pairs"))
