"""Telling a reply's reasoning from its answer."""

import re
from collections.abc import Sequence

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
