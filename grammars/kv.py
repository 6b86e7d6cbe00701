"""One mention per line, as `label: value` or as `value: label`."""

import re
from collections.abc import Iterator

from .labels import known_label
from .lines import LineFormat, whole_lines

# Without a bullet, a whole sentence is a remark.
_ITEM = re.compile(r"(?:[-*•+–·]|\d+[.)]) .+|.*[^.!?]")


class KeyValue(LineFormat):
    name = "kv"
    instruction = 'Answer with one "label: value" a line, or None if there are none.'
    with_intent = "intent: INTENT\nMENTIONS"
    before_value = "LABEL: "
    after_value = ""

    def lenient_line(self, known_label: str) -> str:
        bullet = r"(?:[-*•+–·] +|\d+(?:[.)] +|、))??"
        label = rf"{known_label}|(?!\d+(?:[.)] |、))[^\s:：*•+–·-][^:：*]*|-[\w.-]*"
        return rf"{bullet}\**(?P<label>{label})\**[:：](?:\*\*)?(?P<value>.*)"

    def strict_line(self, label: str) -> str:
        return rf"{label}: [^ \t].*"

    def run_on(self, any_label: str) -> str:
        return rf"()(?:[,;.] | \| |[，；、])(?=(?:{any_label})[:：])"

    def find(self, answer: str, labels: tuple[str, ...], truncated: bool) -> Iterator[tuple[str, str]]:
        """A label alone on its line heads a list of values, up to the next label or empty line."""
        heading = None
        for line in whole_lines(answer, truncated):
            pair = self.pair(line, labels)
            if pair and not pair[1].strip():
                heading = known_label(pair[0], labels)
                yield pair
            elif heading and _ITEM.fullmatch(line.strip()) and not (pair and _is_a_label(pair[0], labels)):
                yield heading, line
            else:
                heading = None
                if pair:
                    yield pair


def _is_a_label(written: str, labels: tuple[str, ...]) -> bool:
    """Whether the text before a colon may be a label. The `7` of `7:30` is not."""
    return bool(known_label(written, labels)) or not written[-1].isdigit()


class ValueFirst(LineFormat):
    name = "value-first"
    instruction = 'Answer with one "value: label" a line, or None if there are none.'
    with_intent = KeyValue.with_intent
    before_value = ""
    after_value = ": LABEL"

    def lenient_line(self, known_label: str) -> str:
        # A bullet could be the start of a value, so only the sentence tells whether it comes off.
        return rf"(?P<value>.+?)[:：] *+(?P<label>{known_label}|[^:：]+)"

    def run_on(self, any_label: str) -> str:
        return rf"([:：] ?(?:{any_label}))(?:[,;.] | \| |[，；、])"

    def strict_line(self, label: str) -> str:
        return rf"[^ \t].*: {label}"
