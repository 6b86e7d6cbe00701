"""What the systems that are trained on their pool share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from ..core import Prediction, Sentence
from ..errors import InputError
from ..examples.sampling import sized_sample
from .lattice import Lattice
from .system import Plan, Segment, System


class TaggerModel(Protocol):
    def tag(self, texts: Sequence[str]) -> Sequence[Sequence[Prediction]]: ...

    def lattices(self, texts: Sequence[str], least: float) -> Iterator[Lattice]: ...


class Tagger(System):
    trained = True
    block = 1024

    @abstractmethod
    def train(self) -> TaggerModel:
        """Or loads what an earlier run trained. Only real training sets `training_seconds`."""

    @abstractmethod
    def restore(self, exported: Mapping[str, Any]) -> TaggerModel: ...

    @cached_property
    def model(self) -> TaggerModel:
        if self.setup.exported:
            return self.restore(self.setup.exported)
        return self.train()

    @cached_property
    def sentences(self) -> Sequence[Sentence]:
        if not (sentences := self.setup.pool.limited(self.recipe).sentences):
            raise InputError(f"{self.recipe.system} needs labelled sentences to train on. Give --train.")
        return sized_sample(sentences, size, 0) if (size := self.setup.sample) else sentences

    def prepare(self) -> None:
        self.model  # noqa: B018

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        return map(Plan, self.model.tag([segment.text for segment in segments]))

    def lattice(self, text: str, least: float) -> Lattice:
        return next(self.lattices([text], least))

    def lattices(self, texts: Sequence[str], least: float) -> Iterator[Lattice]:
        return self.model.lattices(texts, least)
