"""`client report`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .flags import FILE, json_flag, metric_flag
from .output import print_report

if TYPE_CHECKING:
    from ...analysis import Metric


@click.command()
@click.argument("folders", nargs=-1, required=True, type=FILE, metavar="DIR...")
@metric_flag
@click.option("--drop-invalid", is_flag=True, help="Score every cell with its invalid pairs dropped.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of the bootstrap.")
@click.option("--all-tables", is_flag=True, help="Print every table, not only scores and comparisons.")
@click.option(
    "--html", type=FILE, metavar="FILE", help="The page.  [default: report.html in the first folder]"
)
@click.option(
    "--export", type=FILE, metavar="DIR", help="Write the tables as Markdown, LaTeX, CSV and Parquet."
)
@json_flag
def report(
    folders: tuple[Path, ...],
    metric: "Metric",
    drop_invalid: bool,
    seed: int,
    all_tables: bool,
    html: Path | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """Merge run folders, and score all that they hold."""
    from ..progress import say
    from ..runs import run
    from ..runs.folder import replacing

    scored = run.report(folders, metric=metric, seed=seed, drop_invalid=drop_invalid)
    print_report(scored, scored.to_dict() if as_json else None, all_tables)
    page = html or folders[0] / run.PAGE_NAME
    with replacing(page) as draft:
        scored.write_html(draft)
    say(f"Report: {page}")
    if export:
        say(f"Tables: {len(scored.export(export))} files in {export}")
    click.get_current_context().exit(0 if scored.complete else 1)
