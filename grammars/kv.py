"""One `label: value` a line."""

from .lines import LineFormat


class KeyValue(LineFormat):
    name = "kv"
    instruction = 'Answer with one "label: value" a line, or None if there are none.'
    before_value = "LABEL: "
    after_value = ""

    def lenient_line(self, known_label: str) -> str:
        bullet = r"(?:[-*•] +|\d+[.)] +)??"
        label = rf"{known_label}|[^\s:*•-](?![.)] )[^:*]*|-[\w.-]*"
        return rf"{bullet}\**(?P<label>{label})\**:(?:\*\*)?(?P<value>.*)"

    def strict_line(self, label: str) -> str:
        return rf"{label}: [^ \t].*"
