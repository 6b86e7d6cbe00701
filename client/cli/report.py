"""`client report`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .flags import FILE, Plain, json_flag, match_flag, metric_flag
from .output import print_report

if TYPE_CHECKING:
    from ...analysis import Match, Metric


@click.command(cls=Plain)
@click.argument("folders", nargs=-1, required=True, type=FILE, metavar="DIR...")
@metric_flag
@match_flag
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
    match: "Match",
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

    scored = run.report(folders, metric=metric, seed=seed, drop_invalid=drop_invalid, match=match)
    print_report(scored, scored.to_dict() if as_json else None, all_tables)
    page = html or folders[0] / run.PAGE_NAME
    try:
        with replacing(page) as draft:
            scored.write_html(draft)
        say(f"Report: {page}")
    except OSError as error:
        if html:
            raise
        say(f"No page is written, since {folders[0]} cannot take it ({error.strerror}). Give --html FILE.")
    if export:
        say(f"Tables: {len(scored.export(export))} files in {export}")
    click.get_current_context().exit(0 if scored.complete else 1)
