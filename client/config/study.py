"""A study: which models are asked about which data, in which ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from ...grammars import FORMATS
from ...server import ServerSettings
from ..backends.dialects import DIALECTS
from ..backends.usage import Prices
from ..core import Corpus
from ..corpora import ReadOptions, load_corpus
from ..errors import InputError, check_at_least
from .recipe import PRESETS, Recipe

PAPER_FORMATS = ("json", "kv", "xml")


@dataclass(frozen=True)
class Model:
    """A model, and how to reach it. Without `url`, it is served on this machine with `server`."""

    name: str | None = None
    url: str | None = None
    dialect: str = "auto"
    tag: str | None = None
    """Tells apart models that a server describes alike, so that they never share replies."""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the API key for `url`."""
    server: ServerSettings = field(default_factory=ServerSettings)
    prices: Prices | None = None

    def __post_init__(self) -> None:
        if self.dialect not in ("auto", *DIALECTS):
            raise InputError(f"Unknown dialect {self.dialect!r}. Choose from auto, {', '.join(DIALECTS)}.")


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """How hard a server is driven, and how long it is waited for."""

    concurrency: int = 256
    retries: int = 7
    timeout: float = 600
    """Seconds in which the server answers no request at all."""
    token_budget: int | None = None

    def __post_init__(self) -> None:
        check_at_least(self, concurrency=1, retries=0, timeout=0.01, token_budget=1)


@dataclass(frozen=True, kw_only=True)
class Study(Traffic):
    """What to run. Its fields are the flags of `client evaluate`, and a lone value stands for a list."""

    data: Sequence[str | Path | Corpus] = ()
    train: Path | None = None
    dev: Path | None = None
    test: Path | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    split: Literal["train", "dev", "test"] = "test"
    limit: int | None = None
    seed: int = 0

    models: Sequence[str | Model] = ()

    formats: Sequence[str] = ()
    decoding: Sequence[str] = ()
    retrieval: Sequence[str] = ()
    """These three are crossed. One that is left empty takes the paper's protocol."""
    presets: Sequence[str] = ()
    recipes: Sequence[Recipe] = ()
    """With presets or recipes alone, the paper's protocol is not run."""
    shots: int = Recipe.shots
    shot_order: str = Recipe.shot_order
    per_label: int | None = None
    reuse_valid: bool = False
    drop_invalid: bool = False
    template: str | None = None
    descriptions: Mapping[str, str] = field(default_factory=dict)
    question: str = Recipe.question
    wording: Mapping[str, str] = field(default_factory=dict)
    max_tokens: int = Recipe.max_tokens
    temperature: float = Recipe.temperature
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    metric: Literal["micro", "macro", "sentence"] = "micro"
    out: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("data", "models", "formats", "decoding", "retrieval", "presets", "recipes"):
            object.__setattr__(self, name, as_tuple(getattr(self, name)))
        check_at_least(self, limit=1, seed=0)
        if len(self.data) > 1 and (self.train or self.dev or self.test):
            raise InputError("--train, --dev and --test go with one corpus at most.")
        if unknown := set(self.presets) - set(PRESETS):
            raise InputError(f"Unknown preset {min(unknown)!r}. Choose from {', '.join(PRESETS)}.")
        self.all_recipes()

    def all_models(self) -> list[Model]:
        return [Model(model) if isinstance(model, str) else model for model in self.models] or [Model()]

    def all_recipes(self) -> list[Recipe]:
        crossed = self.formats or self.decoding or self.retrieval or not (self.presets or self.recipes)
        grid = product(self.formats or PAPER_FORMATS, self.decoding or ["free"], self.retrieval or ["bm25"])
        asked = [self._recipe(format=f, decoding=d, retrieval=r) for f, d, r in grid if crossed]
        return list(dict.fromkeys([*asked, *self.preset_recipes(), *self.recipes]))

    def preset_recipes(self) -> list[Recipe]:
        return [self._recipe(**PRESETS[name]) for name in self.presets]

    def corpora(self) -> list[Corpus]:
        files = {"train": self.train, "dev": self.dev, "test": self.test}
        sources: Sequence[str | Path | Corpus | None] = self.data or [None if any(files.values()) else "demo"]
        return [
            source
            if isinstance(source, Corpus)
            else load_corpus(source, **files, reading=self.reading, seed=self.seed)
            for source in sources
        ]

    def _recipe(self, **choices: Any) -> Recipe:
        shared = ("shots", "shot_order", "per_label", "drop_invalid", "template", "descriptions")
        sampling = ("max_tokens", "temperature", "extra_body")
        recipe = Recipe(**{name: getattr(self, name) for name in shared + sampling} | choices)
        # A setting that does nothing for a recipe stays out of it, and so out of its id.
        if recipe.retrieval in ("random", "fixed") or recipe.per_label:
            recipe = replace(recipe, retrieval_seed=self.seed)
        if FORMATS[recipe.format].per_label:
            return replace(recipe, question=self.question, wording=self.wording)
        return replace(recipe, reuse_valid=self.reuse_valid and recipe.decoding in ("grammar", "grounded"))


def as_tuple(given: object) -> tuple[Any, ...]:
    """A lone value may stand for a list of one."""
    return tuple(given) if isinstance(given, list | tuple | range) else (given,)
