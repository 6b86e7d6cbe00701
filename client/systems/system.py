"""The contract: for each text, a system gives either its predictions or the prompts to send to a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from ..config.recipe import Recipe
from ..core import Intent, Prediction, Sentence, Task
from ..data import ReadOptions
from ..data.reading import DEFAULTS
from ..data.teachers import remember, seen_by_teachers
from ..digest import short_id, text_id
from ..errors import InputError
from ..llm.messages import Reply, Request
from ..llm.requests import RequestBuilder
from ..retrieval.pool import Pool
from ..retrieval.sampling import sized_sample
from ..rules import NO_RULES, Rules
from . import linear
from .lattice import Lattice
from .matcher import matcher_of
from .replies import ReplyReader
from .values import Normaliser

NO_INTENTS = (
    "--intents needs training sentences that have intents, and these have none. "
    "Give a Rasa or Snips file, or add a field or column named `intent`."
)


class Segment(NamedTuple):
    """A text, or one window of a long one."""

    text: str
    start: int = 0
    row: int | None = None
    """The text's index in its split, if it is being scored."""


class Prompt(NamedTuple):
    request: Request
    label: str | None = None
    """The label that it asks about. None for all labels."""
    follow_up: "Callable[[Sequence[Reply]], Sequence[Prompt]] | None" = None
    """Takes the replies and returns any further prompts, such as a retry. The last replies are scored."""


class Plan(NamedTuple):
    """How one segment is labelled: by the system's own predictions, or by the replies to some prompts."""

    predictions: Sequence[Prediction] | None = None
    prompts: Sequence[Prompt] = ()
    candidates: Sequence[Prediction] = ()
    """In guided decoding, the spans that a reply may choose from."""
    settled: int | None = None
    """How many spans the guide decided without the model."""
    group: Hashable = None
    """Plans of one group share a long prefix, so the first is answered before the rest are sent."""
    intents: Sequence[Intent] = ()
    """The intents that the system predicts without a model, the likeliest first."""


@dataclass(frozen=True)
class SystemSpec:
    """Everything that a system is built from."""

    recipe: Recipe
    pool: Pool
    task: Task = "entities"
    builder: RequestBuilder | None = None
    guide: "System | None" = None
    reading: ReadOptions = DEFAULTS
    exported: Mapping[str, Any] | None = None
    """What `System.export` returned, which is loaded instead of training."""
    sample: int | None = None
    """For a baseline that would take too long to train, how many sentences it learns from."""
    rules: Rules = NO_RULES
    role_labels: Collection[str] = ()

    @property
    def argument(self) -> str:
        """What follows the colon in `encoder:MODEL`."""
        return self.recipe.system.partition(":")[2]


class System(ABC):
    """Only `plans` must be written. The constructor is cheap and checks settings; `prepare` may be slow."""

    trained: ClassVar[bool] = False
    """Whether it learns from its whole pool, so that scored sentences must be held out of that."""
    takes_argument: ClassVar[bool] = False
    """Whether its name may have a suffix, as in `encoder:MODEL`."""
    guide_threshold: ClassVar[float | None] = None
    """For a system that can guide a model, the minimum probability of a candidate span."""
    uses_examples: ClassVar[bool] = False
    """Whether it works from examples that are retrieved for each sentence."""
    title: ClassVar[str | None] = None
    """What tables call it, if not by its name."""
    nests: ClassVar[bool] = False
    """Whether it can predict spans that overlap."""
    learns_from_rules: ClassVar[bool] = False
    """Whether word lists and patterns are among its features."""
    external: ClassVar[bool] = False
    """Whether it was built outside slotbench. It may then predict any label, and may have seen any split."""
    predicts_intents: ClassVar[bool] = False
    takes_whole_texts = False
    """Whether long texts reach it whole, instead of in windows."""
    runs_here = True
    """False for predictions read from a file, which cannot be timed or exported."""
    batch_size = 64
    """How many segments it plans together."""
    reader: ReplyReader | None = None
    """Parses the replies to its prompts."""
    training_seconds: float | None = None

    def __init__(self, spec: SystemSpec) -> None:
        self.spec = spec
        self.recipe = spec.recipe
        self.labels = tuple(spec.pool.labels)
        self.direct_labels = frozenset(spec.rules.direct)
        if unknown := self.direct_labels.difference(spec.rules.names):
            raise InputError(f"`direct` names {min(unknown)!r}, which is neither a list nor a pattern.")
        if self.recipe.intents and not self.predicts_intents:
            raise InputError(f"{self.recipe.system} cannot predict intents. Use crf, or leave out --intents.")
        # A system that is named with an argument, such as a tuned encoder, may bring intents of its own.
        if self.recipe.intents and not (self.takes_argument or spec.exported or self.intents):
            raise InputError(NO_INTENTS)

    @classmethod
    def own_settings(cls, recipe: Recipe) -> Recipe:
        """The recipe, with the settings that this system ignores reset to their defaults."""
        shared = recipe.examples if cls.uses_examples else recipe.training
        return replace(shared, system=recipe.system, name=recipe.name, intents=recipe.intents)

    @classmethod
    def sentences_within(cls, seconds: float, sentences: Sequence[Sentence]) -> int | None:
        """Estimates how many of the sentences it can train on in `seconds`. None means all of them."""
        return None

    @property
    def notes(self) -> Sequence[str]:
        """Caveats that the report shows with its scores."""
        return ()

    @property
    def identity(self) -> Mapping[str, str]:
        """Versions of its code or weights, such as `{"crf": "2"}`. They are part of the cell's id.

        Change one whenever the predictions change, or a run folder will reuse the old predictions.
        """
        return {}

    @cached_property
    def intents(self) -> tuple[str, ...]:
        """The intents in its pool. Empty unless the recipe asks for intents."""
        known = (
            {each.intent for each in self.spec.pool.sentences if each.intent} if self.recipe.intents else ()
        )
        return tuple(sorted(known))

    @property
    def intents_identity(self) -> Mapping[str, str]:
        """A digest of the training intents, for the cell's id. The corpus's checksum does not cover them."""
        if not self.recipe.intents or self.external:
            return {}
        return {"intents": short_id([linear.VERSION, [each.intent for each in self.spec.pool.sentences]])[:8]}

    @property
    def already_seen(self) -> Collection[str]:
        """The `text_id` of sentences that it was trained on elsewhere. It is never scored on them."""
        return ()

    @property
    def learned_from(self) -> Sequence[Sentence]:
        """The sentences of its pool that it trains on, or may show as examples."""
        uses_pool = self.recipe.shots or self.spec.guide or not self.recipe.asks_a_model
        return self.spec.pool.limited(self.recipe).sentences if uses_pool else ()

    @property
    def texts_learned_from(self) -> set[str]:
        """The `text_id` of each text that it learned from, in any run, directly or through a teacher."""
        tuning = (self.spec.builder and self.spec.builder.model.tuning) or {}
        guide = self.spec.guide
        return {text_id(each.text) for each in self.learned_from}.union(
            seen_by_teachers(self.learned_from),
            self.already_seen,
            guide.already_seen if guide else (),
            tuning.get("texts", ()),
        )

    @cached_property
    def teacher_saw(self) -> str | None:
        """An id of `texts_learned_from`. Its output records this, so that no student is scored on them."""
        return remember(self.texts_learned_from)

    def check(self, texts: Sequence[str]) -> None:  # noqa: B027
        """Called before the run starts. Raises InputError if the system cannot label these texts."""

    def expect(self, texts: tuple[str, ...]) -> None:  # noqa: B027
        """Receives all the texts of the split, before the first call to `plans`."""

    def train_ahead(self) -> None:  # noqa: B027
        """The part of `prepare` that can run while requests are sent. It prints nothing and frees the GIL."""

    def prepare(self) -> None:  # noqa: B027
        """Trains or loads. It runs on a thread, before any plan is asked for, and may be called again."""

    @abstractmethod
    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        """One plan for each segment, in order."""

    def rule_spans(self, text: str) -> list[Prediction]:
        """The matches of the rules that label text directly."""
        return matcher_of(self.spec.rules).spans(text, self.direct_labels) if self.direct_labels else []

    @cached_property
    def normaliser(self) -> Normaliser:
        return Normaliser(self.spec.rules, self.spec.pool.sentences)

    def lattices(self, texts: Sequence[str], threshold: float) -> Iterator[Lattice]:
        """For a guide: each text's best spans, and all others whose probability reaches the threshold."""
        raise NotImplementedError

    def lattice(self, text: str, threshold: float) -> Lattice:
        return next(self.lattices([text], threshold))

    def rank_intents(self, texts: Sequence[str]) -> Sequence[Sequence[Intent]]:
        """For a tagger or a guide: each text's intents, the likeliest first. Empty without `--intents`."""
        raise NotImplementedError

    def export(self) -> Mapping[str, Any] | None:
        """What it has learned, as JSON. None if its examples are all that it needs."""
        return None

    def export_into(self, folder: Path) -> Mapping[str, Any] | None:
        """As `export`, for an export folder. A system with files creates `folder` and writes them there.

        It then gets no examples when it is loaded, and `spec.exported["folder"]` says where the files are.
        """
        return self.export()


class Tagger(System):
    """A system that learns from `sentences` and needs no language model. Only `tag` must be written.

    It is never given a sentence that it will be scored on. Under `--intents`, a linear classifier is
    trained beside it.
    """

    trained = predicts_intents = True
    batch_size = 1024

    @abstractmethod
    def tag(self, texts: Sequence[str]) -> Sequence[Sequence[Prediction]]:
        """One list of predictions for each text, in order. Offsets count characters of that text."""

    @cached_property
    def sentences(self) -> Sequence[Sentence]:
        """The training sentences."""
        if not (sentences := self.spec.pool.limited(self.recipe).sentences):
            raise InputError(f"{self.recipe.system} needs labelled sentences to train on. Give --train.")
        return sized_sample(sentences, size, 0) if (size := self.spec.sample) else sentences

    @cached_property
    def intent_classifier(self) -> linear.LinearClassifier:
        if self.spec.exported:
            return linear.LinearClassifier.restore(self.spec.exported.get("intents", {}))
        if not any(each.intent for each in self.sentences):
            raise InputError(NO_INTENTS)
        return linear.cached_or_trained(self.sentences)

    def prepare(self) -> None:
        self.rank_intents([])

    def rank_intents(self, texts: Sequence[str]) -> Sequence[Sequence[Intent]]:
        return self.intent_classifier.rankings(texts) if self.recipe.intents else [()] * len(texts)

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        texts = [segment.text for segment in segments]
        for found, intents in zip(self.tag(texts), self.rank_intents(texts), strict=True):
            yield Plan(found, intents=intents)
