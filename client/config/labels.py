"""A list of labels, each with a description or a wording."""

from pathlib import Path

from ..errors import InputError
from .files import read_table, read_text, validated


def read_labels(path: Path) -> dict[str, str]:
    """`label: description` lines, where a description may be left out. Or a JSON object."""
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return validated(dict[str, str], read_table(path), path)
    labels: dict[str, str] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            label, _, description = (
                part.strip() for part in line.replace("\t", ":", ":" not in line).partition(":")
            )
            if not label or label in labels:
                cause = f"{label} is listed twice" if label else "there is no label before the colon"
                raise InputError(f"{path}, line {number}: {cause}.")
            labels[label] = description
    if not labels:
        raise InputError(f"{path} lists no labels.")
    return labels
