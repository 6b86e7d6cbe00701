"""The wording of a prompt, which users may replace."""

import re
from string import Template

from ..errors import InputError

DEFAULT_TEMPLATE = """\
You are an expert in $task.
Find the $things in the user's sentence, and copy each value exactly as it is written there.
Allowed labels:$labels
$layout"""


def split_template(template: str) -> tuple[Template, Template | None]:
    """The system turn and, after a line `---`, each user turn."""
    system, *rest = (Template(part.strip()) for part in re.split(r"(?m)^---[ \t\r]*$", template, maxsplit=1))
    fields = {"task", "things", "labels", "layout"}
    for part, allowed in zip((system, *rest), (fields, fields | {"text"}), strict=False):
        if not part.is_valid():
            raise InputError("The template has a lone $. Write $$ for a dollar sign.")
        if unknown := set(part.get_identifiers()) - allowed:
            raise InputError(
                f"The template cannot use ${min(unknown)} there. It takes $task, $things, $labels and "
                "$layout, and $text in the user turn, which follows a line of ---."
            )
    if rest and "text" not in rest[0].get_identifiers():
        raise InputError("The template's user turn, after the line of ---, must hold $text.")
    return system, rest[0] if rest else None


def check_question(question: str) -> None:
    parsed = Template(question)
    if not parsed.is_valid() or set(parsed.get_identifiers()) != {"text", "label"}:
        raise InputError(
            "The question must hold $text and $label, and no other $. Write $$ for a dollar sign."
        )
