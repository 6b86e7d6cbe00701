"""The counting tagger as a system."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ..identity import unless_released
from ..lattice import Lattice
from ..system import Plan, Segment, System
from . import lattice
from .model import Counts

# Raise it with any change to this folder that moves a prediction.
VERSION = 1


class CountingTagger(System):
    title = "guide alone"
    shown_examples = True
    guide_threshold = 0.2

    @property
    def identity(self) -> Mapping[str, str]:
        return unless_released(counts=[VERSION, self.guide_threshold, lattice.TRUST, lattice.UNSHOWN_LABEL])

    def prepare(self) -> None:
        self._counts  # noqa: B018

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        for segment in segments:
            found = self.lattice(segment.text, 1)
            yield Plan(found.predictions(found.best))

    def lattice(self, text: str, least: float) -> Lattice:
        """A sentence is never counted toward its own lattice."""
        pool = self.setup.pool
        with self._counts.without(pool.limited(self.recipe).own(text)):
            return lattice.lattice_of(text, pool.examples(text, self.recipe), self._counts, least)

    @cached_property
    def _counts(self) -> Counts:
        return Counts(self.setup.pool.limited(self.recipe).sentences)
