"""Small helpers for the sentences in verdicts, summaries and notes."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

from .counts import INTENT_METRICS, Metric

METRIC_NAMES: Mapping[Metric, str] = {
    "micro": "micro F1",
    "macro": "macro F1",
    "sentence": "mean sentence F1",
    "intent": "intent accuracy",
    "frame": "frame accuracy",
}


def unit_of(metric: Metric) -> str:
    """The short word for a score, as in a column's heading."""
    return "accuracy" if metric in INTENT_METRICS else "F1"


def join_names(names: Sequence[str], conjunction: str = "or") -> str:
    """For example "a, b or c". A list of over four names is shortened."""
    if len(names) > 4:
        return f"{', '.join(names[:3])} {conjunction} {len(names) - 3} more"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def subject(model: str | None, place: str) -> str:
    """The opening of a sentence, such as "MODEL on atis test"."""
    return f"{model} on {place}" if model else f"On {place}"


def full_name(cell: Mapping[str, Any]) -> str:
    """For example "MODEL with kv grammar", or "crf"."""
    return f"{cell['model']} with {cell['name']}" if cell["model"] else str(cell["name"])


def distinct_names(cells: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """By id, names that tell the cells apart. They have the model only where there are several."""
    several = len({cell["model"] for cell in cells} - {None}) > 1
    return {cell["id"]: full_name(cell) if several else cell["name"] for cell in cells}


def rounded(number: float, digits: int) -> str:
    """To this many significant digits, and without an exponent: 4,100 or 0.0554."""
    return f"{Decimal(f'{number:.{digits}g}'):,f}"


def shared_words(names: Sequence[str]) -> str:
    """A name for several cells: the words that all their names have, or else the first name."""
    words = [name.split() for name in names]
    return " ".join(word for word in words[0] if all(word in other for other in words)) or names[0]
