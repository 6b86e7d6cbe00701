"""`client pick`"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..config.recipe import Recipe
from ..settings import OUTPUT
from .extractor_flags import extractor_flags, extractor_from, file_flags, files_from, with_examples
from .flags import FILE, command, flag, typed


@command(main="--count --random --run --recipe --data --labels --no-prelabels --text-column --out --output")
@click.argument("source", metavar="FILE", type=FILE)
@flag("--count", section=OUTPUT, type=int, required=True, metavar="N", help="How many texts to pick.")
@flag(
    "--random",
    section=OUTPUT,
    default=0,
    metavar="N",
    help="Also pick this many texts at random, to label as an unbiased test set.",
)
@flag(
    "--no-prelabels",
    section=OUTPUT,
    is_flag=True,
    help="Write the texts without the spans that the system predicts for them.",
)
@flag(
    "--seed", section=OUTPUT, default=0, metavar="N", show_default=True, help="The seed of the random sample."
)
@extractor_flags
@file_flags
def pick(source: Path, count: int, random: int, no_prelabels: bool, seed: int, **flags: Any) -> None:
    """Choose which texts to label next.

    By default, this picks varied texts from FILE. With --run, --recipe or --data, it picks the texts that the
    system is least sure of. --data alone trains a CRF for that. --labels alone only lists the labels for an
    annotation tool, and asks no model.
    """
    from ..workflows.pick import pick_file

    files, extractor = files_from(source, flags), None
    named = any(flags[name] for name in ("run", "cell", "recipe", "system", "model", "url"))
    if named or flags["data"] or flags["rules"]:
        extractor = extractor_from(flags if named or not flags["data"] else flags | {"system": "crf"})
        files, recipe = with_examples(files, extractor), extractor.recipe
        if recipe.asks_a_model and extractor.examples and not recipe.has_guide and recipe.votes == 1:
            extractor = replace(extractor, recipe=replace(recipe, confidence=True))
    labels = extractor.labels if extractor else list(typed(Recipe, flags).get("descriptions", ()))
    with extractor or nullcontext():
        pick_file(
            extractor, files, count=count, random=random, prelabel=not no_prelabels, seed=seed, labels=labels
        )
