"""The questions of some cells, built as they are needed."""

from collections.abc import Iterator, Mapping, Sequence

from ..examples.target import Target
from ..runs.records import Cell
from ..runs.store import Store
from ..systems.copy import floor_answer
from ..systems.prompted.system import Asker
from .runner import Question

# Prompts are sorted only within a block of the random order, so a run that stops early has a fair sample.
BLOCK = 64
# Prompts that are ordered to share prefixes need more neighbours to share them with.
SHARING_BLOCK = 1024


def question_blocks(
    store: Store, target: Target, askers: Mapping[Cell, Asker], floors: Sequence[Cell], rows: Sequence[int]
) -> Iterator[Iterator[Question]]:
    """Points each cell's row at its answer on the way, and answers the floors."""

    def for_sentence(row: int) -> Iterator[Question]:
        text = target.sentences[row].text
        examples = {choice: target.pool.examples(text, choice) for choice in choices}
        for floor in floors:
            reply = floor_answer(text, examples[floor.recipe.examples], floor.recipe, target.pool)
            key = Question.answered(reply).key
            store.add_reply(key, reply)
            store.point(floor, row, key)
        for cell, asker in askers.items():
            choice = asker.recipe.examples
            sharing = asker.recipe.shot_order == "shared"
            question = asker.question(
                text, target.shared_examples(choice)[row] if sharing else examples[choice]
            )
            store.point(cell, row, question.key, question.settled)
            yield question

    choices = {asker.recipe.examples for asker in askers.values()}
    size = SHARING_BLOCK if any(each.recipe.shot_order == "shared" for each in askers.values()) else BLOCK
    for start in range(0, len(rows), size):
        yield (question for row in rows[start : start + size] for question in for_sentence(row))
