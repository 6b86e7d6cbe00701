"""Which pretrained encoders suit a training set, how they are trained, and how long that takes.

Nothing here downloads a model or reads a clock, so the same data always gets the same choice.
"""

import math
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, NamedTuple

from ....grammars.words import folded_words
from ....server.gpus import has_usable_gpu, usable_cores
from ....server.training.settings import Training
from ...core import Sentence
from ...errors import InputError
from ..training import limit_thread_spinning

TextKind = Literal["uncased English", "cased English", "other"]


class Pretrained(NamedTuple):
    model: str
    size: Literal["small", "base"]
    cost: float
    """The weights in its layers, as a share of BERT-base's."""


_MINILM = Pretrained("sentence-transformers/all-MiniLM-L6-v2", "small", 1 / 8)
_ENCODERS: dict[TextKind, tuple[Pretrained, Pretrained]] = {
    "uncased English": (_MINILM, Pretrained("sentence-transformers/all-mpnet-base-v2", "base", 1)),
    "cased English": (_MINILM, Pretrained("FacebookAI/roberta-base", "base", 1)),
    "other": (
        Pretrained("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", "small", 1 / 4),
        Pretrained("FacebookAI/xlm-roberta-base", "base", 1),
    ),
}

# Its outputs are a fifth of BERT's size, so its new head learns slowly. With fewer steps, it finds few spans.
_MIN_MPNET_STEPS = 150
_MAX_BATCH_WORDS = 640

# The default is a base-size model if two cores train it within this time.
_AFFORDABLE_SECONDS, _REFERENCE_CORES = 600, 2
# For a base-size model on one core of an AMD Zen 3, in float32.
_SECONDS_A_TRAINED_TOKEN, _SECONDS_A_STEP, _SECONDS_A_TAGGED_TOKEN = 0.009, 0.5, 0.003
# Twice the cores train less than twice as fast.
_CORES_EXPONENT = 0.75
# A guess: nothing was timed on a GPU.
_GPU_SPEED = 50
_SECONDS_TO_LOAD = 8
_BYTES_A_TOKEN, _SPECIAL_TOKENS = 4.5, 2

# Common in English, and in no other language of the Latin script.
_ENGLISH_WORDS = frozenset(
    ["the", "and", "with", "from", "that", "this", "what", "which", "you", "there", "please"]
)
_MIN_ENGLISH_SHARE, _MAX_NON_ASCII_SHARE = 0.01, 0.05
_MIN_CAPITALISED_SHARE = 0.5
_SENTENCES_SAMPLED = 2000


class EncoderOption(NamedTuple):
    """A pretrained encoder, with rough estimates for this machine."""

    model: str
    size: Literal["small", "base"]
    training_seconds: float
    texts_per_second: float
    """When it labels texts like the training sentences."""

    @property
    def system(self) -> str:
        return f"encoder:{self.model}"


def suitable_encoders(sentences: Sequence[Sentence], device: str = "auto") -> list[EncoderOption]:
    """A small and a base-size encoder for the sentences' language and case. Empty without torch."""
    if missing_libraries() or not sentences:
        return []
    speed = _GPU_SPEED if _has_gpu(device) else usable_cores() ** _CORES_EXPONENT
    training = _core_seconds(sentences) / speed
    tagging = _tokens(sentences) / len(sentences) * _SECONDS_A_TAGGED_TOKEN / speed
    return [
        EncoderOption(model, size, _SECONDS_TO_LOAD + cost * training, 1 / (cost * tagging))
        for model, size, cost in _ENCODERS[text_kind(sentences)]
    ]


def default_encoder(
    sentences: Sequence[Sentence], device: str = "auto", like: Sequence[Sentence] = ()
) -> str:
    """The base-size encoder if there is a GPU or the sentences are few, and else the small one.

    `like` is the corpus that they were drawn from, which tells the language more reliably.
    The number of cores does not count, so that one command trains one model on every machine without a GPU.
    """
    small, base = _ENCODERS[text_kind(like or sentences)]
    seconds = _core_seconds(sentences) / _REFERENCE_CORES**_CORES_EXPONENT
    return (base if seconds <= _AFFORDABLE_SECONDS or _has_gpu(device) else small).model


def encoder_defaults(config: Mapping[str, Any], sentences: Sequence[Sentence]) -> Training:
    """A small training set gets more epochs and smaller batches, so that it has enough steps.

    Long texts get smaller batches for the same reason. A wider model needs fewer epochs.
    """
    texts, words = len(sentences) or 1, sum(len(folded_words(each.text)) for each in sentences) or 1
    width = config.get("hidden_size") or config.get("dim") or 768
    scale, minimum = (1300, 3) if width <= 384 else (750, 2)
    epochs = min(30, max(minimum, round(scale / math.sqrt(words))))
    batch_size = 8 if texts < 128 else 16 if texts < 2000 else 32
    batch_size = min(batch_size, max(2, _MAX_BATCH_WORDS * texts // words))
    if config.get("model_type") == "mpnet":
        epochs = max(epochs, math.ceil(_MIN_MPNET_STEPS / math.ceil(texts / batch_size)))
    return Training(
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=4e-4 if width <= 384 else 8e-5 if width <= 768 else 2e-5,
    )


def text_kind(sentences: Sequence[Sentence]) -> TextKind:
    """In doubt, `other`: a multilingual encoder handles English well, but not the other way round."""
    sample = sentences[:: len(sentences) // _SENTENCES_SAMPLED + 1]
    words = [word for sentence in sample for word in folded_words(sentence.text) if word[0].isalpha()]
    english = sum(word in _ENGLISH_WORDS for word in words)
    non_ascii = sum(not word.isascii() for word in words)
    if english < _MIN_ENGLISH_SHARE * len(words) or non_ascii > _MAX_NON_ASCII_SHARE * len(words):
        return "other"
    # A capital says nothing at the start of a text, or in a text that is all capitals.
    capitalised = [
        sentence.text[span.start].isupper() and not sentence.text.isupper()
        for sentence in sample
        for span in sentence.spans
        if span.start
    ]
    is_cased = sum(capitalised) > _MIN_CAPITALISED_SHARE * len(capitalised)
    return "cased English" if is_cased else "uncased English"


def missing_libraries(names: Sequence[str] = ("torch", "transformers")) -> list[str]:
    return [name for name in names if find_spec(name) is None]


def require_libraries(subject: str, extra: str, names: Sequence[str]) -> None:
    if missing := missing_libraries(names):
        raise InputError(
            f"{subject} needs {' and '.join(missing)}. Install slotbench with its `{extra}` extra "
            f"(in a checkout: pip install '.[{extra}]'), or use crf, which needs no extra."
        )


def _core_seconds(sentences: Sequence[Sentence]) -> float:
    """How long one core takes to train the slowest base-size model."""
    training = encoder_defaults({"model_type": "mpnet"}, sentences)
    steps = math.ceil(len(sentences) / training.batch_size)
    return (training.epochs or 1) * (_tokens(sentences) * _SECONDS_A_TRAINED_TOKEN + steps * _SECONDS_A_STEP)


def _tokens(sentences: Sequence[Sentence]) -> float:
    """Bytes predict the number of tokens in any script, which words do not."""
    size = sum(len(sentence.text.encode(errors="replace")) for sentence in sentences)
    return size / _BYTES_A_TOKEN + _SPECIAL_TOKENS * len(sentences)


def _has_gpu(device: str) -> bool:
    limit_thread_spinning()  # before the test for a GPU imports torch
    return has_usable_gpu() if device == "auto" else device == "cuda"
