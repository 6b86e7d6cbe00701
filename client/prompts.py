"""The messages for one sentence: the task, the examples as chat turns, and the sentence."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..grammars import Format, Mention
from ..grammars.mention import single_spaced
from .recipe import Recipe
from .sentence import Sentence, Task
from .template import DEFAULT_TEMPLATE, split_template

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessageParam as Message

_WORDING = {
    "slots": {"task": "slot filling", "things": "slots"},
    "entities": {"task": "named entity recognition", "things": "named entities"},
}


class Prompter:
    """Writes the prompts of one recipe on one corpus."""

    def __init__(self, recipe: Recipe, format: Format, labels: Sequence[str], task: Task) -> None:
        self._format = format
        self._nearest_last = recipe.shot_order == "nearest-last"
        system, self._turn = split_template(recipe.template or DEFAULT_TEMPLATE)
        if any(recipe.descriptions.values()):
            listed = "".join(
                f"\n- {label}: {recipe.descriptions.get(label, '')}".rstrip(": ") for label in labels
            )
        else:
            listed = " " + ", ".join(labels)
        self._fields = {"labels": listed, "layout": format.instruction, **_WORDING[task]}
        self._system = system.substitute(self._fields)

    def messages(self, text: str, examples: Sequence[Sentence]) -> "list[Message]":
        """`examples` come nearest first."""
        messages: list[Message] = [{"role": "system", "content": self._system}] if self._system else []
        for example in reversed(examples) if self._nearest_last else examples:
            messages.append(self._user_turn(example.text))
            messages.append({"role": "assistant", "content": self._format.render(mentions_of(example))})
        messages.append(self._user_turn(text))
        return messages

    def _user_turn(self, text: str) -> "Message":
        content = self._turn.substitute(self._fields, text=text) if self._turn else text
        return {"role": "user", "content": content}


def mentions_of(sentence: Sentence) -> list[Mention]:
    return [Mention(span.label, single_spaced(sentence.value(span))) for span in sentence.spans]
