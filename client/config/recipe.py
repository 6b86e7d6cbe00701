"""A recipe: every setting of one system, with the wording of its prompt."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from string import Template
from typing import Any, Literal, get_args

from ...grammars import FORMATS, Format
from ...grammars.template import QUESTION
from ..digest import short_id
from ..errors import InputError
from ..llm.messages import Sampling
from ..settings import DATA, PROMPTS, SYSTEMS, Scope, Settings, setting, settings_of
from .functions import PREFIX, name_of

DEFAULT_TEMPLATE = """\
You are an expert in $task.
Find the $things in the user's sentence, and copy each value exactly as it is written there.
Allowed labels:$labels
$layout"""
DECODINGS = ("free", "grammar", "grounded", "guided")
RETRIEVALS = ("bm25", "cover", "grouped", "random", "fixed")
DRAWN_RETRIEVALS = ("grouped", "random", "fixed")
SHOT_ORDERS = ("nearest-last", "nearest-first", "shared")
MAX_TOKENS = 512
PRESETS: dict[str, dict[str, Any]] = {
    "best": {"format": "value-first", "decoding": "guided", "retrieval": "cover", "guide": "crf"},
    "fast": {
        "format": "value-first",
        "decoding": "grounded",
        "retrieval": "grouped",
        "shots": 14,  # 12 shared by its group, and 2 retrieved for the sentence
        "max_tokens": "auto",
    },
}


def _asks_each_label(recipe: "Recipe") -> bool:
    return recipe.loaded_format().per_label


@dataclass(frozen=True, kw_only=True)
class Recipe(Settings):
    """All the settings of one system.

    By default, it prompts a language model for the `kv` format, with the protocol of the format-sensitivity
    paper.
    """

    format: str = setting(
        "kv",
        f"The format in which the model writes its answer: {', '.join(FORMATS)}, or a Python file that "
        "defines your own.",
        PROMPTS,
        applies_to="prompt",
        flag="--format --formats",
        metavar="NAME|FILE.py",
    )
    decoding: str = setting(
        "free",
        "How the reply is constrained. `free`: not at all. `grammar`: to the format's syntax and the "
        "known labels. `grounded`: also to values that occur in the text. `guided`: also to the spans "
        "that a tagger finds likely.",
        PROMPTS,
        applies_to="prompt",
        choices=DECODINGS,
    )
    retrieval: str = setting(
        "bm25",
        "How a prompt's examples are chosen. `bm25`: the most similar to the text. `cover`: a set that "
        "together covers the text's words. `grouped`: mostly shared with similar texts, so that a server "
        "can cache them. `random`: drawn for each text. `fixed`: the same for every text.",
        PROMPTS,
        applies_to="retrieval",
        choices=RETRIEVALS,
    )
    shots: int = setting(
        10, "The number of examples in each prompt.", PROMPTS, applies_to="retrieval", minimum=0
    )
    shot_order: str = setting(
        "nearest-last",
        "The order of a prompt's examples. `nearest-last` and `nearest-first` sort them by similarity to "
        "the text. `shared` makes prompts start alike, so that a server can cache their prefix.",
        PROMPTS,
        applies_to="prompt",
        choices=SHOT_ORDERS,
    )
    per_label: int | None = setting(
        None,
        "Learn from only a random sample of train that has this many spans of each label.",
        DATA,
        applies_to="training",
        minimum=1,
    )
    retrieval_seed: int = setting(
        0,
        "The seed for `per_label`, `train_size`, and the `random`, `fixed` and `grouped` retrievals.",
        applies_to="training",
        minimum=0,
    )
    reuse_valid: bool = setting(
        False,
        "Ask without a grammar first, and keep the reply if it fits the grammar. This saves requests when "
        "free decoding is evaluated too.",
        PROMPTS,
        applies_to="prompt",
        only_if=lambda recipe: recipe.decoding in ("grammar", "grounded") and not _asks_each_label(recipe),
    )
    drop_invalid: bool = setting(
        False,
        "Drop predictions whose label is unknown or whose value is not in the text.",
        PROMPTS,
        applies_to="prompt",
    )
    template: str | None = setting(
        None, "A template that replaces the built-in prompt.", PROMPTS, applies_to="prompt", metavar="FILE"
    )
    descriptions: Mapping[str, str] = setting(
        {},
        "Labels to look for, with optional descriptions. They are added to the training data's labels.",
        PROMPTS,
        applies_to="prompt",
        flag="--labels",
        metavar="FILE",
    )
    guidelines: str | None = setting(
        None, "Annotation guidelines, shown in the prompt.", PROMPTS, applies_to="prompt", metavar="FILE"
    )
    question: str = setting(
        QUESTION,
        "The question that the format `template` asks about each label.",
        PROMPTS,
        applies_to="prompt",
        only_if=_asks_each_label,
        metavar="TEXT",
    )
    wording: Mapping[str, str] = setting(
        {},
        "The words that stand for each label in the question of the format `template`.",
        PROMPTS,
        applies_to="prompt",
        only_if=_asks_each_label,
        metavar="FILE",
    )
    tuned: bool = setting(
        False,
        "The model was fine-tuned on the task, so it gets no built-in instructions.",
        applies_to="prompt",
    )
    max_tokens: int | Literal["auto"] = setting(
        MAX_TOKENS,
        "The maximum number of tokens in a reply. `auto` sets it from the length of the text, and asks "
        "again with more if the model's reasoning uses them all.",
        PROMPTS,
        applies_to="prompt",
        minimum=1,
    )
    temperature: float = setting(
        0.0, "The sampling temperature. 0 is greedy.", PROMPTS, applies_to="prompt", minimum=0, metavar="T"
    )
    extra_body: Mapping[str, Any] = setting(
        {},
        "Extra fields to add to the JSON body of each request.",
        PROMPTS,
        applies_to="prompt",
        metavar="JSON",
    )
    system: str = setting(
        "prompt",
        "`prompt` asks a language model. `copy`, `counts`, `crf`, `rules` and `encoder[:MODEL]` need none.",
    )
    """It may also be your own function from texts to spans."""
    train_size: int | None = setting(
        None,
        "Learn from only a random sample of this many training sentences.",
        DATA,
        applies_to="training",
        minimum=1,
    )
    repeat: int = setting(
        0, "The number of this repeat, from 0. `Study.repeats` sets it.", applies_to="training", minimum=0
    )
    sample: int = setting(
        0,
        "At a temperature above 0, recipes with different numbers get different replies.",
        applies_to="prompt",
        minimum=0,
    )
    votes: int = setting(
        1,
        "Sample this many replies, and keep the spans that most of them contain.",
        PROMPTS,
        applies_to="prompt",
        minimum=1,
    )
    confidence: bool = setting(
        False, "Ask for log probabilities, which give each span a confidence.", PROMPTS, applies_to="prompt"
    )
    guide: str = setting(
        "counts",
        "The tagger that proposes spans for guided decoding: counts, crf, encoder or encoder:MODEL.",
        SYSTEMS,
        applies_to="prompt",
        only_if=lambda recipe: recipe.has_guide,
    )
    guide_threshold: float | None = setting(
        None,
        "The minimum probability at which the guide proposes a span to the model.",
        SYSTEMS,
        applies_to="prompt",
        only_if=lambda recipe: recipe.has_guide,
        minimum=0.001,
        metavar="P",
        default_text="depends on the guide",
    )
    cascade: bool = setting(
        False,
        "Let the guide answer the sentences that it is sure of, even without guided decoding.",
        applies_to="prompt",
    )
    silver: str | None = setting(
        None, "The id of the model-labelled data that the system also learned from. A run sets it."
    )
    intents: bool = setting(False, "Also predict each text's intent.", SYSTEMS)
    name: str | None = field(default=None, compare=False)
    template_name: str | None = field(default=None, compare=False)
    """Tables show `name` and `template_name`. Neither is part of the recipe's id."""
    format_file: str | None = field(default=None, compare=False)
    """The name of the Python file that defined the format. It is only shown in messages."""

    supplied: Any = field(default=None, compare=False, repr=False)
    """The function, or the predictions in memory, that `system` stands for. It is never stored."""

    def __post_init__(self) -> None:
        system: object = self.system
        if callable(system):
            name = self.name or name_of(system)
            vars(self).update(system=PREFIX + name, name=name, supplied=system)
        elif not isinstance(system, str):
            raise InputError(f"A system is a name or a function, not {type(system).__name__}.")
        if format := FORMATS.get(self.format):
            object.__setattr__(self, "format_file", format.file.name if format.file else None)
        elif not self.format_file:
            raise InputError(
                f"Unknown format {self.format!r}. Choose from {', '.join(FORMATS)}, "
                "or give the Python file of your own as --formats."
            )
        super().__post_init__()
        check_question(self.question)
        if format and self.decoding not in (possible := format.decodings):
            raise InputError(
                f"The format {self.format} does not support --decoding {self.decoding}. "
                f"Use {', '.join(possible)}."
            )
        if format and self.intents and self.asks_a_model and not format.with_intent:
            raise InputError(
                f"The format {self.format} cannot write an intent. Leave out --intents, or give its class "
                'a layout such as with_intent = "intent: INTENT\\nMENTIONS".'
            )
        if self.votes > 1 and not self.temperature:
            raise InputError("--votes needs a --temperature above 0, or every reply would be the same.")
        if self.reuse_valid and self.temperature:
            raise InputError("--reuse-valid needs --temperature 0, since only a greedy reply can be reused.")
        if self.template is not None:
            split_template(self.template)
        if self.guidelines is not None:
            object.__setattr__(self, "guidelines", _checked_guidelines(self.guidelines))
        if reserved := {"model", "messages", "stream", "n"} & set(self.extra_body):
            raise InputError(f"--extra-body cannot set {', '.join(sorted(reserved))}. Remove that field.")
        if self.retrieval == "grouped":  # has an order of its own
            object.__setattr__(self, "shot_order", Recipe.shot_order)
        object.__setattr__(self, "temperature", float(self.temperature))  # 1 and 1.0 must share an id
        for name in ("descriptions", "wording", "extra_body"):
            object.__setattr__(self, name, dict(getattr(self, name)))

    def __hash__(self) -> int:
        return hash(self.id)

    @cached_property
    def id(self) -> str:
        """A digest of the settings that differ from the defaults. Adding a new setting changes no id."""
        return short_id(self.changes)

    @cached_property
    def changes(self) -> dict[str, Any]:
        default = Recipe()
        names = (each.name for each in fields(self) if each.compare)
        return {name: getattr(self, name) for name in names if getattr(self, name) != getattr(default, name)}

    @property
    def names(self) -> dict[str, str]:
        named = ("name", "template_name", "format_file")
        return {each: name for each in named if (name := getattr(self, each))}

    def loaded_format(self) -> Format:
        if self.format not in FORMATS:
            raise InputError(
                f"The format {self.format} is defined in {self.format_file}, which runs only if named. "
                "Give its path as --formats, or in Python to slotbench.grammars.load_formats."
            )
        return FORMATS[self.format]

    @property
    def asks_a_model(self) -> bool:
        return self.system == Recipe.system

    @cached_property
    def sampling(self) -> Sampling:
        """With `auto`, each sentence's own token limit replaces this one."""
        limit = MAX_TOKENS if self.max_tokens == "auto" else self.max_tokens
        return Sampling(limit, self.temperature, self.extra_body, self.confidence, self.votes)

    @cached_property
    def training(self) -> "Recipe":
        """Only the settings that choose the labelled sentences to learn from."""
        if not (self.per_label or self.train_size):
            return Recipe()
        return self._only("training")

    @cached_property
    def examples(self) -> "Recipe":
        """Only the settings that choose the examples. Recipes that agree on them share a baseline."""
        drawn = self.retrieval in DRAWN_RETRIEVALS or self.per_label or self.train_size
        # A tuned model is shown none, but its baseline is: those of the sentences that it was tuned on.
        return replace(
            self._only("retrieval"),
            shots=Recipe.shots if self.tuned else self.shots,
            repeat=self.repeat if drawn else 0,
        )

    @property
    def has_guide(self) -> bool:
        return self.asks_a_model and (self.decoding == "guided" or self.cascade)

    def weakened(self, decoding: str) -> "Recipe":
        """The fallback for this recipe on a server that cannot enforce its grammar."""
        return replace(self, decoding=decoding, drop_invalid=True, reuse_valid=False, cascade=self.has_guide)

    def _only(self, scope: Scope) -> "Recipe":
        """The settings that apply to the systems of this scope, without the system's name."""
        scopes = get_args(Scope)[1 : get_args(Scope).index(scope) + 1]
        names = (name for name, each in settings_of(Recipe).items() if each.applies_to in scopes)
        return Recipe(**{name: getattr(self, name) for name in names})


def preset(name: str) -> dict[str, Any]:
    if name not in PRESETS:
        raise InputError(f"Unknown preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]


def split_template(template: str) -> tuple[Template, Template | None]:
    """The system turn and, after a line `---`, each user turn."""
    system, *rest = (Template(part.strip()) for part in re.split(r"(?m)^---[ \t\r]*$", template, maxsplit=1))
    fields = {"task", "things", "labels", "layout", "guidelines"}
    for part, allowed in zip((system, *rest), (fields, fields | {"text"}), strict=False):
        if not part.is_valid():
            raise InputError("The template has a lone $. Write $$ for a dollar sign.")
        if unknown := set(part.get_identifiers()) - allowed:
            raise InputError(
                f"The template cannot use ${min(unknown)} there. It takes $task, $things, $labels, "
                "$guidelines and $layout, and $text in the user turn, which follows a line of ---."
            )
    if rest and "text" not in rest[0].get_identifiers():
        raise InputError("The template's user turn, after the line of ---, must hold $text.")
    return system, rest[0] if rest else None


def _checked_guidelines(guidelines: object) -> str | None:
    """Line ends and surrounding space must not make two recipes of one text."""
    if not isinstance(guidelines, str) or re.fullmatch(r"\S+\.(md|txt)", guidelines):
        raise InputError(
            f"`guidelines` takes the text itself, not {guidelines!r}. For a file, use --guidelines."
        )
    return guidelines.replace("\r\n", "\n").strip() or None


def check_question(question: str) -> None:
    parsed = Template(question)
    if not parsed.is_valid() or set(parsed.get_identifiers()) != {"text", "label"}:
        raise InputError(
            "The question must hold $text and $label, and no other $. Write $$ for a dollar sign."
        )
