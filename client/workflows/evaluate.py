"""`evaluate`: every model with every recipe on every corpus."""

from ..backends.backend import Session
from ..blocking import run_blocking
from ..config.recipe import Recipe
from ..config.study import Study
from ..examples.target import Target
from ..runs.run import Run
from .session import open_bench


def evaluate(study: Study) -> Run:
    """Sends whatever the study's run folder lacks, and scores the study."""
    return run_blocking(evaluate_async(study))


async def evaluate_async(study: Study) -> Run:
    targets = evaluation_targets(study)
    with open_bench(study, targets) as bench:

        async def ask_all(session: Session, recipes: list[Recipe]) -> None:
            work = [(target, bench.askers(session, target, recipes)) for target in targets]
            # Planned first, so that a run which stops in one corpus shows the later ones as missing.
            for target, askers in work:
                bench.plan(target, askers, target.sample)
            for target, askers in work:
                await bench.answer(session, target, askers, target.sample)

        return await bench.with_each_model(ask_all, may_stand_in=study.preset_recipes())


def evaluation_targets(study: Study) -> list[Target]:
    return [Target(corpus, study.split, study.seed, study.limit) for corpus in study.corpora()]
