"""`client finetune`"""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from ..config.tuning import Tuning
from ..data import ReadOptions
from ..progress import printable
from ..settings import OUTPUT
from .evaluate import config_flag
from .flags import FILE, command, flag, flags_of, json_flag, typed


@command(main="--data --model --out --formats --silver --per-label --epochs --device --evaluate --dry-run")
@config_flag
@flags_of(Tuning)
@flags_of(ReadOptions)
@flag(
    "--out",
    section=OUTPUT,
    type=FILE,
    metavar="DIR",
    required=True,
    help="The folder for the tuned model. If there are several, each gets a subfolder.",
)
@flag(
    "--dry-run",
    section=OUTPUT,
    is_flag=True,
    help="List the models and count their training examples, without training.",
)
@json_flag
def finetune(out: Path, dry_run: bool, as_json: bool, **flags: Any) -> None:
    """Fine-tune a model on labelled data.

    A chat model gets a LoRA adapter. An encoder such as BERT learns to tag words. T5 and BART learn
    template-based NER, which asks one question for each label. Flags that take several values train one model
    for each combination.
    """
    from rich.console import Console

    from ..progress import say
    from ..workflows import finetune as grids

    tunings = _tunings(flags)
    if dry_run:
        _print_plan(tunings, out, as_json)
        return
    tuned = grids.finetune(tunings, out)
    if as_json:
        click.echo(json.dumps(tuned.to_dict()))
    else:
        say(f"The tuned {'model is' if len(tuned.models) == 1 else 'models are'} in:")
        click.echo("\n".join(map(str, tuned.models)))
        if tuned.scores:
            Console().print("", tuned.scores)
    if tuned.run:
        say(f"For intervals and errors: client report {tuned.run}")
    click.get_current_context().exit(0 if tuned.complete else 1)


def _tunings(flags: dict[str, Any]) -> list[Tuning]:
    from ..config.files import load_tunings

    tunings = load_tunings(flags["config"]) if flags["config"] else [Tuning()]
    changes, reading = typed(Tuning, flags), typed(ReadOptions, flags)
    return [replace(each, **changes, reading=replace(each.reading, **reading)) for each in tunings]


def _print_plan(tunings: Sequence[Tuning], out: Path, as_json: bool) -> None:
    from ..workflows.finetune import plan_jobs

    models = []
    for job in plan_jobs(tunings, out):
        counts, summary = job.method.plan(job.variant)
        models.append({"folder": str(job.folder), "base_model": job.base, **counts})
        if not as_json:
            click.echo(f"{job.folder}: {printable(summary)}")
    if as_json:
        click.echo(json.dumps({"models": models}))
