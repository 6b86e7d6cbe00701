"""Words that verdicts, choices and tables share."""

from collections.abc import Mapping, Sequence

from .counts import Metric

METRIC_NAMES: Mapping[Metric, str] = {
    "micro": "micro F1",
    "macro": "macro F1",
    "sentence": "mean sentence F1",
}


def listing(names: Sequence[str], conjunction: str = "or") -> str:
    if len(names) > 4:
        return f"{', '.join(names[:3])} {conjunction} {len(names) - 3} others"
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} {conjunction} {names[-1]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def subject(model: str | None, place: str) -> str:
    return f"{model} on {place}" if model else f"On {place}"
