"""One request's progress. A backend feeds it logits; it knows nothing of batches or caches."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from .constraint import Constraint
from .model import Model
from .request import Ending, Request, Update
from .sampler import Logprobs, Sampler

MAX_NGRAM = 8

MIN_DRAFT = 4
MAX_DRAFT = 32
# With fewer tokens than this to attend to, one more pass costs a sequence less than one wrong guess.
SHORT_CONTEXT = 128


class Generation:
    def __init__(
        self,
        model: Model,
        request: Request,
        prompt: list[int],
        constraint: Constraint | None,
        logprobs: Logprobs | None,
        notify: Callable[[Update | Exception], None],
    ) -> None:
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.max_length = len(prompt) + request.max_tokens if request.max_tokens else model.context_length
        self.cached_tokens = 0
        self.done = False
        self.is_constrained = constraint is not None
        self._end_tokens = model.end_tokens
        self._stream = request.stream
        self._constraint = constraint
        self._logprobs = logprobs
        self._notify = notify
        self._sampler = Sampler(request.sampling, constraint)
        self._text = Detokenizer(model.reply_tokenizer, prompt, request.stop)
        self._draft_length = MIN_DRAFT

    def draft(self, *, compute_bound: bool = False) -> list[int]:
        """Speculative tokens: those that the grammar forces, then a copy from earlier in the sequence.

        `compute_bound` says that each token adds to the time of a pass, as in a large batch on a CPU.
        """
        forced = self._constraint.forced() if self._constraint else []
        cautious = compute_bound and len(self.tokens) < SHORT_CONTEXT
        draft = forced + continuation(self.tokens + forced, self._draft_length, cautious)
        length = min(MAX_DRAFT, self.max_length - len(self.tokens) - 1)
        length = next((at for at, token in enumerate(draft[:length]) if token in self._end_tokens), length)
        return self._constraint.allowed_prefix(draft[:length]) if self._constraint else draft[:length]

    def advance(self, logits: NDArray[np.float32], draft: list[int]) -> None:
        """Takes a token from each row of logits for as long as the draft was right.

        Row 0 follows the last token and row n follows draft[n - 1]. Every token is picked from its own
        logits, so a draft changes the cost of a reply and never its content.
        """
        start = len(self.tokens)
        try:
            for row, guess in zip(logits, [*draft, None], strict=True):
                self._append(self._pick(row))
                if self.done or self.tokens[-1] != guess:
                    break
        except Exception as error:  # Only this request fails, and the rest of its batch goes on.
            self.fail(error)
        # A wrong guess costs as much as a prompt token, so drafts grow only while they are right.
        all_accepted = len(self.tokens) - start > self._draft_length
        self._draft_length = min(2 * self._draft_length, MAX_DRAFT) if all_accepted else MIN_DRAFT
        if self._stream and not self.done and (text := self._text.take_stable(self._reply)):
            self._send(text)

    def fail(self, error: Exception) -> None:
        self.done = True
        self._notify(error)

    def cancel(self) -> None:
        self.done = True

    @property
    def _reply(self) -> list[int]:
        return [token for token in self.tokens[self.prompt_length :] if token not in self._end_tokens]

    def _pick(self, logits: NDArray[np.float32]) -> int:
        logits = self._sampler.penalized(logits, self.tokens)
        token = self._sampler.pick(logits)
        if self._logprobs and token not in self._end_tokens:
            possible = self._constraint.mask(logits) if self._constraint else logits
            # The mask allows one tokenisation of forced text, but a greedy pick may have used another.
            possible[token] = logits[token]
            self._logprobs.add(token, possible, not self._reply and self._text.drops_leading_space())
        return token

    def _append(self, token: int) -> None:
        self.tokens.append(token)
        if token in self._end_tokens:
            self._finish("stop", token)
            return
        if self._constraint:
            self._constraint.consume(token)
        if stop := self._text.matched_stop(self._reply):
            self._finish("stop", stop)
        elif len(self.tokens) == self.max_length:
            self._finish("length", None)
        elif self._constraint and self._constraint.complete:
            self._append(self._end_tokens[0])

    def _finish(self, reason: Literal["stop", "length"], matched: int | str | None) -> None:
        self.done = True
        text = self._text.take_rest(self._reply, matched if isinstance(matched, str) else None)
        generated = len(self.tokens) - self.prompt_length
        self._send(text, Ending(reason, matched, self.prompt_length, self.cached_tokens, generated))

    def _send(self, text: str, ending: Ending | None = None) -> None:
        self._notify(Update(text, ending, self._logprobs.take() if self._logprobs else None))


class Detokenizer:
    """Turns a growing reply into text, and finds its stop strings."""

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

    def drops_leading_space(self) -> bool:
        spaced = self._tokenizer.token_to_id("▁")
        return spaced is not None and not self._decode([spaced])

    def take_stable(self, reply: list[int]) -> str:
        """New text, without an ending that may still grow into a stop string or a whole character."""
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


def continuation(tokens: list[int], length: int, cautious: bool) -> list[int]:
    """Prompt lookup: the tokens that last followed the longest suffix that has occurred before.

    With `cautious`, the copy is shorter than the suffix that matched.
    """
    text = "".join(map(chr, tokens))  # One character a token, to search at the speed of str.rfind.
    for size in range(MAX_NGRAM, 0, -1):
        found = text.rfind(text[-size:], 0, -1)
        if found >= 0:
            length = min(length, size - 1) if cautious else length
            following = tokens[found + size : found + size + length]
            # A match close to the end is a loop, which is likely to go round again.
            return (following * length)[:length]
    return []
