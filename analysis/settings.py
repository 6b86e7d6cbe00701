"""What sets two cells apart, and which cells may be held against each other."""

import json
import math
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

Row = Mapping[str, Any]
"""A row of `Results.cells`, or of a report's cells."""

Training = tuple[float, int]
"""The size of the sample of train, and which draw of it. Only cells that share both are rivals."""

EXAMPLE_SETTINGS = {"examples", "retrieval", "shots", "per_label", "retrieval_seed"}
# Settings that cannot stay as they are when another changes, and so are no second difference.
_FOLLOWERS = {
    "decoding": {"guide", "guide_threshold", "guide_version"},
    "guide": {"guide_version"},
    "guide_threshold": {"guide_version"},
    "template": {"prompt_version"},
}
COUNTING_SYSTEMS = ("copy", "counts")
"""They only look values up among labelled sentences."""


def settings_of(cell: Row) -> Mapping[str, str]:
    return _parsed(cell["settings"])


@lru_cache(4096)
def _parsed(settings: str) -> dict[str, str]:
    return {name: str(value) for name, value in json.loads(settings).items() if value is not None}


def differing(a: Row, b: Row) -> list[str]:
    """The names of all that differs between two cells."""
    first, second = settings_of(a), settings_of(b)
    if a["system"] != b["system"]:
        # No other setting means the same to both.
        return ["system", *["per_label"] * (_per_label(a) != _per_label(b))]
    names = [name for name in {**first, **second} if first.get(name) != second.get(name)]
    names = [name for name in names if not any(name in _FOLLOWERS.get(other, ()) for other in names)]
    if a["examples"] != b["examples"] and EXAMPLE_SETTINGS.isdisjoint(names):
        names.append("examples")  # drawn with another seed
    return ["model"] * (a["model"] != b["model"]) + names


def held_equal(cell: Row, axis: str) -> frozenset[tuple[str, str]]:
    """The settings that another cell must share to differ from this one in the axis alone."""
    free = {axis, *_FOLLOWERS.get(axis, ())}
    return frozenset(each for each in settings_of(cell).items() if each[0] not in free)


def training_of(cell: Row) -> Training:
    return math.inf if cell["train_size"] is None else cell["train_size"], cell["repeat"] or 0


def main_training(cells: Iterable[Row]) -> Training:
    """The first draw of the largest sample. Verdicts and choices are made on it."""
    return max(map(training_of, cells), key=lambda training: (training[0], -training[1]))


def stands_under(baseline: Row, cell: Row) -> bool:
    """Whether the baseline had the same labelled sentences to go by, and so is a fair one for the cell."""
    if training_of(baseline) != training_of(cell) or baseline["system"] == cell["system"]:
        return False
    if baseline["decoding"]:
        guide = _full_system(baseline)
        if (cell["decoding"], settings_of(cell).get("guide", guide)) != (baseline["decoding"], guide):
            return False
    if baseline["system"] in COUNTING_SYSTEMS and cell["model"] is not None:
        return bool(baseline["examples"] == cell["examples"])
    return _per_label(baseline) == _per_label(cell)


def guides(baseline: Row, cell: Row) -> bool:
    """Whether the baseline is what the cell would predict if it sent nothing to its model."""
    if not baseline["baseline"] or cell["decoding"] != "guided" or not stands_under(baseline, cell):
        return False
    return bool(baseline["decoding"]) or settings_of(cell).get("guide") == _full_system(baseline)


def _full_system(cell: Row) -> str:
    """With its argument, as in `encoder:MODEL`."""
    return settings_of(cell).get("system", str(cell["system"]))


def _per_label(cell: Row) -> str | None:
    limit = settings_of(cell).get("per_label", "")
    return limit if limit.isdigit() else None
