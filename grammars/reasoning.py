"""Finding the answer in a reply, among reasoning, drafts and code fences."""

import re
from collections.abc import Callable, Sequence

from .control_tokens import CONTROL_TOKEN

_THOUGHT = (
    r"(?:\w{1,8}[:|])?(?:think(?:ing|_fast|_faster)?|thoughts?|reasoning|analysis|scratchpad|reflection)"
)
_ANSWER = r"(?:final_)?answer"
# What follows each of these is reasoning, or is the answer. Most are from SGLang's reasoning parsers.
_TO_REASONING = (
    rf"<{_THOUGHT}>|\[{_THOUGHT}\]|◁think▷|</(?:{_ANSWER})>",
    r"<\|(?:start_thinking|begin_of_thought|inner_prefix)\|>|<\|channel>thought",
    r"<\|channel\|>(?:analysis|commentary)<\|message\|>|\A(?-i:analysis(?=[A-Z]))",  # gpt-oss
    r"\AHere is my thought process:",  # Granite 3.2
)
_TO_ANSWER = (
    rf"</{_THOUGHT}>|\[/{_THOUGHT}\]|◁/think▷|<(?:{_ANSWER})>",
    r"<\|(?:end_thinking|end_of_thought|inner_suffix)\|>|<channel\|>",
    r"<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?<\|message\|>|assistantfinal",
    r"Here is my response:",
)
_MARKER = re.compile(
    rf"(?P<reasoning>{'|'.join(_TO_REASONING)})|(?P<answer>{'|'.join(_TO_ANSWER)})"
    rf"|<\|start\|>assistant|</?(?:final|response|output|solution)>|{CONTROL_TOKEN.pattern}",
    re.IGNORECASE,
)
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
_THINKING_ALOUD = r"^(hmm+|okay|alright|maybe|perhaps|let me(?! know)|let['’]s|the user|(?:i|we) need to)\b"
_HEADINGS = re.compile(_HEADING, re.IGNORECASE | re.MULTILINE)
_NEW_ATTEMPTS = re.compile(f"{_HEADING}|{_SECOND_THOUGHT}", re.IGNORECASE | re.MULTILINE)
_DELIBERATION = re.compile(f"{_SECOND_THOUGHT}|{_THINKING_ALOUD}", re.IGNORECASE | re.MULTILINE)
_LEAD_IN = re.compile(
    r"\s*(?:(?:sure|certainly|of course|here)\b.*\n|.*:\**[ \r]*\n)?\s*(?:```[\w-]*)?", re.IGNORECASE
)
# Some chat templates open the think block themselves, so a reply may hold only its end.
_THINKING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|.*?^</think>[ \t\r]*$)", re.DOTALL | re.MULTILINE)

Sides = Callable[[str], tuple[str, str]]


def split_reasoning(reply: str, labels: Sequence[str] = (), text: str = "") -> tuple[str, str]:
    """The reasoning and the answer, without their tags. Either may be empty.

    A tag that names a label, or that the sentence `text` holds, belongs to the answer.
    """
    reasoning: list[str] = []
    answer, part, is_reasoning, reached = "", "", False, 0
    for marker in _MARKER.finditer(reply):
        if _is_text(marker, labels, text):
            continue
        part += reply[reached : marker.start()]
        reached = marker.end()
        if not marker.lastgroup:
            continue
        # Some chat templates open the block themselves, so a reply may hold only its end.
        if is_reasoning or marker.lastgroup == "answer":
            reasoning.append(part)
        elif part.strip():
            reasoning.append(answer)
            answer = part
        part, is_reasoning = "", marker.lastgroup == "reasoning"
    part += reply[reached:]
    if is_reasoning or not part.strip():
        answer, part = part, answer
    return "\n".join(filter(None, map(str.strip, [*reasoning, answer]))), part


def _is_text(marker: re.Match[str], labels: Sequence[str], text: str) -> bool:
    name = marker[0].strip("</>[]").lower()
    if any(name == label.lower() for label in labels):
        return True
    before, after = (
        marker.string[marker.start() - 1 : marker.start()],
        marker.string[marker.end() : marker.end() + 1],
    )
    return marker[0] in text and not (before in "\n" and after in "\r\n")


def final_answer(
    reply: str, labels: Sequence[str], text: str, truncated: bool, is_answer: Callable[[str], bool]
) -> str:
    """The last attempt that has an answer. If it has code blocks, only the last block with an answer."""
    marks = _marks(_NEW_ATTEMPTS, reply, labels, text)
    starts, ends = [0, *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), len(reply)]
    attempts = [reply[start:end] for start, end in zip(starts, ends, strict=True)]
    # In a truncated reply, the last attempt replaces the drafts, however little of it was written.
    if truncated or not marks:
        attempt = attempts[-1]
    else:
        attempt = next((each for each in reversed(attempts) if any(map(is_answer, _blocks(each)))), reply)
    blocks = _blocks(attempt)
    if len(blocks) == 1 or (truncated and _is_in_a_fence(attempt)):
        return blocks[-1]
    return next(filter(is_answer, reversed(blocks)), blocks[0])


def is_cut_reasoning(reply: str, labels: Sequence[str], text: str, begins: Callable[[str], bool]) -> bool:
    """Whether a truncated reply is untagged reasoning: it thinks aloud, or does not start like an answer."""
    if headings := _marks(_HEADINGS, reply, labels, text):
        reply = reply[headings[-1].end() :]
    if _marks(_DELIBERATION, reply, labels, text):
        return True
    starts = [reply, _LEAD_IN.sub("", reply, count=1), *_blocks(reply)[-1:] * _is_in_a_fence(reply)]
    return not any(begins(start.lstrip()) for start in starts)


def _marks(pattern: re.Pattern[str], reply: str, labels: Sequence[str], text: str) -> list[re.Match[str]]:
    """The pattern's matches, except those that are a label or may have been copied from the sentence."""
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


def unwrapped(reply: str, labels: tuple[str, ...], sides: Sides) -> str:
    """The reply without a think block or a code fence, the only wrappings that leave a reply valid."""
    if "think>" in reply and "think" not in labels and not _opens_with_a_value(reply, labels, sides):
        reply = _THINKING.sub("", reply, count=1)
    if "```" in reply and (fenced := FENCED.search(reply)):
        return fenced[1]
    return reply


def _opens_with_a_value(reply: str, labels: tuple[str, ...], sides: Sides) -> bool:
    """`<think>: tag` is a mention, in a format that puts the value first."""
    line = reply.partition("\n")[0]
    endings = [after for before, after in map(sides, labels) if after and not before]
    return "</think>" not in line and line.endswith((*endings, *(f": {label}" for label in labels)))
