"""A tagger's candidate spans for a text, with their marginal probabilities."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...grammars.guided import CandidateSpan, on_whole_paths
from ...grammars.words import single_spaced
from ..core import Intent, Prediction


@dataclass(frozen=True)
class Lattice:
    """A span's start and end are indices into `offsets`. A span without a label is one word tagged O."""

    text: str
    offsets: Sequence[tuple[int, int]]
    probabilities: Mapping[CandidateSpan, float]
    best: Sequence[CandidateSpan]
    """The likeliest path from the first word to the last. Each of its spans is in `probabilities`."""
    intents: Sequence[Intent] = ()
    """The ranked intents, if the model predicts them in the same pass."""

    @cached_property
    def candidates(self) -> list[CandidateSpan]:
        """The spans that lie on some path from the first word to the last."""
        return on_whole_paths(self.probabilities, self.best[-1].end if self.best else 0)

    @property
    def is_ambiguous(self) -> bool:
        """Whether there is more than one such path."""
        return len({span.start for span in self.candidates}) < len(self.candidates)

    @property
    def settled(self) -> int:
        """How many labelled spans all the paths share."""
        coverage = Counter(word for span in self.candidates for word in range(span.start, span.end))
        return sum(
            span.label is not None and all(coverage[word] == 1 for word in range(span.start, span.end))
            for span in self.candidates
        )

    def predictions(self, spans: Iterable[CandidateSpan]) -> list[Prediction]:
        offsets, found = self.offsets, []
        for span in spans:
            if span.label is not None:
                start, end = offsets[span.start][0], offsets[span.end - 1][1]
                value = single_spaced(self.text[start:end])
                found.append(Prediction(span.label, value, start, end, min(1, self.probabilities[span])))
        return found
