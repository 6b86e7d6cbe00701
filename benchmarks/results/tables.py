"""Rewrite each table of docs/results.md from the kept counts."""

import re
from pathlib import Path

from axis_tables import effects, every_format
from fast_tables import fast, grouped, savings
from format_tables import formats, grammars, protocol, readings
from selection_tables import race, strategies
from tagger_tables import curve, distilled, encoders, few, others, taggers
from tuned_tables import adapter_formats, adapters, tuned

PAGE = Path(__file__).resolve().parents[2] / "docs/results.md"
TABLES = {
    table.__name__: table
    for table in (
        *(taggers, others, few, encoders, curve, distilled),
        *(savings, grouped, fast),
        *(readings, protocol, formats, grammars),
        *(every_format, effects),
        *(strategies, race),
        *(tuned, adapters, adapter_formats),
    )
}


def rewritten(page: str) -> str:
    """Each table stands below a comment with its name."""
    return re.sub(
        r"(?m)^(<!-- (\w+) -->\n)(?:\|.*\n)*", lambda found: f"{found[1]}{TABLES[found[2]]()}\n", page
    )


if __name__ == "__main__":
    PAGE.write_text(rewritten(PAGE.read_text()))
