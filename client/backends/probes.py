"""A few small requests that show what a server takes and obeys, before thousands are sent."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...grammars import gbnf
from ...grammars.json_list import one_key_schema
from ..config.recipe import Recipe
from ..errors import InputError, RunInterrupted
from .bodies import Bodies
from .dialects import Fields, Notation
from .handshake import ServedModel
from .messages import Reply, TransientError
from .sender import Sender

if TYPE_CHECKING:
    from openai.types.chat import ChatCompletionMessageParam as Message

_MESSAGES: "list[Message]" = [
    {"role": "system", "content": "Repeat the user's word."},
    {"role": "user", "content": "one"},
    {"role": "assistant", "content": "one"},
    {"role": "user", "content": "two"},
]
# No model writes this unless it is made to.
_PROOF = "zq7"
_ONE_STRING: dict[Notation, object] = {
    "regex": _PROOF,
    "gbnf": gbnf.document(gbnf.literal(_PROOF), {}),
    "schema": one_key_schema("word", {"type": "string", "enum": [_PROOF]}),
}


async def adapt(sender: Sender, model: ServedModel, recipes: Iterable[Recipe]) -> Bodies:
    """Finds the form of request that the server accepts, for each recipe's sampling settings."""
    bodies = Bodies(model)
    for recipe in {bodies.request(_MESSAGES, recipe, {}).key: recipe for recipe in recipes}.values():
        while (reply := await _ask(sender, bodies, recipe, {})).outcome == "rejected":
            if (adapted := bodies.adapted_to(reply.text, recipe)) is None:
                raise InputError(f"{model.name} refuses even a short request: {reply.text}")
            bodies = adapted
    return bodies


async def why_not_enforced(sender: Sender, bodies: Bodies, recipe: Recipe, notation: Notation) -> str | None:
    """None if the server holds a reply to a grammar of one string."""
    constraint = bodies.model.dialect.constraints[notation](_ONE_STRING[notation])
    reply = await _ask(sender, bodies, recipe, constraint)
    field = next(iter(constraint))
    if reply.outcome == "rejected":
        return f"the server refuses the field `{field}` ({reply.text})"
    if _PROOF in reply.text:
        return None
    if reply.outcome == "truncated" and not reply.text:
        return "reasoning used up --max-tokens before a probe could show that the grammar is obeyed"
    dialect = bodies.model.dialect.name
    return f"the server ignored the grammar in the field `{field}` (is --dialect {dialect} right?)"


async def _ask(sender: Sender, bodies: Bodies, recipe: Recipe, constraint: Fields) -> Reply:
    try:
        return await sender.ask(bodies.request(_MESSAGES, recipe, constraint))
    except TransientError as failure:
        raise RunInterrupted(f"{bodies.model.name} does not answer: {failure}") from None
