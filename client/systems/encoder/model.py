"""A token classifier's probabilities, as scores of our own tags."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...backends.hosting import as_our_errors
from ..bio import BioModel, Offsets
from ..marginals import Scores
from ..tuning import share_the_processor
from .foreign import mend
from .labels import parsed


def spaced_words(text: str, offsets: Offsets) -> list[str]:
    return [" " * text[start - 1 : start].isspace() + text[start:end] for start, end in offsets]


class Encoder(BioModel):
    likely_enough = 0.5  # Set on dev splits: a fine-tuned network is surer than it should be.

    def __init__(
        self, model: str, tags: Sequence[str], names: Mapping[str, str], *, ours: bool, hyphenated: bool
    ) -> None:
        """A label that `names` lacks counts as outside. `ours` says that slotbench trained it."""
        super().__init__(sorted(set(names.values())))
        share_the_processor()
        from ....server.tagging.classifier import Classifier  # imports torch

        with as_our_errors():
            self._classifier = Classifier(model)
        self._ours, self._hyphenated = ours, hyphenated
        self._to_our_tags = np.zeros((len(tags), len(self.transitions)))
        for row, (label, begins) in enumerate(map(parsed, tags)):
            name = names.get(label or "")
            self._to_our_tags[row, 2 * self.labels.index(name) + 2 - begins if name else 0] = 1

    def scores(self, texts: Sequence[str], offsets: Sequence[Offsets]) -> Scores:
        words = list(map(spaced_words, texts, offsets))
        chances: Scores = self._classifier.probabilities(words) @ self._to_our_tags
        if not self._ours:
            mend(chances, texts, offsets, hyphenated=self._hyphenated)
        logs: Scores = np.log(chances.clip(1e-12))
        return logs
