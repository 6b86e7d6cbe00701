"""Finding the final answer among drafts, and noticing a reply that was cut before it got there."""

import re
from collections.abc import Callable, Sequence

FENCED = re.compile(r"^```[\w-]*[ \t\r]*\n(.*?)(?:^```[ \t\r]*$|\Z)", re.DOTALL | re.MULTILINE)

_FINAL = r"(?:final|corrected|revised|updated)(?: (?:answer|response|output|result|version|list))?"
_AGAIN = r"(?:second|third|new|another) (?:try|attempt)|attempt [2-9]|correction"
_HEADING = (
    rf"(?:^[#*` ]{{0,8}}({_FINAL}|{_AGAIN}|answer|output)|\b(final answer)(?: is)?)"
    r"\*{0,2}(?::\*{0,2}|\r?$)"
)
_SECOND_THOUGHT = (
    r"^((?:but )?wait|actually|oops|sorry|no|on second thought)[,.!](?!.{0,80}\b(?:also|too)\b)"
    r"|\b(let me (?:fix|correct|redo|revise))\b"
)
_MUSING = r"^(hmm+|okay|alright|maybe|perhaps|let me(?! know)|let['’]s|the user|(?:i|we) need to)\b"
_HEADINGS = re.compile(_HEADING, re.IGNORECASE | re.MULTILINE)
_NEW_ATTEMPTS = re.compile(f"{_HEADING}|{_SECOND_THOUGHT}", re.IGNORECASE | re.MULTILINE)
_DELIBERATION = re.compile(f"{_SECOND_THOUGHT}|{_MUSING}", re.IGNORECASE | re.MULTILINE)
_LEAD_IN = re.compile(
    r"\s*(?:(?:sure|certainly|of course|here)\b.*\n|.*:\**[ \r]*\n)?\s*(?:```[\w-]*)?", re.IGNORECASE
)


def final_answer(
    reply: str, labels: Sequence[str], text: str, truncated: bool, is_answer: Callable[[str], bool]
) -> str:
    """The last attempt that holds an answer, and of that the last such code block, if it has any."""
    marks = _marks(_NEW_ATTEMPTS, reply, labels, text)
    starts, ends = [0, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), len(reply)]
    attempts = [reply[start:end] for start, end in zip(starts, ends, strict=True)]
    # What was being written at the cut replaces the drafts, however little of it there is.
    if truncated or not marks:
        attempt = attempts[-1]
    else:
        attempt = next((each for each in reversed(attempts) if any(map(is_answer, _blocks(each)))), reply)
    blocks = _blocks(attempt)
    if len(blocks) == 1 or (truncated and _is_in_a_fence(attempt)):
        return blocks[-1]
    return next(filter(is_answer, reversed(blocks)), blocks[0])


def is_cut_reasoning(reply: str, labels: Sequence[str], text: str, begins: Callable[[str], bool]) -> bool:
    """Of a cut reply with no tag around its reasoning: it thinks aloud, or does not begin as an answer."""
    if headings := _marks(_HEADINGS, reply, labels, text):
        reply = reply[headings[-1].end() :]
    if _marks(_DELIBERATION, reply, labels, text):
        return True
    starts = [reply, _LEAD_IN.sub("", reply, count=1), *_blocks(reply)[-1:] * _is_in_a_fence(reply)]
    return not any(begins(start.lstrip()) for start in starts)


def _marks(pattern: re.Pattern[str], reply: str, labels: Sequence[str], text: str) -> list[re.Match[str]]:
    """Without those that are a label, or that may be copied from the sentence."""
    known = {label.lower() for label in labels}
    return [
        mark
        for mark in pattern.finditer(reply)
        if (words := mark[mark.lastindex or 0]).lower() not in known
        and not (words in text and re.search(rf"\b{words}\b", text))
    ]


def _blocks(attempt: str) -> list[str]:
    return FENCED.findall(attempt) or [attempt]


def _is_in_a_fence(reply: str) -> bool:
    return any(block.end(1) == len(reply) for block in FENCED.finditer(reply))
