"""Turns a growing reply into text, up to its stop string."""

from tokenizers import Tokenizer


class ReplyText:
    def __init__(self, tokenizer: Tokenizer, prompt: list[int], stop: tuple[str, ...]) -> None:
        self._tokenizer = tokenizer
        self._stop = stop
        # SentencePiece drops the space that opens a text, so decoding starts one token early.
        self._lead = prompt[-1:]
        self._lead_length = len(tokenizer.decode(self._lead))
        self._taken = 0

    def matched_stop(self, reply: list[int]) -> str | None:
        if not self._stop:
            return None
        text = self._decode(reply)
        return min((stop for stop in self._stop if stop in text), key=text.index, default=None)

    def drops_opening_space(self) -> bool:
        spaced = self._tokenizer.token_to_id("▁")
        return spaced is not None and not self._decode([spaced])

    def take_settled(self, reply: list[int]) -> str:
        """New text, less an end that may yet become a stop string or a whole character."""
        text = self._decode(reply).rstrip("\ufffd")
        undecided = (
            size for stop in self._stop for size in range(1, len(stop)) if text.endswith(stop[:size])
        )
        return self._take(text[: len(text) - max(undecided, default=0)])

    def take_rest(self, reply: list[int], stop: str | None) -> str:
        text = self._decode(reply)
        return self._take(text.partition(stop)[0] if stop else text)

    def _take(self, text: str) -> str:
        new = text[self._taken :]
        self._taken += len(new)
        return new

    def _decode(self, reply: list[int]) -> str:
        text: str = self._tokenizer.decode(self._lead + reply)
        return text[self._lead_length :]
