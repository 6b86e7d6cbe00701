"""From a sentence and its examples to the request for it."""

from collections.abc import Sequence
from functools import cached_property

from ..grammars import FORMATS, grounded_grammar, syntax_grammar
from .answers import JSON_OBJECT
from .errors import InputError
from .prompts import Prompter
from .recipe import Recipe
from .retrieval import Pool
from .sentence import Sentence, Task
from .wire.bodies import Bodies
from .wire.dialects import Fields
from .wire.messages import Request


class Asker:
    """One recipe, with one pool of examples, on one server."""

    def __init__(self, recipe: Recipe, pool: Pool, task: Task, bodies: Bodies) -> None:
        self.recipe = recipe
        self.labels = allowed_labels(recipe, pool)
        self.pool_labels = tuple(pool.labels)
        self._pool = pool
        self._bodies = bodies
        self._notation = None if recipe.decoding == "free" else bodies.model.dialect.notation_for(recipe)
        self.format = JSON_OBJECT if self._notation == "schema" else FORMATS[recipe.format]
        self._prompter = Prompter(recipe, self.format, self.labels, task)

    def request(self, text: str, examples: Sequence[Sentence]) -> Request:
        messages = self._prompter.messages(text, examples)
        if self.recipe.decoding != "grounded":
            return self._bodies.request(messages, self.recipe, self._corpus_constraint)
        grammar = grounded_grammar(self.format, text, self.labels, nesting=self._pool.nesting)
        return self._bodies.request(messages, self.recipe, self._constraint(grammar), own_grammar=True)

    @cached_property
    def _corpus_constraint(self) -> Fields:
        if self._notation is None:
            return {}
        if self._notation == "schema":
            return self._constraint(JSON_OBJECT.schema(self.labels))
        grammar = syntax_grammar(self.format, self.labels)
        return self._constraint(grammar.regex if self._notation == "regex" else grammar.gbnf)

    def _constraint(self, grammar: object) -> Fields:
        assert self._notation
        return self._bodies.model.dialect.constraints[self._notation](grammar)


def allowed_labels(recipe: Recipe, pool: Pool) -> tuple[str, ...]:
    """Never from the split that is scored: a label that only it has cannot be predicted."""
    if labels := {*pool.labels, *recipe.descriptions}:
        return tuple(sorted(labels))
    raise InputError("There are no labels to ask for. Give training sentences with spans, or --labels.")
