"""Training an encoder, for `finetune` or on demand."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ....grammars.words import word_offsets
from ....server.tuning.folder import TuningFolder
from ....server.tuning.settings import Training
from ....server.weights import weight_version
from ..bio import tag_names, tags_of
from ..tuning import TrainingSet, train_into
from .model import spaced_words

if TYPE_CHECKING:
    from ....server.tuning.loop import Learner

# Raise it with any change here or in server/tagging that moves a prediction.
VERSION = 1


@dataclass(frozen=True)
class EncoderJob:
    base: str
    source: TrainingSet
    training: Training
    about: Mapping[str, Any] = field(default_factory=dict)
    """More for the folder's record."""

    @cached_property
    def inputs(self) -> object:
        """All that decides the weights."""
        return [VERSION, self._record, asdict(self.training), self._tagged]

    def run(
        self, folder: TuningFolder, device: str = "auto", checkpoint_seconds: float = 60
    ) -> dict[str, Any]:
        def load() -> "Learner":
            from ....server.tagging.learner import tagging_learner

            return tagging_learner(
                self.base, self._tagged, tag_names(self.source.labels), self.training, device
            )

        return train_into(folder, self.base, self.source, self._record, load, checkpoint_seconds)

    @cached_property
    def _record(self) -> dict[str, Any]:
        made_of = {"labels": list(self.source.labels), "base_weights": weight_version(self.base)}
        return {"system": "encoder", **self.about, **self.source.counts, **made_of}

    @cached_property
    def _tagged(self) -> list[tuple[list[str], list[int]]]:
        return [
            (spaced_words(sentence.text, offsets), tags_of(sentence, offsets, self.source.labels))
            for sentence in self.source.segments
            if (offsets := word_offsets(sentence.text))
        ]
