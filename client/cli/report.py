"""`client report`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..config.study import Study
from ..settings import OUTPUT, SCORING
from .flags import FILE, command, flag, flags_of, json_flag
from .output import print_report

if TYPE_CHECKING:
    from ...analysis import Match, Metric, Resample


@command(main="--metric --match --all-tables --export --json")
@click.argument("folders", nargs=-1, required=True, type=FILE, metavar="DIR...")
@flags_of(Study, "metric", "match", "resample")
@flag(
    "--drop-invalid",
    section=SCORING,
    is_flag=True,
    help="Score as if every system dropped the predictions whose label is unknown or whose value is "
    "not in the text.",
)
@flag(
    "--seed",
    section=SCORING,
    type=click.IntRange(0),
    default=0,
    metavar="N",
    show_default=True,
    help="The random seed for the bootstrap.",
)
@flag(
    "--all-tables", section=OUTPUT, is_flag=True, help="Print every table, not only scores and comparisons."
)
@flag(
    "--html",
    section=OUTPUT,
    type=FILE,
    metavar="FILE",
    help="The file for the HTML report.  [default: report.html in the first folder]",
)
@flag(
    "--export",
    section=OUTPUT,
    type=FILE,
    metavar="DIR",
    help="Write into this folder the tables (Markdown, LaTeX, CSV and Parquet), the charts (SVG), and "
    "likely errors in the gold labels (Label Studio tasks).",
)
@json_flag
def report(
    folders: tuple[Path, ...],
    metric: "Metric",
    match: "Match",
    resample: "Resample",
    drop_invalid: bool,
    seed: int,
    all_tables: bool,
    html: Path | None,
    export: Path | None,
    as_json: bool,
) -> None:
    """Report on stored runs.

    This scores everything in the run folders together, and needs no model or server.
    """
    from ..progress import say
    from ..runs import run
    from ..runs.folder import replacing
    from ..runs.overwriting import check_output, writing_to

    if html:
        check_output(html)
    scored = run.report(
        folders, metric=metric, seed=seed, drop_invalid=drop_invalid, match=match, resample=resample
    )
    print_report(scored, scored.to_dict() if as_json else None, all_tables)
    page = html or folders[0] / run.PAGE_NAME
    try:
        with (writing_to if html else replacing)(page) as draft:
            scored.write_html(draft)
        say(f"Report: {page}")
    except OSError as error:
        if html:
            raise
        say(
            f"No page is written, since {folders[0]} cannot be written to ({error.strerror}). Give --html "
            "FILE."
        )
    if export:
        say(f"Exported {len(scored.export(export))} files to {export}")
    click.get_current_context().exit(0 if scored.complete else 1)
