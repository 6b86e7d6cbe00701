"""`evaluate`: every system on every corpus. This file has the outer loop, and session.py has its steps."""

from collections.abc import Sequence

from ..blocking import run_blocking
from ..config.study import Study
from ..core import Corpus
from ..data.splits import few_documents
from ..retrieval.split import EvaluationSplit
from ..runs.run import Run
from ..settings import as_tuple
from . import auto
from .against import regression_check
from .distill import check_has_gold
from .search import search
from .session import open_session, run_folder

# Cross-validation scores the named split together with the splits before it.
_CROSS_VALIDATED = {"train": "train", "dev": "train+dev", "test": "train+dev+test"}


def evaluate(study: Study) -> Run:
    """Scores the study's systems, as `client evaluate` does. Predictions in the run folder are reused."""
    return run_blocking(evaluate_async(study))


async def evaluate_async(study: Study) -> Run:
    """`evaluate` as a coroutine."""
    study, corpora = auto.with_default_systems(study, selecting=False), study.corpora()
    check_has_gold(study, corpora)
    splits = evaluation_splits(study, corpora)
    folder = run_folder(study, corpora)
    with (
        regression_check(study, splits, folder) as check,
        open_session(auto.without_auto(study, corpora), splits, folder) as session,
    ):
        if auto.is_search(study):
            await search(session, study, splits)
            return check(session.report())
        for model in session.models():
            with session.continuing_after_failure():
                async with session.using(model, may_fall_back=study.preset_recipes()) as recipes:
                    groups = [session.candidates(split, recipes) for split in splits]
                    # Record every cell's rows first, so that an interrupted run shows what is missing.
                    for candidates in groups:
                        session.plan(candidates)
                    await session.fetch_batches(groups)
                    for candidates in groups:
                        await session.predict(candidates)
        return check(session.report())


def evaluation_splits(study: Study, corpora: Sequence[Corpus]) -> list[EvaluationSplit]:
    names = [_CROSS_VALIDATED[name] if study.folds else name for name in dict.fromkeys(as_tuple(study.split))]
    return [
        EvaluationSplit(corpus, name, study.seed, study.limit, study.folds)
        for corpus in corpora
        for name in dict.fromkeys(_scored_split(corpus, each) for each in names)
    ]


def _scored_split(corpus: Corpus, name: str) -> str:
    """With too few documents to hold some out, train is scored, one document at a time."""
    is_lacking = name in corpus.held_out and name not in corpus.splits
    return "train" if is_lacking and few_documents(corpus.splits["train"]) else name
