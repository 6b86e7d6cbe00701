"""Holds a reply to a grammar, with llguidance."""

from functools import lru_cache

import numpy as np
from llguidance import LLMatcher, LLParserLimits, LLTokenizer
from numpy.typing import NDArray

from .gbnf import to_lark
from .model import Model
from .request import Grammar, RequestError

MAX_GRAMMAR_CHARACTERS = 500_000
CACHED_GRAMMARS = 32
# llguidance recurses along a chain of rules, and a grammar of the largest size must not overflow the stack.
# Only the pages that are touched take memory.
STACK_BYTES = 512 << 20


class Constraint:
    """One reply's place in its grammar."""

    def __init__(self, matcher: LLMatcher) -> None:
        self._matcher = matcher

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def allowed_start(self, tokens: list[int]) -> list[int]:
        return tokens[: self._matcher.validate_tokens(tokens)]

    def forced(self) -> list[int]:
        return self._matcher.compute_ff_tokens()

    def mask(self, logits: NDArray[np.float32]) -> NDArray[np.float32]:
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: len(logits)]
        self._check()
        return np.where(allowed, logits, -np.inf)

    def consume(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()

    def _check(self) -> None:
        if self._matcher.is_error():
            raise RequestError(f"The grammar cannot be followed: {self._matcher.get_error()}")


class GrammarCompiler:
    def __init__(self, model: Model) -> None:
        self.vocabulary = LLTokenizer(
            model.reply_tokenizer.to_str(),
            n_vocab=max(model.vocabulary_size, model.reply_tokenizer.get_vocab_size()),
            eos_token=list(model.end_tokens),
        )
        # SentencePiece opens a text with a space, which decoding drops again.
        self._opening = " " if model.speller else ""
        self._compiled = lru_cache(CACHED_GRAMMARS)(self._compile)

    def start(self, grammar: Grammar) -> Constraint:
        if len(grammar.text) > MAX_GRAMMAR_CHARACTERS:
            raise RequestError(f"The grammar is longer than {MAX_GRAMMAR_CHARACTERS:,} characters.")
        return Constraint(self._compiled(grammar).deep_copy())

    def _compile(self, grammar: Grammar) -> LLMatcher:
        failure = f"Failed to compile {grammar.syntax} grammar"
        try:
            source = _translate(grammar, self._opening)
        except ValueError as error:
            raise RequestError(f"{failure}: {error}") from error
        matcher = LLMatcher(self.vocabulary, source, log_level=0, limits=LLParserLimits(verbose_errors=False))
        if matcher.is_error():
            raise RequestError(f"{failure}: {matcher.get_error()}")
        return matcher


def _translate(grammar: Grammar, opening: str) -> str:
    match grammar.syntax:
        case "regex":
            return LLMatcher.grammar_from_regex(f"{opening}?(?:{grammar.text})" if opening else grammar.text)
        case "ebnf":
            return LLMatcher.grammar_from_lark(to_lark(grammar.text, opening))
        case "json_schema":
            # Unbounded white space would let a reply pad itself to the token limit.
            return LLMatcher.grammar_from_json_schema(
                grammar.text, defaults={"whitespace_pattern": r"[ \n\t]{1,20}"}
            )
