"""What a study would send, without a server."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

from ...grammars import FORMATS
from ..config.recipe import Recipe
from ..config.study import Study
from ..core import Sentence
from ..examples.target import Target
from ..systems.prompted.prompts import Prompter
from ..systems.prompted.system import allowed_labels

# Byte-pair tokenizers cut text much like this. The chat template adds a few tokens to each turn.
_TOKEN = re.compile(r"[a-z]{1,8}|[A-Z][a-z]{0,5}|[!-/:-@\[-`{-~]{1,2}|[^ ]")
_TOKENS_A_TURN = 5
_SENTENCES_MEASURED = 500


@dataclass(frozen=True)
class DryRun:
    """For all the models, and a run folder that holds nothing yet. Token counts are estimates."""

    requests: int
    prompt_tokens: int
    completion_tokens: int
    """If the replies are as long as the right answers."""
    most_completion_tokens: int
    """If every reply runs to the token limit."""
    cost: float | None
    """Of the models that have prices, with no token cached."""
    prompt: list[dict[str, str]]
    """The messages of one request."""


def dry_run(study: Study, targets: Sequence[Target]) -> DryRun:
    requests = prompt_tokens = completion_tokens = most = 0.0
    shown: list[dict[str, str]] = []
    for target, recipe in product(targets, study.all_recipes()):
        measured = [target.sentences[row] for row in target.sample[:_SENTENCES_MEASURED]]
        scale = len(study.all_models()) * len(target.sample) / len(measured)
        for turns, answer in _exchanges(recipe, target, measured):
            shown = shown or turns
            requests += scale
            prompt_tokens += scale * sum(_tokens(turn["content"]) + _TOKENS_A_TURN for turn in turns)
            completion_tokens += scale * (_tokens(answer) + 1)
            most += scale * recipe.max_tokens
    models, tokens = study.all_models(), (round(prompt_tokens), round(completion_tokens))
    costs = [model.prices.cost(tokens[0], 0, tokens[1]) / len(models) for model in models if model.prices]
    return DryRun(round(requests), *tokens, round(most), sum(costs) if costs else None, shown)


def _exchanges(
    recipe: Recipe, target: Target, sentences: Sequence[Sentence]
) -> Iterator[tuple[list[dict[str, str]], str]]:
    """Each prompt, with its right answer."""
    pool = target.pool
    prompter = Prompter(recipe, FORMATS[recipe.format], allowed_labels(recipe, pool), target.corpus.task)
    for sentence in sentences:
        examples = pool.examples(sentence.text, recipe)
        if recipe.decoding != "guided" or pool.guide(sentence.text, examples, recipe).is_open:
            prompts = prompter.prompts(sentence.text, examples)
            for messages, answer in zip(prompts, prompter.answers(sentence), strict=True):
                yield [{"role": turn["role"], "content": str(turn["content"])} for turn in messages], answer


@lru_cache(maxsize=1024)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))
