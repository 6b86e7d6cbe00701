"""A span's confidence, from the log probabilities of the tokens that wrote it."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from ..core import Prediction


def with_confidences(found: Sequence[Prediction], logprobs: Sequence[tuple[str, float]]) -> list[Prediction]:
    """The chance of its label, its value and the token that ends the value, whatever the format."""
    reply = "".join(token for token, _ in logprobs)
    ends = list(accumulate(len(token) for token, _ in logprobs))
    scored, reached = [], 0
    for each in found:
        # A format may escape a value or spread it over lines, which leaves only its words to look for.
        words = r"(?s:.{0,40}?)".join(map(re.escape, re.findall(r"[0-9A-Za-z]+", each.value)))
        patterns = [
            re.compile(pattern, re.IGNORECASE) for pattern in (re.escape(each.value), words) if pattern
        ]
        value = next(filter(None, (p.search(reply, at) for at in (reached, 0) for p in patterns)), None)
        if value is None:
            scored.append(each)
            continue
        start, reached = value.span()
        labels = [label.span() for label in re.finditer(re.escape(each.label), reply, re.IGNORECASE)]
        nearest = sorted(labels, key=lambda label: max(label[0] - reached, start - label[1]))[:1]
        tokens = {
            token
            for first, last in [(start, reached + 1), *nearest]
            for token in range(bisect_right(ends, first), min(bisect_right(ends, last - 1) + 1, len(ends)))
        }
        scored.append(each._replace(confidence=min(1, math.exp(sum(logprobs[token][1] for token in tokens)))))
    return scored
