"""How the labelled sentences were annotated: whether spans nest, and whether a repeated value is marked."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from ...grammars.placing import Placer
from ..core import Sentence


def nesting_of(sentence: Sentence) -> int:
    """0 if no spans overlap, or else the most spans that start at one place."""
    if not any(right.start < left.end for left, right in pairwise(sentence.spans)):
        return 0
    return max(Counter(span.start for span in sentence.spans).values())


def repeated_labels(sentences: Iterable[Sentence]) -> frozenset[str]:
    """Labels that mostly mark their value each time that a sentence has it. Untold ones follow the rest."""
    labels: set[str] = set()
    balance: Counter[str] = Counter()
    for sentence in sentences:
        labels.update(span.label for span in sentence.spans)
        values = {(span.label, sentence.value(span)) for span in sentence.spans}
        if repeated := [(label, value) for label, value in values if sentence.text.count(value) > 1]:
            placer, marked = Placer(sentence.text), {(s.start, s.end, s.label) for s in sentence.spans}
            for label, value in repeated:
                places = [each for each in placer.occurrences(value) if sentence.text[slice(*each)] == value]
                if len(places) > 1:
                    balance[label] += 1 if all((*place, label) in marked for place in places) else -1
    return frozenset(label for label in labels if balance.get(label, balance.total()) > 0)
