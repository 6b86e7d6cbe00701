"""`--max-tokens auto`: the most that a right reply to a sentence could take, with no tokenizer at hand."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ....grammars import Format
from ....grammars.words import word_offsets
from ...examples.pool import Pool

# For a code fence, or a few words before the answer.
_SPARE_TOKENS = 24
_SPARE_MENTIONS = 2
# Tokenizers take three letters or more at a time, and at worst anything else byte by byte.
_TOKEN = re.compile(rb" ?[A-Z]?[a-z]{1,3}|.", re.DOTALL)


class ReplyBound:
    def __init__(self, format: Format, labels: Sequence[str], pool: Pool) -> None:
        self._format = format
        self._label = max(labels, key=_tokens)
        self._pool = pool

    def __call__(self, text: str) -> int:
        """That of a reply that marks every word, in as many spans as the examples make thinkable."""
        words = word_offsets(text)
        depth = max(1, self._pool.nesting_for(text))
        mentions = max(1, min(len(words), self._pool.most_spans(len(words)) + _SPARE_MENTIONS))
        cuts = [len(words) * at // mentions for at in range(mentions + 1)]
        spans = [(words[first][0], words[last - 1][1], self._label) for first, last in pairwise(cuts) if last]
        return depth * _tokens(self._format.write(text, spans)) + _SPARE_TOKENS


def _tokens(text: str) -> int:
    return len(_TOKEN.findall(text.encode()))
