"""The requests for one chat, and the token limit of `--max-tokens auto`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

from ....grammars import Format, split_reasoning
from ....grammars.intents import split_intent, write_intent
from ....grammars.placing import Placer
from ....grammars.words import is_punctuation, word_offsets
from ...config.recipe import Recipe
from ...core import Sentence
from ...llm.dialects import Fields
from ...llm.messages import Message, Reply, Request, Sampling
from ...llm.requests import RequestBuilder
from ..system import Prompt

_REASONING_TOKENS = 4096

# For a code fence, or a few words before the answer.
_SPARE_TOKENS = 24
_MIN_EXAMPLES, _MAX_EXAMPLES = 100, 4096
# A pessimistic tokenizer: up to three letters per token, and one token for each other byte.
_TOKEN = re.compile(rb" ?[A-Z]?[a-z]{1,3}|.", re.DOTALL)


@dataclass(slots=True)
class RequestChain:
    """The first request for a chat, and the follow-ups that its replies may need.

    A follow-up raises the token limit after reasoning, constrains a free reply that was invalid, or asks for
    missing votes.
    """

    recipe: Recipe
    format: Format
    builder: RequestBuilder
    text: str
    labels: Sequence[str]
    chat: Sequence[Message]
    label: str | None
    constraint: Fields
    own_grammar: int
    """The length of this sentence's own grammar, or 0."""
    sampling: Sampling
    intents: Sequence[str] = ()
    has_reasoning_budget: bool = False

    def prompt(self) -> Prompt:
        recipe = self.recipe
        if self._tries_free_first:
            request = self.builder.request(self.chat, self.sampling, {})
        else:
            request = self._request(self.sampling, vote=0)
        may_follow_up = recipe.reuse_valid or recipe.votes > 1 or recipe.max_tokens == "auto"
        return Prompt(request, self.label, self._follow_up if may_follow_up else None)

    @property
    def _tries_free_first(self) -> bool:
        return self.recipe.reuse_valid and self.label is None and self.recipe.decoding != "guided"

    def _follow_up(self, replies: Sequence[Reply]) -> list[Prompt]:
        if (
            self.recipe.max_tokens == "auto"
            and not self.has_reasoning_budget
            and any(map(self._ran_out_reasoning, replies))
        ):
            # A server refuses a request whose prompt and reply may not fit its context together.
            budget = min(_REASONING_TOKENS, (self.builder.model.context_length or 2 * _REASONING_TOKENS) // 2)
            sampling = replace(self.sampling, max_tokens=max(budget, self.sampling.max_tokens))
            return [replace(self, sampling=sampling, has_reasoning_budget=True).prompt()]
        if self._tries_free_first:
            return (
                [] if self._satisfies_grammar(replies[0]) else [Prompt(self._request(self.sampling, vote=0))]
            )
        # Some servers ignore `n`. Their cache holds the prompt by now.
        missing = range(len(replies), self.recipe.votes) if replies[0].outcome != "rejected" else ()
        return [
            Prompt(self._request(replace(self.sampling, choices=1), vote), self.label) for vote in missing
        ]

    def _request(self, sampling: Sampling, vote: int) -> Request:
        sample = self.recipe.sample, vote
        return self.builder.request(
            self.chat, sampling, self.constraint, own_grammar=self.own_grammar, sample=sample
        )

    def _satisfies_grammar(self, reply: Reply) -> bool:
        """Whether the grammar is sure to accept the reply. A wrong False only costs one more request."""
        grounded = self.recipe.decoding == "grounded"
        text = reply.text
        if self.intents:
            intent, text, *_ = split_intent(self.format, text, self.intents)
            if (
                not intent
                or intent not in self.intents
                or write_intent(self.format, intent, text) != reply.text
            ):
                return False
        if grounded and any(is_punctuation(value) for _, value in self.format.parse(text, self.labels)):
            return False
        return reply.outcome == "finished" and self.format.fits(
            text, Placer(self.text), self.labels, grounded=grounded
        )

    def _ran_out_reasoning(self, reply: Reply) -> bool:
        """Whether reasoning took the tokens that were meant for the answer."""
        return reply.outcome == "truncated" and bool(
            reply.reasoning
            or not reply.text.strip()
            or reply.reasoning_tokens
            or split_reasoning(reply.text, self.labels, self.text)[0]
            or self.format.why_no_answer(reply.text, Placer(self.text), self.labels, truncated=True)
            == "reasoning"
        )


class MaxTokens:
    """A generous bound on the tokens in a correct reply to a text, from the labelled examples."""

    def __init__(
        self, format: Format, labels: Sequence[str], examples: Sequence[Sentence], intents: Sequence[str] = ()
    ) -> None:
        of_intents = (_count_tokens(write_intent(format, intent, "")) for intent in intents)
        self._spare = _SPARE_TOKENS + max(of_intents, default=0)
        self._format = format
        self._label = max(labels, key=_count_tokens, default="")
        self._examples = examples

    def __call__(self, text: str) -> int:
        if len(self._examples) < _MIN_EXAMPLES:
            return self._reply_tokens(text, word_offsets(text)) + self._spare
        size, known = _count_tokens(text), len(self._longest) - 1
        seen = self._longest[size] if size <= known else self._longest[-1] * size // max(1, known)
        return max(seen, self._reply_tokens(text, [(0, len(text))])) + self._spare

    def _reply_tokens(self, text: str, offsets: Sequence[tuple[int, int]]) -> int:
        return _count_tokens(self._format.write(text, [(start, end, self._label) for start, end in offsets]))

    @cached_property
    def _longest(self) -> list[int]:
        """For each size of text from 0 on, the longest correct reply to an example that is no larger."""
        longest: Counter[int] = Counter()
        for each in self._examples[:: -(-len(self._examples) // _MAX_EXAMPLES)]:
            reply = self._format.write(each.text, [(span.start, span.end, span.label) for span in each.spans])
            size = _count_tokens(each.text)
            longest[size] = max(longest[size], _count_tokens(reply))
        return list(accumulate((longest[size] for size in range(max(longest) + 1)), max))


def _count_tokens(text: str) -> int:
    return len(_TOKEN.findall(text.encode()))
