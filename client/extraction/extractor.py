"""Labelling new text with a recipe, a model and examples."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from ..backends.backend import open_session
from ..backends.sender import Budget
from ..blocking import run_blocking
from ..config.files import LARGEST_EXTRACTOR, read_table, validated
from ..config.recipe import Recipe
from ..config.study import Model, Traffic
from ..core import Corpus, Sentence, Task
from ..corpora import native_record
from ..errors import InputError, check_at_least
from ..examples.pool import Pool
from ..progress import progress_bar, say
from ..runs.folder import replacing, writing
from ..systems.prompted.system import Asker
from .choice import choose_cell
from .inputs import Document
from .labelling import Labelling
from .result import Extraction

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Extractor(Traffic):
    recipe: Recipe
    examples: Sequence[Sentence] = field(default=(), repr=False)
    task: Task = "entities"
    model: Model = field(default_factory=Model)
    """Left out, the one that serve.sh has running."""
    split_over: int = 300
    """A text of more characters than this is asked about sentence by sentence."""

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
            recipe=replace(recipe, per_label=None),
            examples=examples,
            task=corpus.task,
            model=model or Model(),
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
        if table.pop("format", FORMAT) != FORMAT:
            raise InputError(f"{path} was written by a newer slotbench. Upgrade to open it.")
        return validated(cls, table, path)

    def save(self, path: str | Path) -> None:
        """One JSON file with all that `load` needs. It holds no key and no header."""
        model = {name: value for name, value in asdict(self.model).items() if name != "headers"}
        examples = list(map(native_record, self._pool.sentences if self.recipe.shots else ()))
        # Without examples, the labels must come from the recipe.
        labels = dict.fromkeys(() if examples else self._pool.labels, "") | dict(self.recipe.descriptions)
        recipe = replace(self.recipe, descriptions=labels)
        settings = {
            "recipe": recipe.changes,
            "task": self.task,
            "split_over": self.split_over,
            "model": model,
        }
        content = {"format": FORMAT, **settings, "examples": examples}
        with replacing(Path(path)) as draft:
            draft.write_text(json.dumps(content, ensure_ascii=False, default=str), encoding="utf-8")

    def extract(self, texts: str | Iterable[str], *, cache: str | Path | None = None) -> list[Extraction]:
        """One for each text, in order. Replies that are in the file `cache` are not asked for again."""
        return run_blocking(self.extract_async(texts, cache=cache))

    async def extract_async(
        self, texts: str | Iterable[str], *, cache: str | Path | None = None
    ) -> list[Extraction]:
        found: list[Extraction] = []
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
        """Hands on each result in order, in constant memory. `total` sizes the progress bar, in sentences."""
        budget = Budget(self.token_budget or float("inf"))
        with ExitStack() as stack:
            file = Path(cache or Path(stack.enter_context(TemporaryDirectory()), "replies.sqlite"))
            store = stack.enter_context(writing(file.parent, file.name))
            log = file.parent / "server.log" if cache else None
            async with open_session(self.model, [self.recipe], self, budget, log) as session:
                recipe = session.suited(self.recipe)
                if obstacle := await session.obstacle(recipe):
                    say(f"Free decoding stands in for {recipe.format} {recipe.decoding}, since {obstacle}.")
                    recipe = recipe.unconstrained()
                if recipe.shot_order == "shared":  # needs all the texts beforehand
                    recipe = replace(recipe, shot_order=Recipe.shot_order)
                asker = Asker(recipe, self._pool, self.task, session.bodies)
                labelling = Labelling(asker, self._pool, store, self.split_over, on_extraction)
                with progress_bar("Labelling", total) as bar:
                    await labelling.run(session, map(_as_document, texts), bar)
                say(str(session.usage))

    @cached_property
    def _pool(self) -> Pool:
        return Pool(self.examples, allow_same_text=True)


def _as_document(text: object) -> Document:
    if isinstance(text, Document):
        return text
    if not isinstance(text, str):
        raise InputError(f"A text must be a string, not {type(text).__name__}.")
    return Document(text)
