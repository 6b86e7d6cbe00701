"""A model that has been reached and probed, and is ready for requests."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ..config.recipe import Recipe
from ..config.study import Model, Traffic
from ..progress import say
from . import probes
from .bodies import Bodies
from .connection import connect
from .dialects import Notation
from .handshake import handshake
from .hosting import hosted
from .messages import Reply, Request
from .sender import Budget, Sender
from .usage import Usage


@dataclass(frozen=True)
class Session:
    bodies: Bodies
    sender: Sender
    usage: Usage
    url: str | None
    """Where the model can be found again. None for a server on this machine that we looked up or started."""
    _obstacles: dict[Notation, str | None] = field(default_factory=dict)

    def suited(self, recipe: Recipe) -> Recipe:
        """A tuned model is asked as it was taught, whatever format the recipe has."""
        if (tuning := self.bodies.model.tuning) is None:
            return recipe
        return Recipe(
            format="template",
            decoding="grounded" if recipe.decoding == "guided" else recipe.decoding,
            shots=0,
            tuned=True,
            question=tuning["question"],
            wording=tuning["labels"],
            per_label=tuning["per_label"],
            retrieval_seed=tuning["seed"] if tuning["per_label"] else 0,
            drop_invalid=recipe.drop_invalid,
            max_tokens=recipe.max_tokens,
            temperature=recipe.temperature,
            extra_body=recipe.extra_body,
        )

    async def obstacle(self, recipe: Recipe) -> str | None:
        """Why this server cannot be held to the recipe's grammar. None if it can, or there is no grammar."""
        if recipe.decoding == "free":
            return None
        if (notation := self.bodies.model.dialect.notation_for(recipe)) is None:
            return (
                "the server is known to take only a JSON schema, which serves `json` with `grammar`"
                " (if it is SGLang, vLLM or llama.cpp, give --dialect)"
            )
        if notation not in self._obstacles:
            self._obstacles[notation] = await probes.why_not_enforced(
                self.sender, self.bodies, recipe, notation
            )
        return self._obstacles[notation]

    async def send(self, requests: Iterable[Request], on_reply: Callable[[Request, Reply], None]) -> None:
        def counted(request: Request, reply: Reply) -> None:
            self.usage.add(reply)
            on_reply(request, reply)

        with self.usage.timed():
            await self.sender.send(requests, counted, self.bodies.model.dialect.flush_route)


@asynccontextmanager
async def open_session(
    model: Model, recipes: Sequence[Recipe], traffic: Traffic, budget: Budget, log: Path | None
) -> AsyncIterator[Session]:
    async with hosted(model, log) as (endpoint, name), connect(endpoint) as connection:
        served = await handshake(connection, name, model.dialect, model.tag)
        sender = Sender(
            connection,
            concurrency=traffic.concurrency,
            retries=traffic.retries,
            timeout=traffic.timeout,
            budget=budget,
        )
        bodies = await probes.adapt(sender, served, recipes)
        if bodies.adaptations:
            say(f"Adapted to {served.name}: {'; '.join(bodies.adaptations)}.")
        yield Session(bodies, sender, Usage(served.name, model.prices), str(endpoint) if model.url else None)
        if sender.failed_flushes > 1:
            say("The server would not flush its compiled grammars, so its memory grows. Are others using it?")
