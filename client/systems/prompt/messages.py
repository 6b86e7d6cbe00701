"""The messages for one sentence: the task, the examples as chat turns, and the sentence."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from string import Template

from ....grammars import Format, escape_control_tokens
from ....grammars.intents import intent_instruction, write_intent
from ....grammars.template import in_words
from ...config.recipe import DEFAULT_TEMPLATE, Recipe, split_template
from ...core import Sentence, Task
from ...errors import InputError
from ...llm.messages import Message

# An example is shown in many prompts, and in several formats.
_CACHED_EXAMPLES = 1 << 14
_SAMPLE = "From Oslo to Rome", [(5, 9, "from"), (13, 17, "to")]
_GUIDELINES = "Follow these annotation guidelines:\n$guidelines"
_WORDING = {
    "slots": {"task": "slot filling", "things": "slots"},
    "entities": {"task": "named entity recognition", "things": "named entities"},
    "both": {"task": "information extraction", "things": "entities and slots"},
}


class Prompter:
    """Writes the prompts of one recipe on one corpus."""

    def __init__(
        self, recipe: Recipe, format: Format, labels: Sequence[str], task: Task, intents: Sequence[str] = ()
    ) -> None:
        self._format = format
        self._recipe = recipe
        self._wording = label_wording(labels, recipe.wording) if format.per_label else {}
        system, self._turn = split_template(recipe.template or DEFAULT_TEMPLATE)
        if any(recipe.descriptions.values()):
            listed = "".join(
                f"\n- {label}: {recipe.descriptions.get(label, '')}".rstrip(": ") for label in labels
            )
        else:
            listed = " " + ", ".join(labels)
        guidelines = escape_control_tokens(recipe.guidelines or "")
        layout = (
            f"{format.instruction}\n{intent_instruction(format, intents)}" if intents else format.instruction
        )
        self._fields = {
            "labels": listed,
            "layout": layout,
            "guidelines": guidelines,
            **_WORDING[task],
        }
        if guidelines and not any(
            part and "guidelines" in part.get_identifiers() for part in (system, self._turn)
        ):
            system = Template(f"{system.template}\n\n{_GUIDELINES}".lstrip())
        self._exchange = lru_cache(_CACHED_EXAMPLES)(self._write_exchange)
        self._system = "" if recipe.tuned and not recipe.template else system.substitute(self._fields)
        self.built_in: dict[str, object] = {"format": [layout, format.write(*_SAMPLE), format.empty]}
        """The built-in wording in the prompts, which no setting determines. Part of a cell's identity."""
        if not recipe.tuned:
            self.built_in |= {
                "wording": _WORDING[task],
                **({} if recipe.template else {"prompt": DEFAULT_TEMPLATE}),
            }

    def prompts(self, text: str, examples: Sequence[Sentence]) -> list[list[Message]]:
        """One chat, or one for each label. `examples` come nearest first, or in their shared order."""
        if self._recipe.intents:  # An example without an intent would teach the model to leave it out.
            examples = [each for each in examples if each.intent]
        shown = examples[: self._recipe.shots][:: -1 if self._recipe.shot_order == "nearest-last" else 1]
        return [self._messages(text, shown, label) for label in self.asked]

    def answers(self, sentence: Sentence) -> list[str]:
        """The correct reply to each of the sentence's prompts."""
        return [self._answer(sentence, label) for label in self.asked]

    @property
    def asked(self) -> Sequence[str | None]:
        """The label of each prompt, or None for one that asks for them all."""
        return list(self._wording) or [None]

    def _messages(self, text: str, examples: Sequence[Sentence], label: str | None) -> list[Message]:
        messages: list[Message] = [{"role": "system", "content": self._system}] if self._system else []
        for example in examples:
            messages += self._exchange(example, label)
        messages.append(self._user_turn(text, label))
        return messages

    def _write_exchange(self, example: Sentence, label: str | None) -> tuple[Message, Message]:
        answer: Message = {"role": "assistant", "content": self._answer(example, label)}
        return self._user_turn(example.text, label), answer

    def _user_turn(self, text: str, label: str | None) -> Message:
        text = escape_control_tokens(text)
        if label is not None:
            text = Template(self._recipe.question).substitute(text=text, label=self._wording[label])
        content = self._turn.substitute(self._fields, text=text) if self._turn else text
        return {"role": "user", "content": content}

    def _answer(self, sentence: Sentence, label: str | None) -> str:
        spans = [(span.start, span.end, span.label) for span in sentence.spans if label in (None, span.label)]
        answer = self._format.write(sentence.text, spans)
        if self._recipe.intents and sentence.intent:
            answer = write_intent(self._format, sentence.intent, answer)
        return (
            answer if escape_control_tokens(sentence.text) == sentence.text else escape_control_tokens(answer)
        )


def label_wording(labels: Sequence[str], overrides: Mapping[str, str]) -> dict[str, str]:
    """What each label is called in a question."""
    wording = {label: overrides.get(label) or in_words(label) for label in labels}
    first_called: dict[str, str] = {}
    for label, words in wording.items():
        if (other := first_called.setdefault(words, label)) != label:
            raise InputError(
                f"The labels {other} and {label} would both be called {words!r} in the prompt. "
                "Give --wording to tell them apart."
            )
    return wording
