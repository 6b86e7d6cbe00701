"""`client score`"""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from ..config.study import Study
from ..data import ReadOptions
from ..progress import printable
from ..settings import DATA, READING, SCORING
from .flags import command, flag, flags_of, json_flag, typed

if TYPE_CHECKING:
    from ...analysis import Match, Resample


@command(main="--gold --pred --match --intents --split --json")
@flag(
    "--gold",
    section=DATA,
    required=True,
    metavar="NAME|PATH",
    help="The corpus or file with the gold labels.",
)
@flag(
    "--pred",
    section=DATA,
    required=True,
    metavar="PATH",
    help="The predictions for the same texts, or - for standard input.",
)
@flags_of(Study, "match", "resample")
@flag(
    "--intents",
    section=SCORING,
    is_flag=True,
    help="Also score intents: intent accuracy, and frame accuracy (the intent and all spans are right).",
)
@flag(
    "--split",
    section=DATA,
    type=click.Choice(["train", "dev", "test"]),
    help="The split to score, if the data has splits.  [default: test]",
)
@flag(
    "--seed",
    section=SCORING,
    default=0,
    metavar="N",
    show_default=True,
    help="The random seed for the bootstrap.",
)
@json_flag
@flags_of(ReadOptions)
@flag(
    "--pred-label-column",
    section=READING,
    metavar="NAME|N",
    help="Like --label-column, but only for the predictions.",
)
def score(
    gold: str,
    pred: str,
    match: "Match",
    resample: "Resample",
    intents: bool,
    split: str | None,
    pred_label_column: str | None,
    seed: int,
    as_json: bool,
    **flags: Any,
) -> None:
    """Score a file of predictions against gold labels.

    Both must hold the same texts in the same order, in any format that `client data` reads.
    """
    from rich.console import Console

    from ..workflows import score as scoring

    reading = ReadOptions(**typed(ReadOptions, flags))
    pred_reading = replace(reading, label_column=pred_label_column or reading.label_column)
    result = scoring.score(
        gold,
        pred,
        match=match,
        split=split,
        reading=reading,
        pred_reading=pred_reading,
        seed=seed,
        resample=resample,
        intents=intents,
    )
    for note in result.notes:
        click.echo(printable(note), err=True)
    if as_json:
        click.echo(json.dumps(result.to_dict()))
    else:
        first, *others = result.tables.values()
        Console().print(first, *(part for table in others for part in ("", table)))
