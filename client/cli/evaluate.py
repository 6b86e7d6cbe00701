"""`client evaluate` and `client select`"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from ..config.study import Study
from ..data import ReadOptions
from ..settings import DATA, OUTPUT, SCORING
from .flags import FILE, command, flag, flags_of, json_flag, together, typed, was_typed
from .output import print_best_so_far, print_distilled, print_dry_run, print_requests_for, print_run

if TYPE_CHECKING:
    from ...analysis import Strategy

config_flag = flag(
    "--config",
    section=DATA,
    type=FILE,
    metavar="FILE",
    help="Read settings from a TOML file. Flags override the file, and --no-FLAG turns off an option "
    "that it turns on.",
)
_study_flags = together(
    config_flag,
    flags_of(Study, omit=["split"]),
    flags_of(ReadOptions),
    flag(
        "--fail-if-worse",
        section=SCORING,
        is_flag=True,
        help="Exit with status 3 unless the check of --against passes.",
    ),
    flag(
        "--dry-run",
        section=OUTPUT,
        is_flag=True,
        help="Count the requests and tokens, and show one prompt, without sending anything.",
    ),
    json_flag,
)


@command(main="--data --model --url --systems --preset --formats --decoding --limit --out --dry-run")
@flags_of(Study, "split")
@_study_flags
def evaluate(dry_run: bool, as_json: bool, fail_if_worse: bool, **flags: Any) -> None:
    """Score systems on labelled data.

    By default, this prompts a language model for JSON, key-value and XML output on the test split. It prints
    F1 with confidence intervals, and writes a report into the run folder. Flags that take several values run
    every combination.
    """
    from ..workflows import evaluate as evaluation
    from ..workflows.auto import with_default_systems
    from ..workflows.distill import lacks_gold

    study = with_default_systems(study_from(flags), selecting=False)
    if lacks_gold(study):
        _distill(study, dry_run, as_json)
    elif dry_run:
        print_dry_run(study, partial(evaluation.evaluation_splits, study), as_json)
    else:
        print_run(evaluation.evaluate(study), as_json, fail_if_worse)


@command(
    main="--data --systems --time-budget --unlabelled --model --url --formats --decoding --confirm --out"
)
@flag(
    "--dev-fraction",
    section=SCORING,
    type=float,
    default=None,
    metavar="SHARE",
    help="The share of the dev split that --strategy max-on-dev scores.  [default: 0.2, or more if "
    "dev is small]",
)
@flag(
    "--strategy",
    section=SCORING,
    type=click.Choice(["max-on-dev", "race"]),
    metavar="max-on-dev|race",
    default="max-on-dev",
    show_default=True,
    help="`max-on-dev` scores all candidates on one sample of dev. `race` adds sentences in rounds, "
    "and drops the candidates that fall behind.",
)
@flag("--confirm", section=SCORING, is_flag=True, help="After choosing, score the winner on the test split.")
@_study_flags
def select(
    dev_fraction: float | None,
    strategy: "Strategy",
    confirm: bool,
    dry_run: bool,
    as_json: bool,
    fail_if_worse: bool,
    **flags: Any,
) -> None:
    """Choose the best system on the dev split.

    This scores the candidates, recommends one, and says how sure that choice is. If no candidate is given and
    no model is named or served, it uses --systems auto.
    """
    from ..workflows import select as selection
    from ..workflows.auto import is_search, with_default_systems
    from ..workflows.distill import lacks_gold

    study = with_default_systems(study_from(flags), selecting=True)
    if strategy == "race" and was_typed("dev_fraction"):
        click.echo(
            "--dev-fraction is ignored, since --strategy race chooses how many sentences to score.", err=True
        )
    if lacks_gold(study):
        _distill(study, dry_run, as_json)
    elif dry_run:
        dev = partial(selection.dev_split, study=study, dev_fraction=dev_fraction, strategy=strategy)
        caveat = (
            "A race usually sends fewer. " * (strategy == "race")
            + "--confirm also scores the winner on test." * confirm
        )
        print_dry_run(study, lambda corpora: list(map(dev, corpora)), as_json, caveat)
    else:
        try:
            run = selection.select(study, dev_fraction=dev_fraction, strategy=strategy, confirm=confirm)
        except KeyboardInterrupt:
            if is_search(study):
                print_best_so_far(study, as_json)
            raise
        print_run(run, as_json, fail_if_worse)


def _distill(study: Study, dry_run: bool, as_json: bool) -> None:
    from ..workflows.distill import distill, teacher_and_texts

    if dry_run:
        teacher, texts, _ = teacher_and_texts(study)
        print_requests_for(teacher, texts, as_json)
    else:
        print_distilled(distill(study), as_json)


def study_from(flags: dict[str, Any]) -> Study:
    """The study of --config, or the default one, with the flags that were typed."""
    study = Study()
    if flags["config"]:
        from ..config.files import load_study  # pydantic is slow to import

        study = load_study(flags["config"])
    changes = typed(Study, flags)
    study = replace(study, **changes, reading=replace(study.reading, **typed(ReadOptions, flags)))
    if study.against is None and (was_typed("tolerance") or was_typed("fail_if_worse")):
        raise click.UsageError("--fail-if-worse and --tolerance need --against")
    return study.overriding_recipes(changes)
