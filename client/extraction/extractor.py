"""Labelling new text with any system."""

import json
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...grammars.words import folded
from ..backends.backend import open_backend
from ..backends.gate import Budget
from ..backends.model import Model, Traffic
from ..blocking import in_background, run_blocking
from ..config.files import LARGEST_EXTRACTOR, read_table, validated
from ..config.recipe import Recipe
from ..core import SPLIT_OVER, Corpus, Sentence, Task
from ..corpora import native_record
from ..corpora.files import excerpt
from ..corpora.segments import labelled_segments
from ..errors import InputError, RunInterrupted, check_at_least
from ..examples.pool import Pool
from ..progress import progress_bar, say
from ..runner.requester import Requester
from ..runner.runner import Runner
from ..runs.folder import caching, replacing
from ..runs.replies import ReplyCache
from ..systems import guide_of, make_system
from ..systems.prompted.suiting import obstacle, suited
from ..systems.system import Setup, System
from .choice import choose_cell
from .inputs import Document
from .labelling import label_in_order
from .result import Extraction

FORMAT = 2


class AllRefused(RunInterrupted):
    """Raised after the last result, each of which has the reason as its `error`."""


@dataclass(frozen=True, kw_only=True)
class Extractor(Traffic):
    recipe: Recipe
    examples: Sequence[Sentence] = field(default=(), repr=False)
    task: Task = "entities"
    model: Model = field(default_factory=Model)
    """Left out, the one that serve.sh has running."""
    split_over: int = SPLIT_OVER
    """A text of more characters than this is labelled sentence by sentence."""
    trained: Mapping[str, Any] | None = field(default=None, repr=False)
    """What `save` stored of a tagger, so that it is not trained again."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_at_least(self, split_over=10)

    @classmethod
    def from_run(
        cls, folder: str | Path, *, model: str | None = None, data: str | None = None, cell: str | None = None
    ) -> "Extractor":
        """With the recipe that the run selected, or else its best cell."""
        choice = choose_cell(Path(folder), model, data, cell)
        asked = choice.model
        if model and model != asked.name:
            asked = replace(asked, name=model) if asked.url else Model(model)
        say(f"Labelling with {choice.reason}")
        return cls.from_corpus(choice.corpus, choice.cell.recipe, asked)

    @classmethod
    def from_corpus(cls, corpus: Corpus, recipe: Recipe, model: Model | None = None) -> "Extractor":
        """Nothing is being scored, so every split gives examples."""
        examples = [sentence for split in corpus.splits.values() for sentence in split]
        return cls(
            recipe=replace(recipe, per_label=None, train_size=None),
            examples=examples,
            task=corpus.task,
            model=model or Model(),
            split_over=corpus.split_over or SPLIT_OVER,
        )

    @classmethod
    def zero_shot(cls, labels: Mapping[str, str] | Iterable[str], model: Model | None = None) -> "Extractor":
        """From labels alone, or labels with descriptions."""
        descriptions = dict(labels) if isinstance(labels, Mapping) else dict.fromkeys(labels, "")
        recipe = Recipe(format="json", decoding="grounded", shots=0, descriptions=descriptions)
        return cls(recipe=recipe, model=model or Model())

    @classmethod
    def load(cls, path: str | Path) -> "Extractor":
        """A file from `save`, or one with only a recipe's settings."""
        path = Path(path)
        table = read_table(path, limit=LARGEST_EXTRACTOR)
        if "recipe" not in table:
            return cls(recipe=validated(Recipe, table, path))
        if table.pop("format", FORMAT) not in range(1, FORMAT + 1):
            raise InputError(f"{path} was written by a newer slotbench. Upgrade to open it.")
        return validated(cls, table, path)

    def save(self, path: str | Path) -> None:
        """One JSON file with all that `load` needs. It holds no key and no header."""
        pool, recipe = self._setup.pool, self.recipe
        examples = list(map(native_record, pool.sentences if recipe.shots else ()))
        # Without examples, the labels must come from the recipe.
        labels = dict.fromkeys(() if examples else pool.labels, "") | dict(recipe.descriptions)
        # Of a prompt, only its guide has anything to train.
        learner = guide_of(recipe) if recipe.asks_a_model else recipe
        system = learner and make_system(replace(self._setup, recipe=learner))
        content = {
            "format": FORMAT,
            "recipe": replace(recipe, descriptions=labels).changes | recipe.names,
            "task": self.task,
            "split_over": self.split_over,
            "model": self.model.to_dict(),
            "trained": system and system.export(),
            "examples": examples,
        }
        with replacing(Path(path)) as draft:
            draft.write_text(json.dumps(content, ensure_ascii=False, default=str), encoding="utf-8")

    def extract(self, texts: str | Iterable[str], *, cache: str | Path | None = None) -> list[Extraction]:
        """One for each text, in order. Replies that are in the file `cache` are not asked for again."""
        return run_blocking(self.extract_async(texts, cache=cache))

    async def extract_async(
        self, texts: str | Iterable[str], *, cache: str | Path | None = None
    ) -> list[Extraction]:
        found: list[Extraction] = []
        with suppress(AllRefused):
            await self.stream([texts] if isinstance(texts, str) else texts, found.append, cache=cache)
        return found

    async def stream(
        self,
        texts: Iterable[str | Document],
        on_extraction: Callable[[Extraction], None],
        *,
        cache: str | Path | None = None,
        total: int | None = None,
    ) -> None:
        """Hands on each result in order, in constant memory. `total` sizes the progress bar, in texts."""
        async with self._running(Path(cache) if cache else None) as (requester, system, replies):
            runner, backend = Runner(requester, self.split_over), requester.backend
            with (
                progress_bar("Labelling", total, "texts") as bar,
                backend.usage.timed() if backend else nullcontext(),
            ):
                await replies.committing(
                    label_in_order(runner, system, self._documents(texts), on_extraction, bar)
                )
            if backend:
                say(str(backend.usage))
            if refusal := requester.refusal_of_all():
                raise AllRefused(f"The server refused every request. It said: {refusal}")

    @asynccontextmanager
    async def _running(self, cache: Path | None) -> AsyncIterator[tuple[Requester, System, ReplyCache]]:
        async with AsyncExitStack() as stack:
            file = cache or Path(stack.enter_context(TemporaryDirectory()), "replies.sqlite")
            replies, recipe, backend = stack.enter_context(caching(file)), self.recipe, None
            if recipe.asks_a_model:
                budget, log = Budget(self.token_budget or float("inf")), cache and cache.parent / "server.log"
                backend = await stack.enter_async_context(
                    open_backend(self.model, [recipe.sampling], self, budget, log)
                )
                recipe = suited(recipe, backend.bodies.model)
                if why := await obstacle(recipe, backend):
                    say(f"Free decoding stands in for {recipe.format} {recipe.decoding}, since {why}.")
                    recipe = recipe.unconstrained()
            if recipe.shot_order == "shared":  # needs all the texts beforehand
                recipe = replace(recipe, shot_order=Recipe.shot_order)
            system = make_system(
                replace(self._setup, recipe=recipe, bodies=backend.bodies if backend else None)
            )
            await in_background(system.prepare)
            yield Requester(backend, replies), system, replies

    def _documents(self, texts: Iterable[str | Document]) -> Iterator[Document]:
        warned = False
        for document in map(_as_document, texts):
            if not warned and folded(document.text) in self._labelled_texts:
                warned = True
                say(
                    f"Warning: {excerpt(document.text)} is among the examples, and so may other texts be. "
                    "A score of this output would flatter it: score with `client evaluate`."
                )
            yield document

    @cached_property
    def _labelled_texts(self) -> set[str]:
        learns = self.recipe.shots or not self.recipe.asks_a_model
        return {folded(each.text) for each in (*self.examples, *self._setup.pool.sentences) if learns}

    @cached_property
    def _setup(self) -> Setup:
        parts = (part for each in self.examples for part in labelled_segments(each, self.split_over))
        return Setup(self.recipe, Pool(parts, allow_same_text=True), self.task, exported=self.trained)


def _as_document(text: object) -> Document:
    if isinstance(text, Document):
        return text
    if not isinstance(text, str):
        raise InputError(f"A text must be a string, not {type(text).__name__}.")
    return Document(text)
