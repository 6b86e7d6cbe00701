"""`client data`"""

import json
import sys
from typing import Any

import click

from ..data import ReadOptions
from ..progress import printable
from ..settings import DATA, OUTPUT
from .flags import command, flag, flags_of, json_flag, typed


@command(main="--split --json --jsonl")
@click.argument("source", metavar="[NAME|PATH]", required=False)
@flag("--split", section=DATA, type=click.Choice(["train", "dev", "test"]), help="Show only this split.")
@flag(
    "--seed",
    section=DATA,
    default=0,
    metavar="N",
    show_default=True,
    help="The random seed for the dev and test splits that are held out when your data has none.",
)
@json_flag
@flag(
    "--jsonl",
    section=OUTPUT,
    is_flag=True,
    help="Print the sentences as JSONL in slotbench's own format, to convert them.",
)
@flags_of(ReadOptions)
def data(source: str | None, split: str | None, seed: int, as_json: bool, jsonl: bool, **flags: Any) -> None:
    """Summarise labelled data, or list the named corpora.

    With a corpus name, a file or a folder, this shows the splits and labels as slotbench reads them. Without
    one, it lists the corpora that slotbench knows by name.
    """
    from rich.console import Console

    from ..data import records, summary
    from ..data.load import load_as_found

    if jsonl and (as_json or source is None):
        raise click.UsageError("--jsonl needs a corpus or a path, and cannot go with --json")
    if source is None:
        listing = summary.list_corpora()
        if as_json:
            click.echo(json.dumps(listing))
        else:
            Console().print(summary.catalog(listing))
        return
    corpus = load_as_found(source, ReadOptions(**typed(ReadOptions, flags)), seed, split)
    if jsonl:
        for note in corpus.notes:
            click.echo(printable(note), err=True)
        sys.stdout.buffer.writelines(records.native_lines(corpus, split))
    elif as_json:
        click.echo(json.dumps(summary.summarise(corpus, split)))
    else:
        Console().print(summary.overview(corpus, summary.summarise(corpus, split)))
