"""One `value: label` a line. A small model labels what it has just copied better than it predicts a label."""

from .lines import LineFormat


class ValueFirst(LineFormat):
    name = "value-first"
    instruction = 'Answer with one "value: label" a line, or None if there are none.'
    before_value = ""
    after_value = ": LABEL"

    def lenient_line(self, known_label: str) -> str:
        # A bullet could be the start of a value, so only the sentence tells whether it comes off.
        return rf"(?P<value>.+?)[:：] *+(?P<label>{known_label}|[^:：]+)"

    def run_on(self, any_label: str) -> str:
        return rf"([:：] ?(?:{any_label}))(?:[,;.] | \| |[，；、])"

    def strict_line(self, label: str) -> str:
        return rf"[^ \t].*: {label}"
