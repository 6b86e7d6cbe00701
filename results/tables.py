"""Rewrite each table of docs/results.md from the kept counts."""

import re
from pathlib import Path

from axis_tables import effects, every_format
from format_tables import atis_dev, formats, grammars, protocol, readings
from preset_tables import elsewhere, parts, preset, savings
from selection_tables import race, shares, strategies
from tagger_tables import best, taggers, thresholds
from tuned_tables import tuned

PAGE = Path(__file__).resolve().parents[1] / "docs/results.md"
TABLES = {
    table.__name__: table
    for table in (
        *(taggers, best, thresholds),
        *(preset, elsewhere, parts, savings),
        *(readings, protocol, atis_dev, formats, grammars),
        *(every_format, effects),
        *(strategies, shares, race),
        tuned,
    )
}


def rewritten(page: str) -> str:
    """Each table stands below a comment with its name."""
    return re.sub(
        r"(?m)^(<!-- (\w+) -->\n)(?:\|.*\n)*", lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
