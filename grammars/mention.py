"""What a reply lists."""

from typing import NamedTuple


class Mention(NamedTuple):
    """A label and a value. White space inside the value is single spaces."""

    label: str
    value: str


def single_spaced(text: str) -> str:
    """Values are written and compared in this form, so no line break or padding can enter a reply."""
    return " ".join(text.split())
