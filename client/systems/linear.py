"""A linear classifier of intents: a support vector machine on the TF-IDF of words and character n-grams.

It is stored as compressed numbers and JSON, which run no code. Raise `VERSION` with any change to a score.
"""

import base64
import json
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...grammars.boundaries import VISIBLE, folded_tokens
from ..blocking import stop_if_abandoned
from ..core import Intent, Sentence
from ..errors import InputError
from .cache import cache_path, write_cached

VERSION = 1
MAX_RANKED = 10

# _COST, _SCALE and _MARGIN_OF_NONE were tuned on dev splits.
_COST, _PASSES, _BIAS = 2.0, 6, 0.3
_CHARACTER_NGRAMS = (2, 3, 4, 5)
# Confidence is a softmax of the scaled margins. One more margin stands for "none of these intents".
_SCALE, _MARGIN_OF_NONE = 5.0, -0.6

_UNIT = 1000
"""Weights are kept as whole thousandths."""
_MAX_WEIGHTS = 50_000_000
"""Features times intents. Past it, the rarest features are left out."""
_MAX_BYTES = 1 << 28
_MAX_WORD = 30
_MIN_RANKED_CONFIDENCE = 0.001

Floats = NDArray[np.float32]
Vector = tuple[NDArray[np.intp], Floats]
"""A text's rows of the weights, and their values."""


@dataclass(frozen=True)
class Vocabulary:
    features: Sequence[str]
    counts: Sequence[int]
    """How many training sentences have each feature."""
    sentences: int

    def vector(self, groups: Sequence[Sequence[str]]) -> Vector:
        """Each group is L2-normalised with its unknown features, so an unfamiliar text gets low margins."""
        rows, values = [np.array([len(self.features)])], [np.array([_BIAS], np.float32)]
        for group in groups:
            found = np.fromiter(map(self._rows.get, group, repeat(-1)), np.intp, len(group))
            idf, known = self._idf[found], found >= 0
            rows.append(found[known])
            values.append(idf[known] / (np.sqrt(idf @ idf) or 1))
        return np.concatenate(rows), np.concatenate(values)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {feature: row for row, feature in enumerate(self.features)}

    @cached_property
    def _idf(self) -> Floats:
        """The last is for unknown features."""
        idf: Floats = 1 + np.log((1 + self.sentences) / (1 + np.array([*self.counts, 0], np.float32)))
        return idf


@dataclass(frozen=True)
class LinearClassifier:
    intents: Sequence[str]
    vocabulary: Vocabulary
    weights: NDArray[np.int16]
    """[feature, intent], with the bias in the last row."""

    @classmethod
    def train(cls, sentences: Sequence[Sentence]) -> "LinearClassifier":
        """Sentences without an intent are ignored."""
        labelled = [(each.text, each.intent) for each in sentences if each.intent]
        numbers = {name: number for number, name in enumerate(sorted({name for _, name in labelled}))}
        counts = Counter(chain.from_iterable(chain(*_features(text)) for text, _ in labelled))
        features, frequencies = zip(*counts.most_common(_MAX_WEIGHTS // len(numbers)), strict=True)
        vocabulary = Vocabulary(features, frequencies, len(labelled))
        vectors = [vocabulary.vector(_features(text)) for text, _ in labelled]
        weights = _fit(vectors, [numbers[name] for _, name in labelled], (len(features) + 1, len(numbers)))
        return cls(list(numbers), vocabulary, (weights.clip(-32, 32) * _UNIT).round().astype(np.int16))

    def margins(self, texts: Sequence[str]) -> NDArray[np.float64]:
        """[text, intent]"""
        vectors = (self.vocabulary.vector(_features(text)) for text in texts)
        sums = [values @ self.weights[rows] for rows, values in vectors]
        return np.array(sums, np.float64).reshape(len(texts), len(self.intents)) / _UNIT

    def rankings(self, texts: Sequence[str]) -> list[list[Intent]]:
        odds = np.exp((_SCALE * (self.margins(texts) - _MARGIN_OF_NONE)).clip(-200, 200))
        return [ranking(self.intents, row) for row in odds / (1 + odds.sum(axis=1, keepdims=True))]

    def export(self) -> dict[str, Any]:
        known = self.vocabulary
        about = json.dumps([self.intents, known.features, known.counts, known.sentences])
        parts = {"vocabulary": about.encode(), "weights": self.weights.astype("<i2").tobytes()}
        packed = {name: base64.b64encode(zlib.compress(part, 3)).decode() for name, part in parts.items()}
        return {"version": VERSION, **packed}

    @classmethod
    def restore(cls, exported: Mapping[str, Any]) -> "LinearClassifier":
        try:
            if exported["version"] != VERSION:
                raise InputError(
                    "The extractor's intent classifier needs a newer slotbench. Upgrade to open it."
                )
            about, weights = (
                zlib.decompressobj().decompress(base64.b64decode(exported[name], validate=True), _MAX_BYTES)
                for name in ("vocabulary", "weights")
            )
            intents, features, counts, sentences = json.loads(about)
            vocabulary = Vocabulary(list(map(str, features)), list(map(abs, counts)), abs(sentences))
            if not intents or len(features) != len(counts):
                raise ValueError("its tables are inconsistent")
            table = np.frombuffer(weights, "<i2").reshape(len(features) + 1, len(intents))
            return cls(list(map(str, intents)), vocabulary, table)
        except (zlib.error, KeyError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"The extractor's intent classifier is damaged: {error}.") from None


def cached_or_trained(sentences: Sequence[Sentence]) -> LinearClassifier:
    """A damaged file in the cache counts as missing."""
    inputs = [VERSION, [(each.text, each.intent) for each in sentences]]
    with suppress(OSError, ValueError, InputError):
        return LinearClassifier.restore(json.loads(cache_path(inputs, ".intents").read_bytes()))
    classifier = LinearClassifier.train(sentences)
    with suppress(OSError):
        write_cached(cache_path(inputs, ".intents"), json.dumps(classifier.export()).encode())
    return classifier


def ranking(intents: Sequence[str], probabilities: NDArray[np.float64]) -> list[Intent]:
    """The likeliest intent, and then any others that are not negligible."""
    order = np.argsort(-probabilities, kind="stable")[:MAX_RANKED].tolist()
    ranked = [Intent(intents[at], round(float(probabilities[at]), 5)) for at in order]
    return [ranked[0], *(each for each in ranked[1:] if (each.confidence or 0) >= _MIN_RANKED_CONFIDENCE)]


def _fit(vectors: Sequence[Vector], classes: Sequence[int], shape: tuple[int, int]) -> Floats:
    """One intent against the rest, with the squared hinge loss, by dual coordinate descent.

    This is the method of Hsieh et al. (2008), as in LIBLINEAR, with all the intents in each step.
    """
    weights, duals = np.zeros(shape, np.float32), np.zeros((len(vectors), shape[1]), np.float32)
    signs, ridge = 2 * np.eye(shape[1], dtype=np.float32) - 1, 1 / (2 * _COST)
    random = np.random.default_rng(0)
    for _ in range(_PASSES):
        for at in random.permutation(len(vectors)).tolist():
            stop_if_abandoned()
            (rows, values), sign, dual = vectors[at], signs[classes[at]], duals[at]
            block = weights.take(rows, axis=0)
            gradient = sign * (values @ block) - 1 + ridge * dual
            step = np.maximum(-dual, -gradient / (values @ values + ridge))
            if step.any():
                dual += step
                weights[rows] = block + values[:, None] * (step * sign)
    return weights


def _features(text: str) -> tuple[list[str], list[str]]:
    """Two groups, each without repeats: words and their pairs, and the character n-grams of words."""
    words = folded_tokens(text, VISIBLE)
    pairs = (f"w{left} {right}" for left, right in pairwise(["^", *words, "$"]))
    ngrams = chain.from_iterable(_ngrams(word[:_MAX_WORD]) for word in words)
    return list(dict.fromkeys([*(f"w{word}" for word in words), *pairs])), list(dict.fromkeys(ngrams))


@lru_cache(1 << 14)
def _ngrams(word: str) -> list[str]:
    padded = f" {word} "
    return [
        f"c{padded[at : at + size]}" for size in _CHARACTER_NGRAMS for at in range(len(padded) - size + 1)
    ]
