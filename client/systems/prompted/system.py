"""From a sentence and its examples to the requests for it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

from ....grammars import grounded_grammar, syntax_grammar
from ....grammars.guided import guided_grammar
from ....grammars.placing import Placer
from ...backends.dialects import Fields
from ...backends.messages import Message, Reply, Request
from ...config.recipe import Recipe
from ...core import Sentence
from ...errors import InputError
from ...examples.pool import Pool
from ..identity import unless_released
from ..reading import ReplyReader
from ..system import Plan, Prompt, Segment, Setup, System
from .prompts import Prompter
from .suiting import notation_for

# Prompts that are ordered to share prefixes need more neighbours to share them with.
_SHARING_BLOCK = 1024


class Prompted(System):
    """One recipe, with one pool of examples, on one server."""

    shown_examples = True
    reader: ReplyReader

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert setup.bodies
        recipe, self._pool, self._bodies = setup.recipe, setup.pool, setup.bodies
        self.labels = allowed_labels(recipe, self._pool)
        self._notation = notation_for(recipe, self._bodies.model.dialect)
        format = recipe.loaded_format()
        self.format = (self._notation == "schema" and format.schema_variant) or format
        self.reader = ReplyReader(
            recipe, self.format, self.labels, self._pool.limited(recipe).repeated_labels
        )
        self.block = _SHARING_BLOCK if recipe.shot_order == "shared" else self.block
        # By allowed labels, which are fewer for a sentence that alone holds one.
        self._prompter = cache(partial(Prompter, recipe, self.format, task=setup.task))
        self._corpus_constraint = cache(self._syntax_constraint)
        self._expected: tuple[str, ...] = ()
        self.prompter = self._prompter(self.labels)

    @classmethod
    def own_settings(cls, recipe: Recipe) -> Recipe:
        return recipe

    @property
    def identity(self) -> Mapping[str, str]:
        return {
            **unless_released(**self.prompter.built_in),
            **(self.setup.guide.identity if self.setup.guide else {}),
        }

    @property
    def already_seen(self) -> Collection[str]:
        guide = self.setup.guide
        return [*(self._bodies.model.tuning or {}).get("texts", ()), *(guide.already_seen if guide else ())]

    def expect(self, texts: tuple[str, ...]) -> None:
        self._expected = texts

    def prepare(self) -> None:
        if guide := self.setup.guide:
            guide.prepare()
            self.training_seconds = guide.training_seconds

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        arranged: Mapping[str, Sequence[Sentence]] = {}
        if self.recipe.shot_order == "shared":
            # Ordered over the whole split, so that no prompt depends on the limit.
            arranged = self._pool.in_shared_order(self._expected, self.recipe.examples)
        for text, _, _ in segments:
            yield self._plan(text, arranged.get(text))

    def _plan(self, text: str, examples: Sequence[Sentence] | None) -> Plan:
        known, labels = Plan(), self._labels_for(text)
        if guide := self.setup.guide:
            lattice = guide.lattice(text, self.recipe.guide_threshold or guide.guide_threshold or 1)
            if not lattice.is_open:
                return Plan(lattice.predictions(lattice.best), settled=lattice.settled)
            known = Plan(candidates=lattice.predictions(lattice.candidates), settled=lattice.settled)
            constraint = self._constraint(guided_grammar(self.format, text, lattice.candidates))
        elif self.recipe.decoding == "grounded":
            nesting = self._pool.nesting_for(text)
            constraint = self._constraint(
                grounded_grammar(self.format, text, self._in_grammar(labels), nesting=nesting)
            )
        else:
            constraint = self._corpus_constraint(labels)
        prompter = self._prompter(labels)
        chats = prompter.prompts(text, examples or self._pool.examples(text, self.recipe))
        asked = zip(chats, prompter.asked, strict=True)
        return known._replace(prompts=[self._prompt(text, chat, label, constraint) for chat, label in asked])

    def _prompt(self, text: str, chat: Sequence[Message], label: str | None, constraint: Fields) -> Prompt:
        recipe = self.recipe
        own_grammar = recipe.decoding in ("grounded", "guided")
        request = partial(self._bodies.request, chat, constraint=constraint, own_grammar=own_grammar)

        def unless_it_fits(replies: Sequence[Reply]) -> list[Request]:
            fits = replies[0].outcome == "finished" and self._fits(text, replies[0].text)
            return [] if fits else [request(recipe.sampling)]

        def missing_votes(replies: Sequence[Reply]) -> list[Request]:
            """Some servers ignore `n`. Their cache holds the prompt by now."""
            missing = range(len(replies), recipe.votes) if replies[0].outcome != "rejected" else ()
            return [
                request(replace(recipe.sampling, choices=1), sample=(recipe.sample, vote)) for vote in missing
            ]

        if recipe.reuse_valid and label is None and not self.setup.guide:
            return Prompt(self._bodies.request(chat, recipe.sampling, {}), None, unless_it_fits)
        first = request(recipe.sampling, sample=(recipe.sample, 0))
        return Prompt(first, label, missing_votes if recipe.votes > 1 else None)

    def _fits(self, text: str, reply: str) -> bool:
        """True only of replies that the grammar accepts. A miss costs no more than a request."""
        grounded = self.recipe.decoding == "grounded"
        return self.format.fits(reply, Placer(text), self._labels_for(text), grounded=grounded)

    def _labels_for(self, text: str) -> tuple[str, ...]:
        others = self._pool.labels_for(text)
        if len(others) == len(self._pool.labels):
            return self.labels
        return tuple(sorted({*others, *self.recipe.descriptions})) or self.labels

    def _in_grammar(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The grammar of one label's reply is the same whatever the label."""
        return labels[:1] if self.format.per_label else labels

    def _syntax_constraint(self, labels: tuple[str, ...]) -> Fields:
        if self._notation is None:
            return {}
        if self._notation == "schema":
            return self._constraint(self.format.schema(labels))
        grammar = syntax_grammar(self.format, self._in_grammar(labels))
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
