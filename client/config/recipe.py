"""A recipe: one complete way of asking."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from ...grammars import FORMATS
from ...grammars.template import QUESTION
from ..digest import short_id
from ..errors import InputError, check_at_least
from .template import check_question, split_template

DECODINGS = ("free", "grammar", "grounded", "guided")
RETRIEVALS = ("bm25", "cover", "random", "fixed")
SHOT_ORDERS = ("nearest-last", "nearest-first", "shared")
PRESETS: dict[str, dict[str, Any]] = {
    "best": {"format": "value-first", "decoding": "guided", "retrieval": "cover"},
}


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The defaults are the protocol of the format-sensitivity paper, with `kv`."""

    format: str = "kv"
    decoding: str = "free"
    retrieval: str = "bm25"
    shots: int = 10
    shot_order: str = "nearest-last"
    per_label: int | None = None
    """Limits the pool of examples to a sample with this many instances of each label."""
    retrieval_seed: int = 0
    """Draws that sample, and the examples of `random` and `fixed`."""
    reuse_valid: bool = False
    """A free reply that already fits the grammar stands for the constrained one."""
    drop_invalid: bool = False
    """Drop mentions with an unknown label, or a value that is not in the sentence."""
    template: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    """Labels to allow beside those of the training data, each with a description that may be empty."""
    question: str = QUESTION
    wording: Mapping[str, str] = field(default_factory=dict)
    """For the format `template`: what is asked of each label, and what to call the label there."""
    tuned: bool = False
    """The model was fine-tuned on the question, so it gets no instructions."""
    max_tokens: int = 512
    temperature: float = 0.0
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, known in (
            ("format", tuple(FORMATS)),
            ("decoding", DECODINGS),
            ("retrieval", RETRIEVALS),
            ("shot_order", SHOT_ORDERS),
        ):
            if getattr(self, name) not in known:
                raise InputError(f"Unknown {name} {getattr(self, name)!r}. Choose from {', '.join(known)}.")
        check_at_least(self, shots=0, max_tokens=1, temperature=0, retrieval_seed=0, per_label=1)
        check_question(self.question)
        if self.decoding == "guided" and FORMATS[self.format].per_label:
            raise InputError(f"The format {self.format} cannot be guided. Use grounded decoding.")
        if self.reuse_valid and self.temperature:
            raise InputError("A free reply can stand for a constrained one only at temperature 0.")
        if self.template is not None:
            split_template(self.template)
        if reserved := {"model", "messages", "stream", "n"} & set(self.extra_body):
            raise InputError(f"The extra body cannot set {', '.join(sorted(reserved))}.")
        object.__setattr__(self, "temperature", float(self.temperature))  # 1 and 1.0 must share an id

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        """Made from the settings that differ from the defaults, so a new setting changes no id."""
        return short_id(self.changes)

    @cached_property
    def changes(self) -> dict[str, Any]:
        defaults = asdict(Recipe())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}

    @cached_property
    def examples(self) -> "Recipe":
        """Only the settings that choose the examples. Recipes that agree on them share a floor."""
        # A tuned model is shown none, but its floor is: those of the sentences that it was tuned on.
        shots = Recipe.shots if self.tuned else self.shots
        return Recipe(
            retrieval=self.retrieval,
            shots=shots,
            per_label=self.per_label,
            retrieval_seed=self.retrieval_seed,
        )

    def unconstrained(self) -> "Recipe":
        """What stands in for this recipe on a server that cannot enforce its grammar."""
        return replace(self, decoding="free", drop_invalid=True, reuse_valid=False)
