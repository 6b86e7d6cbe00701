"""What a study would send, without a server."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ..grammars import FORMATS
from .asking import allowed_labels
from .prompts import Prompter, mentions_of
from .recipe import Recipe
from .study import Study
from .target import Target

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
    prompt: list[dict[str, str]]
    """The messages of one request."""


def dry_run(study: Study, targets: Sequence[Target]) -> DryRun:
    models, recipes = len(study.all_models()), study.all_recipes()
    prompt_tokens = completion_tokens = 0.0
    shown: list[dict[str, str]] = []
    for target in targets:
        measured = [target.sentences[row] for row in target.sample[:_SENTENCES_MEASURED]]
        scale = models * len(target.sample) / len(measured)
        for recipe in recipes:
            prompter = _prompter(recipe, target)
            for sentence in measured:
                messages = prompter.messages(sentence.text, target.pool.examples(sentence.text, recipe))
                turns = [{"role": turn["role"], "content": str(turn["content"])} for turn in messages]
                shown = shown or turns
                prompt_tokens += scale * sum(_tokens(turn["content"]) + _TOKENS_A_TURN for turn in turns)
                completion_tokens += scale * (
                    _tokens(FORMATS[recipe.format].render(mentions_of(sentence))) + 1
                )
    sentences = models * sum(len(target.sample) for target in targets)
    most = sentences * sum(recipe.max_tokens for recipe in recipes)
    return DryRun(sentences * len(recipes), round(prompt_tokens), round(completion_tokens), most, shown)


def _prompter(recipe: Recipe, target: Target) -> Prompter:
    return Prompter(recipe, FORMATS[recipe.format], allowed_labels(recipe, target.pool), target.corpus.task)


@lru_cache(maxsize=1024)
def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text))
