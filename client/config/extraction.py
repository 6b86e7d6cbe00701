"""The settings of an extractor. They are apart from `Extractor`, which is too slow to import for --help."""

from dataclasses import dataclass

from ..core import SPLIT_OVER
from ..llm.model import ClientLimits
from ..settings import MODELS, OUTPUT, READING, setting


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings(ClientLimits):
    split_over: int = setting(
        SPLIT_OVER,
        "Label a text in overlapping windows if it has more characters than this.",
        READING,
        minimum=10,
    )
    min_confidence: float | None = setting(
        None,
        "Drop spans and intents whose confidence is below this. With 0, nothing is dropped, but a "
        "language model is still asked for the log probabilities that give confidences.",
        OUTPUT,
        minimum=0,
        maximum=1,
        metavar="P",
    )
    resend_rejected: bool = setting(
        False,
        "Ask the model again about texts whose cached reply is a refusal or cannot be parsed.",
        MODELS,
        applies_to="prompt",
    )
