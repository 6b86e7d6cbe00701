"""`--max-tokens auto`: the most that a right reply to a sentence could take, with no tokenizer at hand."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from ....grammars import Format
from ....grammars.words import word_offsets
from ...core import Sentence

# For a code fence, or a few words before the answer.
_SPARE_TOKENS = 24
_FEWEST_EXAMPLES, _MOST_EXAMPLES = 100, 4096
# Tokenizers take three letters or more at a time, and at worst anything else byte by byte.
_TOKEN = re.compile(rb" ?[A-Z]?[a-z]{1,3}|.", re.DOTALL)


class ReplyBound:
    def __init__(self, format: Format, labels: Sequence[str], examples: Sequence[Sentence]) -> None:
        self._format = format
        self._label = max(labels, key=_tokens, default="")
        self._examples = examples

    def __call__(self, text: str) -> int:
        if len(self._examples) < _FEWEST_EXAMPLES:
            return self._marking(text, word_offsets(text)) + _SPARE_TOKENS
        size, known = _tokens(text), len(self._longest) - 1
        seen = self._longest[size] if size <= known else self._longest[-1] * size // max(1, known)
        return max(seen, self._marking(text, [(0, len(text))])) + _SPARE_TOKENS

    def _marking(self, text: str, places: Sequence[tuple[int, int]]) -> int:
        return _tokens(self._format.write(text, [(start, end, self._label) for start, end in places]))

    @cached_property
    def _longest(self) -> list[int]:
        """For each size of text from 0 on, the longest right reply to an example that is no larger."""
        longest: Counter[int] = Counter()
        for each in self._examples[:: -(-len(self._examples) // _MOST_EXAMPLES)]:
            reply = self._format.write(each.text, [(span.start, span.end, span.label) for span in each.spans])
            size = _tokens(each.text)
            longest[size] = max(longest[size], _tokens(reply))
        return list(accumulate((longest[size] for size in range(max(longest) + 1)), max))


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text.encode()))
