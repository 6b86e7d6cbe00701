"""Labelling new text with any system."""

import asyncio
import weakref
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from pathlib import Path
from threading import Lock
from typing import Any, Self, TypeVar, cast, overload

from ..blocking import SECONDS_TO_STOP, in_background
from ..config.extraction import ExtractorSettings
from ..config.files import EXTRACTOR_NAME, extractor_file, read_extractor, validated
from ..config.functions import PREFIX, Function, loaded_system, name_of
from ..config.recipe import Recipe
from ..core import SPLIT_OVER, Corpus, Sentence, Task
from ..data import read_sentences
from ..data.frames import Frame, is_frame
from ..data.objects import is_collection, is_sentence
from ..data.readers.rasa import role_labels
from ..data.windows import training_windows
from ..errors import InputError
from ..llm.model import ClientLimits, Model
from ..progress import say
from ..retrieval.pool import Pool
from ..rules import NO_RULES, Rules
from ..runs.folder import DATABASE_NAME
from ..runs.overwriting import check_output, files_behind, writing_to
from ..runs.run import Run, folder_of
from ..runs.silver import STUDENT_NAME
from ..systems import make_system, system_class
from ..systems.system import SystemSpec
from .choice import choose_cell
from .documents import Texts, documents_in
from .folder import is_folder, replacing_folder, with_weights
from .result import Extraction, Extractions, with_results
from .saving import FORMAT, extractor_json, unless_stale
from .session import ExtractorSession

_MAX_TEXTS_WITHOUT_A_BAR = 100
F = TypeVar("F", bound=Frame)
Cache = str | Path | None
_opening_a_session = Lock()


@dataclass(frozen=True, kw_only=True)
class Extractor(ExtractorSettings):
    """Labels new text. Any number of threads and tasks may share one extractor.

    It connects to its model, or trains its tagger, at the first call.
    """

    recipe: Recipe
    examples: Sequence[Sentence] = field(default=(), repr=False)
    """The labelled sentences to learn from: a list, a corpus, or whatever `read_sentences` takes."""
    rules: Rules = NO_RULES
    """Word lists, patterns and synonyms, as from `read_rules`."""
    task: Task = "entities"
    model: Model = field(default_factory=Model)
    """The language model. By default, the one that serve.sh is running."""
    trained: Mapping[str, Any] | None = field(default=None, repr=False)
    """What `save` stored of a tagger. It is used only with the system and examples that it came from."""
    role_labels: Sequence[str] = field(default=(), repr=False)
    """Labels such as `city.to` that Rasa's output splits into entity and role. A Rasa file's are added."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "examples", _sentences_of(self.examples))
        if not isinstance(self.recipe, Recipe):
            raise InputError(f"`recipe` must be a Recipe, not {type(self.recipe).__name__}.")
        if not system_class(self.recipe.system).runs_here:
            raise InputError(f"{self.recipe.system} is another tool's output, which cannot label new text.")

    @classmethod
    def from_run(
        cls,
        folder: str | Path | Run,
        *,
        model: str | None = None,
        data: str | None = None,
        cell: str | None = None,
        system: str | Function | None = None,
    ) -> "Extractor":
        """An extractor with the system that the run's report recommends. `system` may name a baseline.

        Given a `Run`, it chooses among that run's cells. Given a folder, it chooses among all the folder's
        cells. A folder never stores your own function, so pass that again as `system`.
        """
        student = folder_of(folder) / STUDENT_NAME
        if student.exists() and not student.with_name(DATABASE_NAME).exists():
            if model or data or cell or system:
                raise InputError(f"{folder} holds no scores to choose by. Give a student's file as --recipe.")
            say("Labelling with the student that agrees most with its teacher. It has not been scored.")
            return cls.load(student)
        functions = dict(folder._functions) if isinstance(folder, Run) else {}
        if callable(system := system and loaded_system(system)):
            name = PREFIX + name_of(system)
            functions[name], system = system, name
        choice = choose_cell(folder, model, data, cell, system)
        say(f"Labelling with {choice.reason}")
        whole = replace(
            choice.recipe, per_label=None, train_size=None, supplied=functions.get(choice.recipe.system)
        )
        if whole != choice.recipe and not whole.tuned:
            say("It was scored with a sample of train, and now learns from every sentence.")
        return cls.from_corpus(choice.corpus, whole, choice.model.named(model))

    @classmethod
    def from_corpus(cls, corpus: Corpus, recipe: Recipe, model: Model | None = None) -> "Extractor":
        """An extractor that learns from every split of the corpus, since nothing is being scored."""
        examples = [sentence for split in corpus.splits.values() for sentence in split]
        return cls(
            recipe=replace(recipe, silver=None),
            examples=examples,
            rules=corpus.rules,
            task=corpus.task,
            model=model or Model(),
            split_over=corpus.split_over or SPLIT_OVER,
        )

    @classmethod
    def zero_shot(
        cls,
        labels: Mapping[str, str] | Iterable[str],
        model: Model | None = None,
        *,
        guidelines: str | None = None,
    ) -> "Extractor":
        """An extractor that needs no examples. `labels` are names, or a mapping of names to descriptions."""
        descriptions = dict(labels) if isinstance(labels, Mapping) else dict.fromkeys(labels, "")
        recipe = Recipe(
            format="json", decoding="grounded", shots=0, descriptions=descriptions, guidelines=guidelines
        )
        return cls(recipe=recipe, model=model or Model())

    @classmethod
    def load(cls, path: str | Path) -> "Extractor":
        """Opens a file or folder that `save` wrote, or a file with only a recipe's settings."""
        path = extractor_file(Path(path))
        table = read_extractor(path)
        if "recipe" not in table:
            return cls(recipe=validated(Recipe, table, path))
        if table.pop("format", FORMAT) not in range(1, FORMAT + 1):
            raise InputError(f"{path} was written by a newer slotbench. Upgrade to open it.")
        return validated(cls, with_weights(table, path), path)

    def save(self, path: str | Path) -> None:
        """Writes one file if the name ends in .json, and otherwise a folder that also holds the weights.

        API keys and headers are never saved.
        """
        if self.recipe.system.startswith(PREFIX):
            raise InputError("Your own function cannot be exported, since an extractor never holds code.")
        path = Path(path)
        if is_folder(path):
            with replacing_folder(path) as folder:
                (folder / EXTRACTOR_NAME).write_text(self._as_json(folder), encoding="utf-8")
            return
        check_output(path, files_behind(self.examples), "extractor")
        content = self._as_json(None)
        with writing_to(path) as draft:
            draft.write_text(content, encoding="utf-8")

    @overload
    def extract(self, texts: F, *, cache: Cache = None, column: str | None = None) -> F: ...
    @overload
    def extract(
        self, texts: Texts, *, cache: Cache = None, column: str | None = None
    ) -> list[Extraction]: ...
    def extract(self, texts: Texts | Frame, *, cache: Cache = None, column: str | None = None) -> Any:
        """An `Extraction` for each text or record, in order. A frame comes back with more columns.

        `column` names the text's field. `cache` is a file that stores the model's replies for later calls.
        """
        session = self.session
        found = session.run(self._label(session, texts, cache, column))
        return with_results(texts, found) if is_frame(texts) else Extractions(found)

    @overload
    async def extract_async(self, texts: F, *, cache: Cache = None, column: str | None = None) -> F: ...
    @overload
    async def extract_async(
        self, texts: Texts, *, cache: Cache = None, column: str | None = None
    ) -> list[Extraction]: ...
    async def extract_async(
        self, texts: Texts | Frame, *, cache: Cache = None, column: str | None = None
    ) -> Any:
        session = self.session
        found = await session.run_async(self._label(session, texts, cache, column))
        return with_results(texts, found) if is_frame(texts) else Extractions(found)

    async def stream(
        self,
        texts: Texts | Frame,
        on_extraction: Callable[[Extraction], None],
        *,
        cache: Cache = None,
        total: int | None = None,
        column: str | None = None,
    ) -> None:
        """Calls `on_extraction` with each result, in order and in constant memory.

        `total` is the number of texts, for the progress bar.
        """
        self._check_batch(cache)
        if self.uses_batches and isinstance(texts, Iterator):
            raise InputError("With `batch`, the texts are read more than once. Give a list, not an iterator.")
        caller = asyncio.get_running_loop()

        async def call_back(found: list[Extraction]) -> None:
            for each in found:
                on_extraction(each)

        async def deliver(found: list[Extraction]) -> None:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call_back(found), caller))

        documents = partial(documents_in, texts, column)
        session = self.session
        await session.run_async(session.stream(documents, deliver, Path(cache) if cache else None, total))

    def close(self) -> None:
        """Disconnects, and stops any server that the extractor started.

        This also happens at the end of a `with` block, at garbage collection, and when Python exits.
        """
        self._close(timeout=None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._close(timeout=SECONDS_TO_STOP if kind is KeyboardInterrupt else None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await in_background(self.close)

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or another process, connects for itself."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def labels(self) -> list[str]:
        """The labels of the examples, the recipe and the rules. A tuned model may know more."""
        of_rules = make_system(self.spec).labels if self.recipe.system == "rules" else ()
        named = *self.recipe.descriptions, *self.recipe.wording, *self.rules.direct, *of_rules
        return sorted({*self.spec.pool.labels, *named})

    @property
    def uses_batches(self) -> bool:
        """Whether `batch` is set and the system asks a model."""
        return self.batch and self.recipe.asks_a_model

    @property
    def session(self) -> ExtractorSession:
        """Opened at first use, and again after `close` or in a forked process."""
        if session := self._open_session:
            return session
        spec = self.spec
        limits = ClientLimits(**{each.name: getattr(self, each.name) for each in fields(ClientLimits)})
        with _opening_a_session:
            if not (session := self._open_session):
                # The session must not refer to this extractor, which could then never be collected.
                session = ExtractorSession(spec, self.model, limits, self.split_over, self.min_confidence)
                session.resend_rejected = self.resend_rejected
                weakref.finalize(self, session.thread.stop)
                vars(self)["_session"] = session
        return session

    @cached_property
    def spec(self) -> SystemSpec:
        parts = (part for each in self.examples for part in training_windows(each, self.split_over))
        recipe = self.recipe
        # Votes give a confidence of their own.
        if self.min_confidence is not None and recipe.asks_a_model and recipe.votes == 1:
            recipe = replace(recipe, confidence=True)
        exported = unless_stale(self.trained, recipe, self.examples, self.rules)
        pool, roles = Pool(parts, allow_same_text=True), role_labels(self.examples).union(self.role_labels)
        return SystemSpec(recipe, pool, self.task, exported=exported, rules=self.rules, role_labels=roles)

    @property
    def _open_session(self) -> ExtractorSession | None:
        session: ExtractorSession | None = vars(self).get("_session")
        return session if session and session.thread.accepts_work else None

    def _as_json(self, folder: Path | None) -> str:
        return extractor_json(self.recipe, self.spec, self.model, self, folder)

    def _close(self, timeout: float | None) -> None:
        if session := vars(self).pop("_session", None):
            session.close(timeout)

    def _label(
        self, session: ExtractorSession, texts: Texts | Frame, cache: Cache, column: str | None
    ) -> Coroutine[Any, Any, list[Extraction]]:
        """Reads the texts now, in the caller's thread. The coroutine is for the session to run."""
        self._check_batch(cache)
        documents = list(documents_in(texts, column, with_fields=False))
        show_progress = len(documents) > _MAX_TEXTS_WITHOUT_A_BAR
        return session.label(documents, Path(cache) if cache else None, show_progress=show_progress)

    def _check_batch(self, cache: Cache) -> None:
        if self.uses_batches and not cache:
            raise InputError("With `batch`, give `cache`: the file that batches deliver their replies to.")


def _sentences_of(examples: Any) -> Sequence[Sentence]:
    if isinstance(examples, Corpus):
        return [sentence for split in examples.splits.values() for sentence in split]
    if is_collection(examples) and not is_frame(examples):
        examples = examples if isinstance(examples, Sequence) else list(examples)
        if all(map(is_sentence, examples)):
            return cast(Sequence[Sentence], examples)
    return read_sentences(examples)
