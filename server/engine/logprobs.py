"""How likely each token of a reply was, among those that could have been picked."""

import numpy as np
from llguidance import LLTokenizer
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .request import TokenLogprob


class Logprobs:
    """Of one reply."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: LLTokenizer, alternatives: int) -> None:
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary
        self._alternatives = alternatives
        self._untaken: list[TokenLogprob] = []

    def add(self, token: int, logits: NDArray[np.float32], without_space: bool) -> None:
        """`without_space`: decoding drops a space here, as SentencePiece does where a text opens."""
        shifted = logits - logits.max()
        logprobs = shifted - np.log(np.exp(shifted).sum())

        def entry(token: int, top: tuple[TokenLogprob, ...] = ()) -> TokenLogprob:
            data = self._vocabulary.decode_bytes([token]).removeprefix(b" " if without_space else b"")
            text = data.decode(errors="replace")
            if self._vocabulary.is_special_token(token):
                text, data = (
                    self._tokenizer.id_to_token(token) or "",
                    self._tokenizer.decode([token]).encode(),
                )
            return TokenLogprob(text, data, float(logprobs[token]), top)

        self._untaken.append(entry(token, tuple(map(entry, _likeliest(logprobs, self._alternatives)))))

    def take(self) -> tuple[TokenLogprob, ...]:
        taken, self._untaken = self._untaken, []
        return tuple(taken)


def _likeliest(logprobs: NDArray[np.float32], count: int) -> list[int]:
    if not count:
        return []
    possible = np.flatnonzero(logprobs > -np.inf)
    best = possible[np.argpartition(-logprobs[possible], min(count, len(possible)) - 1)[:count]]
    return sorted(best.tolist(), key=lambda token: (-logprobs[token], token))
