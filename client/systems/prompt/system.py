"""The prompted model as a system: for each sentence, its examples, its grammar and its requests."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from ....grammars import grounded_grammar, syntax_grammar
from ....grammars.boundaries import ALL_CUTS, token_offsets
from ....grammars.grounded import MAX_WORDS_IN_LARK, grounded_lark
from ....grammars.guided import guided_rules
from ....grammars.intents import allowing_intents, intent_schema
from ....grammars.syntax import recursive_grammar
from ...config.recipe import Recipe
from ...core import Prediction, Sentence
from ...digest import short_id
from ...errors import InputError
from ...llm.dialects import Fields
from ...retrieval.grouped import SharedOrder, shared_shots
from ...retrieval.pool import Pool
from ..lattice import Lattice
from ..replies import ReplyReader
from ..system import Plan, Segment, System, SystemSpec
from .adapt import notations_for
from .messages import Prompter
from .requests import MaxTokens, RequestChain

# Prompts that share prefixes are sent side by side, while the server's cache still holds them.
_SHARED_BATCH, _GROUPED_BATCH = 1024, 256
# Raise this version with any change to the replies that a grounded grammar allows.
GROUNDED_IDENTITY = {"grounded": "2"}


class PromptedModel(System):
    """One recipe, with one pool of examples, on one server."""

    uses_examples = predicts_intents = True
    reader: ReplyReader

    def __init__(self, spec: SystemSpec) -> None:
        super().__init__(spec)
        assert spec.builder
        recipe, self._pool, self._builder = spec.recipe, spec.pool, spec.builder
        self.labels = allowed_labels(recipe, self._pool)
        self._notation = next(iter(notations_for(recipe, self._builder)), None)
        format = recipe.loaded_format()
        self.format = (self._notation == "schema" and not recipe.intents and format.schema_variant) or format
        self.reader = ReplyReader(
            recipe, self.format, self.labels, self._pool.limited(recipe).repeated_labels, self.intents
        )
        if recipe.retrieval == "grouped":
            self.batch_size = _GROUPED_BATCH
        elif recipe.shot_order == "shared":
            self.batch_size = _SHARED_BATCH
        self._max_tokens = MaxTokens(
            self.format, self.labels, self._pool.limited(recipe).sentences, self.intents
        )
        # Cached by label set: a sentence is not offered a label that only it has in the pool.
        self._prompter = cache(partial(Prompter, recipe, self.format, task=spec.task, intents=self.intents))
        self._corpus_constraint = cache(self._syntax_constraint)
        self._expected: tuple[str, ...] = ()
        self.prompter = self._prompter(self.labels)

    @classmethod
    def own_settings(cls, recipe: Recipe) -> Recipe:
        return recipe

    @property
    def identity(self) -> Mapping[str, str]:
        untruncated = self.recipe.temperature and self._builder.model.dialect.untruncated
        return {
            **{name: short_id(part)[:8] for name, part in self.prompter.built_in.items()},
            **({"sampling": "untruncated"} if untruncated else {}),
            **(GROUNDED_IDENTITY if self.recipe.decoding == "grounded" else {}),
            **(self.spec.guide.identity if self.spec.guide else {}),
        }

    @property
    def already_seen(self) -> Collection[str]:
        guide = self.spec.guide
        return [*(self._builder.model.tuning or {}).get("texts", ()), *(guide.already_seen if guide else ())]

    @cached_property
    def intents(self) -> tuple[str, ...]:
        """The intents that a tuned model was trained on, or else those in the pool."""
        tuning = self.spec.builder and self.spec.builder.model.tuning
        return tuple(tuning.get("intents", ())) if tuning else super().intents

    def expect(self, texts: tuple[str, ...]) -> None:
        self._expected = texts

    def prepare(self) -> None:
        if guide := self.spec.guide:
            guide.prepare()
            self.training_seconds = guide.training_seconds

    def plans(self, segments: Sequence[Segment]) -> Iterator[Plan]:
        for text, _, _ in segments:
            yield self._plan(text)

    def _plan(self, text: str) -> Plan:
        recipe, labels = self.recipe, self._labels_for(text)
        candidates: Sequence[Prediction] = ()
        settled, grammar = None, ""
        if guide := self.spec.guide:
            lattice = guide.lattice(text, recipe.guide_threshold or guide.guide_threshold or 1)
            if not lattice.is_ambiguous:
                [intents] = guide.rank_intents([text])
                return Plan(lattice.predictions(lattice.best), settled=lattice.settled, intents=intents)
            if recipe.decoding == "guided":
                candidates, settled = lattice.predictions(lattice.candidates), lattice.settled
                grammar = self._guided_grammar(text, lattice)
            else:
                settled = 0
        if recipe.decoding == "grounded":
            grammar = self._grounded_grammar(text, self._grammar_labels(labels))
        constraint = self._constraint(grammar) if grammar else self._corpus_constraint(labels)
        prompter = self._prompter(labels)
        examples = self._pool.examples(text, recipe)
        if recipe.shot_order == "shared":
            examples = self._shared_order(examples)
        sampling = recipe.sampling
        if self._builder.model.dialect.hides_prompt_work:
            sampling = replace(sampling, choices=1)  # each vote is then a request, with true token counts
        if recipe.max_tokens == "auto":
            sampling = replace(sampling, max_tokens=self._max_tokens(text))
        prompts = [
            RequestChain(
                recipe,
                self.format,
                self._builder,
                text,
                labels,
                chat,
                label,
                constraint,
                len(grammar),
                sampling,
                self.intents,
            ).prompt()
            for chat, label in zip(prompter.prompts(text, examples), prompter.asked, strict=True)
        ]
        return Plan(None, prompts, candidates, settled, self._group(examples))

    @cached_property
    def _shared_order(self) -> SharedOrder:
        """Fitted to the whole split, so that no prompt depends on the limit."""
        return self._pool.shared_order(self._expected, self.recipe.examples)

    def _group(self, examples: Sequence[Sentence]) -> Hashable:
        if self.recipe.retrieval != "grouped" or len(examples) < 2:
            return None
        return self, *examples[-shared_shots(len(examples)) :]

    def _labels_for(self, text: str) -> tuple[str, ...]:
        others = self._pool.labels_for(text)
        if len(others) == len(self._pool.labels):
            return self.labels
        return tuple(sorted({*others, *self.recipe.descriptions})) or self.labels

    def _grammar_labels(self, labels: tuple[str, ...]) -> tuple[str, ...]:
        """The grammar of one label's reply is the same whatever the label."""
        return labels[:1] if self.format.per_label else labels

    def _grounded_grammar(self, text: str, labels: Sequence[str]) -> str:
        write = grounded_lark if self._takes_lark(text) else grounded_grammar
        pool = self._pool
        return write(
            self.format,
            text,
            labels,
            nesting=pool.nesting_for(text),
            cuts=pool.cuts_for(text),
            punctuation=pool.has_punctuation_value(text),
            intents=self.intents,
        )

    def _guided_grammar(self, text: str, lattice: Lattice) -> str:
        rules = guided_rules(self.format, text, lattice.candidates, lattice.offsets)
        rules = allowing_intents(rules, self.format, self.intents)
        return rules.lark() if self._takes_lark(text) else rules.gbnf()

    def _takes_lark(self, text: str) -> bool:
        return self._notation == "lark" and len(token_offsets(text, ALL_CUTS)) <= MAX_WORDS_IN_LARK

    def _syntax_constraint(self, labels: tuple[str, ...]) -> Fields:
        if self._notation is None:
            return {}
        if self._notation == "schema" and self.intents:
            return self._constraint(intent_schema(self.format, labels, self.intents))
        if self._notation == "schema":
            return self._constraint(self.format.schema(labels))
        if self._notation == "recursive gbnf":
            return self._constraint(
                recursive_grammar(self.format, self._grammar_labels(labels), self.intents)
            )
        grammar = syntax_grammar(self.format, self._grammar_labels(labels), self.intents)
        return self._constraint(grammar.regex if self._notation == "regex" else grammar.gbnf)

    def _constraint(self, grammar: object) -> Fields:
        assert self._notation
        return self._builder.model.dialect.constraints[self._notation](grammar)


def allowed_labels(recipe: Recipe, pool: Pool) -> tuple[str, ...]:
    """The labels to ask for. They never come from the scored split."""
    if recipe.has_guide and not (pool.labels and (recipe.shots or recipe.tuned)):
        raise InputError(
            "Guided decoding needs examples. Give training sentences, or use --decoding grounded."
        )
    if labels := {*pool.labels, *recipe.descriptions} or recipe.wording:
        return tuple(sorted(labels))
    raise InputError("There are no labels to ask for. Give labelled sentences, or --labels.")
