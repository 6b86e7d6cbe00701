"""From a sentence and its examples to the question for it."""

from collections.abc import Sequence
from functools import cached_property, partial

from ....grammars import FORMATS, Format, grounded_grammar, syntax_grammar
from ....grammars.grounded import is_grounded
from ....grammars.guided import guided_grammar
from ...backends.bodies import Bodies
from ...backends.dialects import Fields
from ...backends.messages import Reply, Request
from ...config.recipe import Recipe
from ...core import Sentence, Task
from ...digest import digest_bytes
from ...errors import InputError
from ...examples.pool import Pool
from ...runner.runner import Question
from .prompts import Prompter, mentions_of
from .replies import JSON_OBJECT, joined


class Asker:
    """One recipe, with one pool of examples, on one server."""

    def __init__(self, recipe: Recipe, pool: Pool, task: Task, bodies: Bodies) -> None:
        self.recipe = recipe
        self.labels = allowed_labels(recipe, pool)
        self.pool_labels = tuple(pool.labels)
        self._pool = pool
        self._bodies = bodies
        self._notation = None if recipe.decoding == "free" else bodies.model.dialect.notation_for(recipe)
        self.format: Format = JSON_OBJECT if self._notation == "schema" else FORMATS[recipe.format]
        self._prompter = Prompter(recipe, self.format, self.labels, task)
        # The grammar of one label's reply is the same whatever the label.
        self._grammar_labels = self.labels[:1] if self.format.per_label else self.labels

    def question(self, text: str, examples: Sequence[Sentence]) -> Question:
        if self.recipe.decoding == "guided":
            return self._guided(text, examples)
        own_grammar = self.recipe.decoding == "grounded"
        constraint = self._grounded_constraint(text) if own_grammar else self._corpus_constraint
        prompts = self._prompter.prompts(text, examples)
        requests = [
            self._bodies.request(messages, self.recipe, constraint, own_grammar=own_grammar)
            for messages in prompts
        ]
        if self.format.per_label:
            return Question(_key_of(requests), requests, partial(joined, self.labels))
        if self.recipe.reuse_valid:
            return self._free_first(text, self._bodies.request(prompts[0], self.recipe, {}), requests[0])
        return Question(requests[0].key, requests)

    def _guided(self, text: str, examples: Sequence[Sentence]) -> Question:
        guide = self._pool.guide(text, examples, self.recipe)
        if not guide.is_open:
            answer = self.format.render(mentions_of(guide.likeliest))
            return Question.answered(Reply(answer, "finished", 0, 0, 0), guide.settled)
        [messages] = self._prompter.prompts(text, examples)
        constraint = self._constraint(guided_grammar(self.format, text, guide.candidates))
        request = self._bodies.request(messages, self.recipe, constraint, own_grammar=True)
        return Question(request.key, [request], settled=guide.settled)

    def _free_first(self, text: str, free: Request, constrained: Request) -> Question:
        key = _key_of([free, constrained])

        def conclude(replies: Sequence[Reply]) -> Reply | Question:
            if replies[0].outcome == "finished" and self._fits(text, replies[0].text):
                return replies[0]
            return Question(key, [constrained], lambda replies: replies[0])

        return Question(key, [free], conclude)

    def _fits(self, text: str, reply: str) -> bool:
        """True only of replies that the grammar accepts. A miss costs no more than a request."""
        mentions = self.format.parse(reply, self.labels)
        if self.format.render(mentions) != reply or any(label not in self.labels for label, _ in mentions):
            return False
        return self.recipe.decoding == "grammar" or is_grounded(mentions, text)

    def _grounded_constraint(self, text: str) -> Fields:
        nesting = self._pool.nesting
        return self._constraint(grounded_grammar(self.format, text, self._grammar_labels, nesting=nesting))

    @cached_property
    def _corpus_constraint(self) -> Fields:
        if self._notation is None:
            return {}
        if self._notation == "schema":
            return self._constraint(JSON_OBJECT.schema(self.labels))
        grammar = syntax_grammar(self.format, self._grammar_labels)
        return self._constraint(grammar.regex if self._notation == "regex" else grammar.gbnf)

    def _constraint(self, grammar: object) -> Fields:
        assert self._notation
        return self._bodies.model.dialect.constraints[self._notation](grammar)


def allowed_labels(recipe: Recipe, pool: Pool) -> tuple[str, ...]:
    """Never from the split that is scored: a label that only it has cannot be predicted."""
    if recipe.decoding == "guided" and not (pool.labels and recipe.shots):
        raise InputError("Guided decoding works from examples. Give training sentences, or use grounded.")
    if labels := {*pool.labels, *recipe.descriptions} or recipe.wording:
        return tuple(sorted(labels))
    raise InputError("There are no labels to ask for. Give labelled sentences, or --labels.")


def _key_of(requests: Sequence[Request]) -> bytes:
    return digest_bytes(b"".join(request.key for request in requests))
