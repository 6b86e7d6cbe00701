"""Text that a chat model's tokenizer would take for a control token, such as `<|im_end|>`."""

import re
from itertools import pairwise

from . import rules

CONTROL_TOKEN = re.compile(r"<[|｜][^\s<>]{1,40}[|｜]>|</s>|<(?:(?:start|end)_of_turn|bos|eos)>|\[/?INST\]")
_BREAK = "\u200b"  # a space of no width


def escape_control_tokens(text: str) -> str:
    """Puts a zero-width space into each control token, which would otherwise end a turn or a reply."""
    return CONTROL_TOKEN.sub(lambda token: token[0][0] + _BREAK + token[0][1:], text)


def unescape_control_tokens(reply: str, text: str) -> str:
    """Undoes `escape_control_tokens` in a reply about this sentence."""
    return reply.replace(_BREAK, "") if _BREAK in reply and _BREAK not in text else reply


def maybe_escaped(text: str) -> str:
    """Matches the text, escaped or not. llguidance would spell a forced `<|im_end|>` as that token."""
    cuts = [0, *(token.start() + 1 for token in CONTROL_TOKEN.finditer(text)), len(text)]
    pieces = (rules.literal(text[start:end]) for start, end in pairwise(cuts))
    return f" {rules.optional(rules.literal(_BREAK))} ".join(pieces)
