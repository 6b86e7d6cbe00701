"""What the systems that are trained on their pool share."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from ..core import Prediction, Sentence
from ..errors import InputError
from .lattice import Lattice
from .system import Plan, Segment, System


class TaggerModel(Protocol):
    def tag(self, texts: Sequence[str]) -> Sequence[Sequence[Prediction]]: ...

    def lattice(self, text: str, least: float) -> Lattice: ...


class Tagger(System):
    trained = True

    @abstractmethod
    def train(self, sentences: Sequence[Sentence]) -> TaggerModel: ...

    @abstractmethod
    def restore(self, exported: Mapping[str, Any]) -> TaggerModel: ...

    @cached_property
    def model(self) -> TaggerModel:
        if self.setup.exported:
            return self.restore(self.setup.exported)
        if not (sentences := self.setup.pool.limited(self.recipe).sentences):
            raise InputError(f"{self.recipe.system} needs labelled sentences to train on. Give --train.")
        began = time.monotonic()
        model = self.train(sentences)
        self.training_seconds = self.training_seconds or time.monotonic() - began
        return model

    def prepare(self) -> None:
        self.model  # noqa: B018

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        return map(Plan, self.model.tag([segment.text for segment in segments]))

    def lattice(self, text: str, least: float) -> Lattice:
        return self.model.lattice(text, least)
