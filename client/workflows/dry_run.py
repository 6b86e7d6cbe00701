"""What a study or an extractor would send, without a server."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import count, product
from pathlib import Path
from typing import Any

import orjson

from ...server.training.settings import read_record
from ..config.recipe import Recipe
from ..config.study import Study
from ..core import Corpus, Sentence
from ..data.load import is_name
from ..data.named import is_present
from ..data.windows import windows_of, windows_with_gold
from ..digest import digest
from ..errors import InputError
from ..extraction.documents import Document
from ..extraction.extractor import Extractor
from ..llm.dialects import DIALECTS
from ..llm.handshake import ServedModel
from ..llm.hosting import as_our_errors
from ..llm.messages import Request
from ..llm.model import Model
from ..llm.requests import RequestBuilder
from ..progress import say
from ..retrieval.sampling import sized_sample
from ..retrieval.split import EvaluationSplit
from ..systems import make_system
from ..systems.prompt.adapt import adapt_to_model
from ..systems.prompt.system import PromptedModel
from ..systems.system import Segment
from . import auto
from .candidates import Candidate, candidate_recipes, make_candidate

_ANY_SERVER = RequestBuilder(ServedModel("model", {}, DIALECTS["local"]))
# Byte-pair tokenizers cut text much like this. The chat template adds a few tokens to each turn.
_TOKEN = re.compile(r"[a-z]{1,8}|[A-Z][a-z]{0,5}|[!-/:-@\[-`{-~]{1,2}|[^ ]")
_TOKENS_PER_TURN = 5
_SENTENCES_MEASURED = 500


@dataclass(frozen=True)
class DryRun:
    """For all the models, and a run folder that holds nothing yet. Token counts are estimates."""

    requests: int
    prompt_tokens: int
    completion_tokens: int
    """Assumes that the replies are as long as the right answers."""
    most_completion_tokens: int
    """Assumes that every reply runs to the token limit."""
    cost: float | None
    """For the models that have prices, assuming that no token is cached. `batch` halves it."""
    prompt: list[dict[str, str]]
    """The messages of one request."""
    left_out: dict[str, str]
    """The named corpora that are not counted, each with the reason why it could not be had."""


def dry_run(study: Study, splits_of: Callable[[Sequence[Corpus]], Sequence[EvaluationSplit]]) -> DryRun:
    """Counts what the study would send. For a search, it also prints the plan."""
    corpora, left_out = _available_corpora(study)
    splits, totals, prompted = splits_of(corpora), _Totals(), _Totals()
    if auto.is_search(study):
        plans = auto.plans(study, splits)
        say("\n".join(map(str, plans)))
        study, splits = auto.without_auto(study, corpora), [plan.split for plan in plans]
    recipes = [recipe for recipe in candidate_recipes(study) if recipe.asks_a_model]
    uses = Counter(each for model in study.all_models() for each in _as_asked(recipes, model))
    for split, recipe in product(splits, uses):
        measured = split.sample[:_SENTENCES_MEASURED]
        scale = uses[recipe] * len(split.sample) / len(measured)
        for request, answer in _requests(make_candidate(study, split, recipe, _ANY_SERVER), measured):
            totals.add(request, _tokens(answer), recipe.votes, scale)
            if not recipe.tuned:
                prompted.add(request, _tokens(answer), recipe.votes, scale)
    # A tuned folder runs on this machine, and has no price.
    cost = prompted.priced([each for each in study.all_models() if not _tuning(each)], study.batch).cost
    return replace(totals.priced([], batch=False), cost=cost, left_out=left_out)


def _tuning(model: Model) -> dict[str, Any] | None:
    """The record of a tuned folder, which its server would send."""
    with as_our_errors():
        is_folder = model.name and not model.url and Path(model.name).is_dir()
        record = read_record(str(model.name)) if is_folder else None
    return record if record and "question" in record else None  # an encoder's has none


def _as_asked(recipes: Sequence[Recipe], model: Model) -> list[Recipe]:
    served = replace(_ANY_SERVER.model, tuning=_tuning(model))
    return list(dict.fromkeys(adapt_to_model(recipe, served) for recipe in recipes))


def _available_corpora(study: Study) -> tuple[list[Corpus], dict[str, str]]:
    """The corpora that are here or can be downloaded, and why each of the others cannot."""
    if len(study.data) < 2:
        return study.corpora(), {}
    corpora, left_out = [], {}
    for source in study.data:
        try:
            corpora += replace(study, data=[source]).corpora()
        except InputError as error:
            if not is_name(source) or is_present(str(source)):
                raise
            left_out[str(source)] = str(error)
    if not corpora:
        raise InputError("\n".join(left_out.values()))
    return corpora, left_out


def dry_run_on(extractor: Extractor, documents: Iterable[Document]) -> DryRun:
    """Counts what labelling the texts would send. Reply lengths are estimated from the examples."""
    totals, counter = _Totals(), count()
    texts = (each.text for each, _ in zip(documents, counter, strict=False))
    measured = heapq.nsmallest(_SENTENCES_MEASURED, texts, key=digest)  # a fair sample, in constant memory
    if not (measured and extractor.recipe.asks_a_model):
        return totals.priced([], batch=False)
    [recipe] = _as_asked([extractor.spec.recipe], extractor.model)
    builder = replace(_ANY_SERVER, model=replace(_ANY_SERVER.model, tuning=_tuning(extractor.model)))
    system = make_system(replace(extractor.spec, recipe=recipe, builder=builder))
    assert isinstance(system, PromptedModel)
    system.prepare()
    scale, answers = next(counter) / len(measured), system.prompter.answers
    empty = answers(Sentence(""))
    # Without examples, a text's spans and their labels are taken to be as long as the text.
    examples, growth = sized_sample(system.spec.pool.sentences, _SENTENCES_MEASURED, 0), 1 / len(empty)
    if examples:
        added = sum(_tokens(answer) - _tokens(empty[0]) for each in examples for answer in answers(each))
        growth *= added / (sum(_tokens(each.text) for each in examples) or 1)
    for text in measured:
        segments = [Segment(part) for _, part in windows_of(text, extractor.split_over)]
        for segment, plan in zip(segments, system.plans(segments), strict=True):
            reply_tokens = _tokens(empty[0]) + growth * _tokens(segment.text)
            for prompt in plan.prompts:
                totals.add(prompt.request, reply_tokens, extractor.recipe.votes, scale)
    return totals.priced([extractor.model], extractor.batch)


@dataclass
class _Totals:
    requests: float = 0
    prompt_tokens: float = 0
    completion_tokens: float = 0
    max_tokens: float = 0
    shown: list[dict[str, str]] = field(default_factory=list)

    def add(self, request: Request, reply_tokens: float, votes: int, scale: float) -> None:
        """The request stands for `scale` like it."""
        body = orjson.loads(request.body)
        if not self.shown:
            self.shown = [{"role": turn["role"], "content": turn["content"]} for turn in body["messages"]]
        self.requests += scale
        self.prompt_tokens += scale * sum(_tokens(turn) + _TOKENS_PER_TURN for turn in request.turns)
        self.completion_tokens += scale * votes * (reply_tokens + 1)
        self.max_tokens += scale * votes * body["max_tokens"]

    def priced(self, models: Sequence[Model], batch: bool) -> DryRun:
        tokens = round(self.prompt_tokens), round(self.completion_tokens)
        prices = filter(None, (model.prices for model in models))
        costs = [each.cost(tokens[0], 0, tokens[1], batch=batch) / len(models) for each in prices]
        cost = sum(costs) if costs else None
        return DryRun(round(self.requests), *tokens, round(self.max_tokens), cost, self.shown, {})


def _requests(candidate: Candidate, rows: Sequence[int]) -> Iterator[tuple[Request, str]]:
    """Each request that a run would plan, with its right answer."""
    for row in rows:
        system = candidate.system_for(row)
        assert isinstance(system, PromptedModel)
        system.prepare()
        parts = list(windows_with_gold(candidate.split.sentences[row], candidate.split.corpus.split_over))
        for part, plan in zip(parts, system.plans([Segment(part.text) for part in parts]), strict=True):
            yield from zip(
                (prompt.request for prompt in plan.prompts), system.prompter.answers(part), strict=False
            )


@lru_cache(maxsize=1024)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))
