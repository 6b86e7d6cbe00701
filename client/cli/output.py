"""Results on standard output, and messages on standard error."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from ..errors import SlotbenchError
from ..progress import counted, printable

if TYPE_CHECKING:
    from ...analysis import Report
    from ..config.study import Study
    from ..core import Corpus
    from ..extraction.documents import Document
    from ..extraction.extractor import Extractor
    from ..retrieval.split import EvaluationSplit
    from ..runs.run import Run
    from ..workflows.distill import Distilled
    from ..workflows.dry_run import DryRun


def print_run(run: "Run", as_json: bool, fail_if_worse: bool = False) -> None:
    from rich.console import Console

    from ..progress import say
    from ..runs.run import PAGE_NAME

    print_report(run.report, run.to_dict() if as_json else None)
    if run.regression and as_json:
        say(run.regression.summary)
    elif run.regression:
        for table in run.regression.tables.values():
            Console().print("", table)
        click.echo("\n".join(["", *map(printable, run.regression.summary.split("\n"))]))
    for usage in run.usage:
        say(str(usage))
    say(f"Report: {run.folder / PAGE_NAME}")
    if not run.complete:
        say("The run is incomplete. The same command sends only what is missing.")
        click.get_current_context().exit(1)
    if fail_if_worse and run.regression and run.regression.failed:
        click.get_current_context().exit(3)


def print_best_so_far(study: "Study", as_json: bool) -> None:
    """After Ctrl-C, the report on the candidates that were finished, if any were."""
    from ..runs.run import finish_stopped
    from ..workflows.session import run_folder

    with suppress(SlotbenchError):
        print_run(finish_stopped(run_folder(study, study.corpora()), study), as_json)


def print_distilled(distilled: "Distilled", as_json: bool) -> None:
    from ..progress import say

    if as_json:
        say("\n".join(distilled.notes))
    click.echo(json.dumps(distilled.to_dict()) if as_json else "\n".join(map(printable, distilled.lines)))


def print_report(report: "Report", as_object: dict[str, Any] | None, all_tables: bool = False) -> None:
    from rich.console import Console

    from ..progress import say

    for note in report.notes:
        say(note)
    if as_object is not None:
        click.echo(json.dumps(as_object))
        return
    console = Console()
    for recommendation in report.recommendations:
        click.echo("\n".join([*map(printable, recommendation.lines), ""]))
    for table in report.tables.values() if all_tables else report.main_tables:
        if len(table.frame):
            console.print(table, "")
    for sentence in report.conclusions:
        click.echo(printable(sentence))


def print_dry_run(
    study: "Study",
    splits_of: "Callable[[Sequence[Corpus]], Sequence[EvaluationSplit]]",
    as_json: bool,
    caveat: str = "",
) -> None:
    from ..progress import say
    from ..workflows.auto import is_search
    from ..workflows.dry_run import dry_run

    planned = dry_run(study, splits_of)
    for name, reason in planned.left_out.items():
        say(f"{name} is not counted: {reason}")
    if is_search(study):
        caveat += " A prompt that falls far behind is dropped early, which saves requests."
    if study.unlabelled:
        caveat += " If a prompt wins, it also labels --unlabelled. `client extract --dry-run` counts that."
    _print_requests(planned, as_json, caveat.strip())


def print_requests_for(extractor: "Extractor", texts: "Iterable[Document]", as_json: bool = False) -> None:
    from ..workflows.dry_run import dry_run_on

    _print_requests(dry_run_on(extractor, texts), as_json, "")


def _print_requests(planned: "DryRun", as_json: bool, caveat: str) -> None:
    if as_json:
        click.echo(json.dumps(asdict(planned)))
        return
    if not planned.requests:
        click.echo("No request would be sent.")
        return
    for turn in planned.prompt:
        for number, line in enumerate(turn["content"].split("\n")):
            click.echo(f"{'' if number else turn['role']:>9}  {printable(line)}")
    without = f"That leaves out {', '.join(planned.left_out)}. " * bool(planned.left_out)
    cost = "" if planned.cost is None else f"That costs about {planned.cost:,.4f} if nothing is cached. "
    click.echo(
        f"\n{counted(planned.requests, 'requests')}: about {planned.prompt_tokens:,} prompt tokens and "
        f"{planned.completion_tokens:,} reply tokens (at most {planned.most_completion_tokens:,}). "
        f"Requests whose replies are already stored will not be sent again. {without}{cost}{caveat}".rstrip()
    )
