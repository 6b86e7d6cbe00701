"""`client check`"""

import json
import textwrap
from dataclasses import asdict
from typing import Any

import click

from ..llm.model import ClientLimits, ModelSettings
from ..progress import printable
from ..settings import DATA, MODELS
from .evaluate import study_from
from .flags import FILE, command, flag, flags_of, json_flag


@command(main="--model --url --config --json")
@flag(
    "--model",
    section=MODELS,
    multiple=True,
    spaced=True,
    metavar="NAME ...",
    help="The models to check.  [default: the one that is being served, or else SmolLM2-135M-Instruct]",
)
@flag(
    "--config",
    section=DATA,
    type=FILE,
    metavar="FILE",
    help="Check each model of this study file, with the settings that it has there.",
)
@flags_of(ModelSettings)
@flags_of(ClientLimits, omit=["batch"])
@flag(
    "--max-tokens",
    section=MODELS,
    type=click.IntRange(min=1),
    default=128,
    metavar="N",
    show_default=True,
    help="The maximum number of tokens in a reply.",
)
@json_flag
def check(max_tokens: int, as_json: bool, **flags: Any) -> None:
    """Test that a model and its server work.

    For each model, this starts the server if needed, scores a short run, tries each kind of grammar, and
    measures throughput. The summary hides keys, user names and host names, so it can go into a bug report.
    """
    from ...server.description import describe_machine
    from ..workflows import check as checking

    study = study_from(flags | {"max_tokens": max_tokens})
    checked = checking.check(study, study.max_tokens if study.given("max_tokens") else max_tokens)
    passed = all(step.passed for _, steps in checked for step in steps)
    if as_json:
        models = [{"model": name, "steps": list(map(asdict, steps))} for name, steps in checked]
        click.echo(json.dumps({"passed": passed, "machine": describe_machine(), "models": models}))
    else:
        click.echo("\n".join(describe_machine()))
        for name, steps in checked:
            click.echo(f"\n{printable(name)}")
            for step in steps:
                lines = "\n".join(map(printable, step.detail.splitlines()))
                verdict = "ok" if step.passed else "FAILED"
                click.echo(f"  {verdict:<7}{step.name:<11} {textwrap.indent(lines, ' ' * 21).lstrip()}")
    if not passed:
        click.get_current_context().exit(1)
