"""Knowing a label however a model spells it."""

import re
from functools import lru_cache

_ORNAMENTS = " \t\r*`\"'“”#.,;[]"
_JOINERS = re.compile(r"[\s_-]+")


def known_label(written: str, labels: tuple[str, ...]) -> str | None:
    """Letter case, quotes, bold, and a space for `_` or `-` make no difference."""
    spellings = _spellings(labels)
    return spellings.get(written) or spellings.get(written.strip().lower()) or spellings.get(_loose(written))


def any_of(labels: tuple[str, ...]) -> str:
    """A pattern that tries longer labels first."""
    return "|".join(map(re.escape, sorted(labels, key=len, reverse=True))) or "(?!)"


@lru_cache(maxsize=64)
def _spellings(labels: tuple[str, ...]) -> dict[str, str]:
    return {key: label for spelt in (_loose, str.lower, str) for label in labels if (key := spelt(label))}


def _loose(label: str) -> str:
    return _JOINERS.sub(" ", label.strip(_ORNAMENTS)).strip().lower()
