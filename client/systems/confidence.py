"""A span's confidence, from the log probabilities of the tokens that wrote it."""

import math
import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice

from ...grammars import split_reasoning
from ..core import Prediction


def with_confidences(
    found: Sequence[Prediction], logprobs: Sequence[tuple[str, float]], copied: str | None = None
) -> list[Prediction]:
    """The chance of its label, its value and the token that ends the value, whatever the format.

    `copied` is the sentence, if the reply writes all of it again.
    """
    reply = "".join(token for token, _ in logprobs)
    ends = list(accumulate(len(token) for token, _ in logprobs))
    _, answer = split_reasoning(reply, [each.label for each in found])
    begin = max(0, reply.rfind(answer)) if answer else 0
    scored, reached, copied_to = [], begin, 0
    for each in found:
        # A format may escape a value or spread it over lines, which leaves only its words to look for.
        words = r"(?s:.{0,40}?)".join(map(re.escape, re.findall(r"[^\W_]+", each.value)))
        patterns = [
            re.compile(pattern, re.IGNORECASE) for pattern in (re.escape(each.value), words) if pattern
        ]
        unmarked = 0
        if copied and each.start is not None and each.end is not None:
            unmarked, copied_to = len(patterns[0].findall(copied, copied_to, each.start)), each.end
        searches = ((p, at, skipped) for at, skipped in ((reached, unmarked), (begin, 0)) for p in patterns)
        matches = (
            match for p, at, skipped in searches for match in islice(p.finditer(reply, at), skipped, None)
        )
        if (value := next(matches, None)) is None:
            scored.append(each)
            continue
        start, reached = value.span()
        labels = [
            label.span() for label in re.compile(re.escape(each.label), re.IGNORECASE).finditer(reply, begin)
        ]
        nearest = sorted(labels, key=lambda label: max(label[0] - reached, start - label[1]))[:1]
        tokens = {
            token
            for first, last in [(start, reached + 1), *nearest]
            for token in range(bisect_right(ends, first), min(bisect_right(ends, last - 1) + 1, len(ends)))
        }
        scored.append(each._replace(confidence=min(1, math.exp(sum(logprobs[token][1] for token in tokens)))))
    return scored
