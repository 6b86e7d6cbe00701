"""`client extract`"""

from pathlib import Path
from typing import Any

import click

from ..llm.model import ClientLimits
from ..settings import OUTPUT
from .extractor_flags import extractor_flags, extractor_from, file_flags, files_from, with_examples
from .flags import FILE, command, flag, flags_of
from .output import print_requests_for


@command(main="--run --recipe --data --labels --system --model --url --text-column --out --output")
@click.argument("source", metavar="[FILE]", type=FILE, required=False)
@extractor_flags
@flags_of(ClientLimits, "batch")
@file_flags
@flag(
    "--export",
    section=OUTPUT,
    type=FILE,
    metavar="FOLDER|NAME.json",
    help="Save the system, for use with --recipe. A folder also holds the weights, and an encoder in "
    "it runs without torch. A name that ends in .json gives a single file.",
)
@flag(
    "--dry-run",
    section=OUTPUT,
    is_flag=True,
    help="Count the requests and tokens, and their price, without sending anything.",
)
def extract(source: Path | None, **flags: Any) -> None:
    """Label new text.

    FILE may hold one text on each line, or be JSONL, CSV, xlsx, Parquet, a folder, or any file of labelled
    data. Without FILE, or with -, the text is read from standard input. Choose the system with --run,
    --recipe, --data or --labels.
    """
    from ..progress import say
    from ..workflows.extract import extract_file

    files = files_from(source or Path("-"), flags)
    if (export := flags["export"]) and files.out and export.resolve() == files.out.resolve():
        raise click.UsageError("--out and --export name the same file")
    if export and not export.is_dir():
        files.check(export, "extractor")
    extractor = extractor_from(flags)
    files = with_examples(files, extractor)
    if flags["dry_run"]:
        print_requests_for(extractor, files.documents([]))
        return
    if flags["export"]:
        extractor.save(flags["export"])
        say(f"Exported: {flags['export']}")
        if source is None:
            return
    extract_file(extractor, files)
