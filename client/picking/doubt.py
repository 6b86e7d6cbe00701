"""How many errors a system expects to make in a text."""

from collections.abc import Sequence

from ..blocking import stop_if_abandoned
from ..corpora.segments import segments_of
from ..extraction.result import Extraction
from ..systems.system import System

_LEAST_CHANCE = 0.02
# Among texts without any doubt, variety still decides.
_LEAST_DOUBT = 0.01


def tagger_doubts(tagger: System, texts: Sequence[str], split_over: int) -> list[float]:
    """From its lattice, which also knows of the spans that it nearly predicted."""
    doubts = [_LEAST_DOUBT] * len(texts)
    segments = [(row, part) for row, text in enumerate(texts) for _, part in segments_of(text, split_over)]
    lattices = tagger.lattices([part for _, part in segments], _LEAST_CHANCE)
    for (row, _), lattice in zip(segments, lattices, strict=True):
        stop_if_abandoned()
        best = set(lattice.best)
        doubts[row] += sum(
            max(0, 1 - chance) if span in best else chance
            for span, chance in lattice.chances.items()
            if span.label
        )
    return doubts


def reply_doubt(found: Extraction) -> float:
    return _LEAST_DOUBT + sum(1 - chance for chance in found.confidences.values()) + len(found.unplaced)
