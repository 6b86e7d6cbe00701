"""Ordering each prompt's examples so that prompts begin alike, and a server's prefix cache serves more."""

from collections import Counter
from collections.abc import Sequence

from ..core import Sentence


def shared_order(prompts: Sequence[Sequence[Sentence]]) -> list[list[Sentence]]:
    """Takes each prompt's examples nearest first. Those that it shares with no other stay nearest last."""
    numbers: dict[Sentence, int] = {}
    left = [[numbers.setdefault(each, len(numbers)) for each in reversed(examples)] for examples in prompts]
    leading: list[list[int]] = [[] for _ in prompts]
    groups = [list(range(len(prompts)))]
    while groups:
        for example, holders in _by_commonest(groups.pop(), left):
            for prompt in holders:
                left[prompt].remove(example)
                leading[prompt].append(example)
            groups.append(holders)
    sentences = list(numbers)
    return [[sentences[n] for n in (*first, *rest)] for first, rest in zip(leading, left, strict=True)]


def _by_commonest(group: list[int], left: list[list[int]]) -> list[tuple[int, list[int]]]:
    """Splits prompts that agree so far by the example that comes next, the commonest first."""
    holders: dict[int, list[int]] = {}
    for prompt in group:
        for example in left[prompt]:
            holders.setdefault(example, []).append(prompt)
    taken: set[int] = set()
    parts = []
    for example, _ in Counter({example: len(each) for example, each in holders.items()}).most_common():
        if len(free := [prompt for prompt in holders[example] if prompt not in taken]) > 1:
            taken.update(free)
            parts.append((example, free))
    return parts
