"""Lets a model write characters that its vocabulary lacks, as T5's lacks `í`, `<` and `{`.

Each missing byte becomes a token that has the logit of the unknown token, and that the model reads back as
the unknown token. So where the model means "something I cannot spell", a grammar says what it is.
"""

import json

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, normalizers

Logits = NDArray[np.float32]
# No UTF-8 text holds this byte, so it decodes as U+FFFD.
_UNKNOWN_BYTE = 0xFE


def needs_spelling(tokenizer: Tokenizer) -> bool:
    model = json.loads(tokenizer.to_str())["model"]
    return model["type"] == "Unigram" and model["unk_id"] is not None and not model["byte_fallback"]


class Speller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        described = json.loads(tokenizer.to_str())
        pieces = described["model"]["vocab"]
        pieces += [[tokenizer.id_to_token(at), 0] for at in range(len(pieces), tokenizer.get_vocab_size())]
        self._unknown: int = described["model"]["unk_id"]
        self._first_byte = len(pieces)
        written = {piece.replace("▁", " ") for piece, _ in pieces}
        self._missing = np.array([byte > 0x7F or chr(byte) not in written for byte in range(256)])
        pieces += [[f"<0x{byte:02X}>", -100] for byte in range(256)]
        described["model"]["byte_fallback"] = True
        described["pre_tokenizer"] = None
        self.tokenizer = Tokenizer.from_str(json.dumps(described))
        self.tokenizer.normalizer = normalizers.Replace(" ", "▁")
        self.tokenizer.decoder = decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        )

    def widened(self, logits: Logits, *, constrained: bool) -> Logits:
        possible = self._missing if constrained else np.arange(256) == _UNKNOWN_BYTE
        of_bytes = np.where(possible, logits[self._unknown], np.float32(-np.inf))
        wide = np.concatenate([logits[: self._first_byte], of_bytes])
        wide[self._unknown] = -np.inf
        return wide

    def bytes_to_follow(self, token: int) -> int:
        """How many more bytes the character has that this token begins."""
        byte = token - self._first_byte
        return sum(least <= byte < 0xF8 for least in (0xC0, 0xE0, 0xF0))

    def as_read(self, token: int) -> int:
        return self._unknown if token >= self._first_byte else token
