"""`select`: choosing a recipe on dev, for each model and corpus."""

from typing import get_args

from ...analysis.race import race_round
from ...analysis.selection import Strategy, choose, slice_size
from ..backends.backend import Session
from ..blocking import run_blocking
from ..config.recipe import Recipe
from ..config.study import Study
from ..core import Corpus
from ..errors import InputError
from ..examples.target import WHOLE, Target, sentences_of
from ..runs.run import Run
from .session import Askers, Bench, open_bench

SMALL_CORPUS = 500
"""With at most this many sentences in train and dev, all of them are scored."""


def select(
    study: Study, *, dev_fraction: float = 0.2, strategy: Strategy = "max-on-dev", confirm: bool = False
) -> Run:
    """The choices are in `report.selections`. With `confirm`, each winner alone is then scored on test."""
    return run_blocking(select_async(study, dev_fraction=dev_fraction, strategy=strategy, confirm=confirm))


async def select_async(
    study: Study, *, dev_fraction: float = 0.2, strategy: Strategy = "max-on-dev", confirm: bool = False
) -> Run:
    corpora = study.corpora()
    devs = [dev_target(corpus, study, dev_fraction, strategy) for corpus in corpora]
    tests = [Target(corpus, "test", study.seed, study.limit) if confirm else None for corpus in corpora]
    with open_bench(study, devs) as bench:

        async def choose_all(session: Session, recipes: list[Recipe]) -> None:
            for dev, test in zip(devs, tests, strict=True):
                winner = await _choose(bench, session, dev, recipes, strategy)
                if winner and test:
                    await bench.answer(session, test, bench.askers(session, test, [winner]), test.sample)

        return await bench.with_each_model(choose_all, may_stand_in=study.all_recipes())


def dev_target(corpus: Corpus, study: Study, dev_fraction: float, strategy: Strategy) -> Target:
    """Its sample is the slice to score, or all that a race may draw on."""
    if not 0 < dev_fraction <= 1:
        raise InputError(f"The dev fraction must be above 0 and at most 1, not {dev_fraction}.")
    if strategy not in get_args(Strategy):
        raise InputError(f"Unknown strategy {strategy!r}. Choose from {', '.join(get_args(Strategy))}.")
    if "train" in corpus.splits and len(sentences_of(corpus, WHOLE)) <= SMALL_CORPUS:
        return Target(corpus, WHOLE, study.seed, study.limit)
    size = len(sentences_of(corpus, "dev"))
    wanted = size if strategy == "race" else slice_size(size, dev_fraction)
    return Target(corpus, "dev", study.seed, min(wanted, study.limit or wanted))


async def _choose(
    bench: Bench, session: Session, dev: Target, recipes: list[Recipe], strategy: Strategy
) -> Recipe | None:
    """None if replies are missing: a choice is stored only when it is final."""
    askers = bench.askers(session, dev, recipes)
    if strategy == "race":
        await _race(bench, session, dev, askers)
    else:
        await bench.answer(session, dev, askers, dev.sample)
    if not _all_answered(bench, askers):
        return None
    selection = choose(
        bench.results(askers), metric=bench.study.metric, seed=bench.study.seed, strategy=strategy
    )
    winner = next(cell for cell in askers if cell.id == selection.winner.cell)
    bench.selections.append(selection)
    bench.store.add_selection(session.bodies.model.id, winner.corpus, selection.to_dict())
    return winner.recipe


async def _race(bench: Bench, session: Session, dev: Target, askers: Askers) -> None:
    study, asked = bench.study, 0
    bench.plan(dev, askers, [])
    # A candidate that lacks a reply would pass for one that was dropped.
    while _all_answered(bench, askers) and (
        round := race_round(bench.results(askers), len(dev.sample), metric=study.metric, seed=study.seed)
    ):
        running = {cell: asker for cell, asker in askers.items() if cell.id in round.cells}
        await bench.answer(session, dev, running, dev.sample[asked : round.sentences])
        asked = round.sentences


def _all_answered(bench: Bench, askers: Askers) -> bool:
    results = bench.results(askers)
    return len(results.predictions) == results.cells["planned"].sum()
