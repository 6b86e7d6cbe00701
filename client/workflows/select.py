"""`select`: choosing a system on dev, for each model and corpus."""

from collections.abc import Sequence
from typing import get_args

from ...analysis.race import race_round
from ...analysis.selection import MIN_SLICE, Strategy, choose, slice_size
from ..blocking import run_blocking
from ..config.recipe import Recipe
from ..config.study import Study
from ..core import Corpus
from ..errors import InputError
from ..retrieval.split import WHOLE, EvaluationSplit, sentences_of
from ..runs.run import Run
from ..systems import system_class
from . import auto
from .against import regression_check
from .candidates import Candidate, rivals_among
from .distill import check_has_gold
from .search import search
from .session import Session, open_session, run_folder

DEV_FRACTION = 0.2
SMALL_CORPUS = 500
"""With at most this many sentences in train and dev, all of them are scored."""


def select(
    study: Study,
    *,
    dev_fraction: float | None = None,
    strategy: Strategy = "max-on-dev",
    confirm: bool = False,
) -> Run:
    """Chooses the best system on dev, as `client select` does. The choices are in `report.selections`.

    `dev_fraction` is the share of dev to score: by default 0.2, or up to 1,000 sentences with
    `systems="auto"`. With `confirm`, each winner is then scored on test.
    """
    return run_blocking(select_async(study, dev_fraction=dev_fraction, strategy=strategy, confirm=confirm))


async def select_async(
    study: Study,
    *,
    dev_fraction: float | None = None,
    strategy: Strategy = "max-on-dev",
    confirm: bool = False,
) -> Run:
    """`select` as a coroutine."""
    study, corpora = auto.with_default_systems(study, selecting=True), study.corpora()
    check_has_gold(study, corpora)
    folder = run_folder(study, corpora)
    devs = [dev_split(corpus, study, dev_fraction, strategy) for corpus in corpora]
    tests = [
        EvaluationSplit(corpus, "test", study.seed, study.limit) if confirm else None for corpus in corpora
    ]
    if confirm and study.predictions:
        raise InputError(
            "--confirm cannot go with --predictions, since a file of predictions covers only one split. "
            "Score the test split with `client evaluate`."
        )
    with (
        regression_check(study, [*devs, *filter(None, tests)], folder, winners_only=True) as check,
        open_session(auto.without_auto(study, corpora), devs, folder) as session,
    ):
        if auto.is_search(study):
            await search(session, study, devs, tests)
            return check(session.report())
        for model in session.models():
            with session.continuing_after_failure():
                async with session.using(model, may_fall_back=study.all_recipes()) as recipes:
                    if study.batch and strategy != "race":  # one wait for all the corpora
                        groups = [session.candidates(dev, recipes) for dev in devs]
                        for candidates in groups:
                            session.plan(candidates)
                        await session.fetch_batches(groups)
                    for dev, test in zip(devs, tests, strict=True):
                        winner = await _choose(session, session.candidates(dev, recipes), strategy)
                        if winner and test:
                            await session.predict(session.candidates(test, [winner]))
        return check(session.report())


def dev_split(
    corpus: Corpus, study: Study, dev_fraction: float | None, strategy: Strategy
) -> EvaluationSplit:
    """The split to choose on. Its sample is the part of dev to score, or all that a race may use."""
    fraction = DEV_FRACTION if dev_fraction is None else dev_fraction
    if not 0 < fraction <= 1:
        raise InputError(f"The dev fraction must be above 0 and at most 1, not {dev_fraction}.")
    if strategy not in get_args(Strategy):
        raise InputError(f"Unknown strategy {strategy!r}. Choose from {', '.join(get_args(Strategy))}.")
    dev, whole = sentences_of(corpus, "dev"), sentences_of(corpus, WHOLE)
    # Another tool has labelled dev, and was probably trained on the rest.
    recipes = auto.without_auto(study, [corpus]).all_recipes()
    external = any(system_class(recipe.system).external for recipe in recipes)
    may_use_train = "train" in corpus.splits and not external
    if study.folds or (may_use_train and (len(whole) <= SMALL_CORPUS or not dev)):
        limit = study.limit if dev or study.folds else study.limit or SMALL_CORPUS
        return EvaluationSplit(corpus, WHOLE, study.seed, limit, study.folds)
    name, size = "dev", len(dev) if strategy == "race" else slice_size(len(dev), fraction)
    if dev_fraction is None and auto.is_search(study):  # taggers cost little to score
        size = min(len(dev), study.limit or auto.MAX_SENTENCES)
    # A corpus just past SMALL_CORPUS must not be scored on less than one just under it.
    if dev_fraction is None and ("dev" in corpus.held_out or len(dev) < MIN_SLICE):
        size = max(size, SMALL_CORPUS)
        name = WHOLE if may_use_train and len(dev) < size else "dev"
    return EvaluationSplit(corpus, name, study.seed, min(size, study.limit or size))


async def _choose(session: Session, candidates: Sequence[Candidate], strategy: Strategy) -> Recipe | None:
    """The winning recipe. None if replies are missing, since only a final choice is stored."""
    study, rivals = session.study, rivals_among(candidates)
    if strategy == "race":
        await _race(session, rivals, [each for each in candidates if each not in rivals])
    else:
        await session.predict(candidates)
    if not session.all_answered(rivals):
        return None
    results = session.results(rivals)
    selection = choose(results, metric=study.metric, seed=study.seed, strategy=strategy, match=study.match)
    winner = next(each.cell for each in rivals if session.store.id_of(each.cell) == selection.winner.cell)
    session.add_selection(selection, winner)
    return winner.recipe


async def _race(session: Session, rivals: Sequence[Candidate], others: Sequence[Candidate]) -> None:
    study, sample, asked = session.study, rivals[0].split.sample, 0
    session.plan(rivals, [])
    # A candidate that lacks a reply would pass for one that was dropped.
    while session.all_answered(rivals) and (
        round := race_round(
            session.results(rivals), len(sample), metric=study.metric, seed=study.seed, match=study.match
        )
    ):
        running = [each for each in rivals if session.store.id_of(each.cell) in round.cells]
        await session.predict([*running, *others], sample[asked : round.sentences])
        asked = round.sentences
