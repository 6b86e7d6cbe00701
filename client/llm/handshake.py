"""Finding out a server's model and its dialect, and checking that the model does not change."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...server.models import TUNED_PREFIX
from ...server.sglang.router import IDENTITY_KEYS, IDENTITY_LABEL, engine_facts
from ..digest import short_id
from ..errors import InputError, RunInterrupted, SlotbenchError
from . import ollama
from .connection import Connection
from .dialects import BY_OWNER, DIALECTS, OLLAMA, OPENROUTER, Dialect, sglang_dialect
from .messages import TransientError
from .model import Endpoint
from .responses import message_in, refusal, url_advice
from .sdk import StatusError

_GGUF_META = ("n_params", "size")
_NAMES_SHOWN = 10
_OLLAMA_PORT = 11434
_OPENROUTER_HOST = "openrouter.ai"
_ADVICE = "None of its replies was stored. To resume, serve the original model again"


@dataclass(frozen=True)
class ServedModel:
    name: str
    identity: Mapping[str, str]
    """Everything that the server reports and that decides its replies. It never holds the URL."""
    dialect: Dialect
    context_length: int | None = None
    engine_version: str | None = None
    tuning: Mapping[str, Any] | None = None
    """For a model from `client finetune`, the record of how it was trained."""
    unlisted: bool = False
    """The server lists other models, and not this one."""
    cuts_prompts: bool = False
    """The server is known to truncate a prompt that is too long, instead of refusing it."""
    stored_id: str | None = None
    """Its id in a run folder, which may hold several models of one identity. See runs/reuse.py."""

    @cached_property
    def digest(self) -> str:
        return short_id(dict(self.identity))

    @property
    def id(self) -> str:
        return self.stored_id or self.digest

    @property
    def is_versioned(self) -> bool:
        """Whether the server reports a version of its weights, as every server of serve.sh does."""
        return "weight_version" in self.identity


async def handshake(connection: Connection, name: str | None, dialect: str, tag: str | None) -> ServedModel:
    listed = await _list_models(connection, named=name is not None)
    name, card = _find(connection.endpoint, listed, name)
    # "local" is what sglang-router says.
    behind_router, workers = await _workers(connection, name) if card.get("owned_by") == "local" else ({}, 1)
    card |= behind_router
    engine = BY_OWNER.get(card.get("owned_by", ""), "openai") if dialect == "auto" else dialect
    identity: dict[str, Any] = {"name": name, "engine": engine, "tag": tag}
    context_length, version, tuning = card.get("max_model_len"), None, None
    own_dialect = DIALECTS[engine]
    is_ollama = card.get("owned_by") == "library" or connection.endpoint.base.port == _OLLAMA_PORT
    if engine in ("local", "sglang"):
        info = behind_router or engine_facts(await connection.ask_engine("server_info"))
        if engine == "sglang":
            own_dialect = sglang_dialect(info, workers)
        identity |= {key: info.get(key) for key in IDENTITY_KEYS}
        if identity["weight_version"] == "default":
            del identity["weight_version"]
        elif identity["weight_version"]:
            del identity["model_path"]  # the same weights lie elsewhere on another machine
        version, tuning = info.get("version"), info.get("tuning")
        identity["adapter_of"] = (tuning or {}).get("adapter_of", {}).get("weights")
        if not tuning and str(identity.get("weight_version")).startswith(TUNED_PREFIX):
            raise InputError(
                f"{name} is a tuned model, and its server does not say how it was trained. "
                "Serve it on the SGLang that serve.sh installs, or with `--engine local`."
            )
    elif engine == "vllm":
        identity["model_path"] = card.get("root")
        version = (await connection.ask_engine("version")).get("version")
    elif engine == "llama.cpp":
        props = await connection.ask_engine("props")
        identity |= {key: (card.get("meta") or {}).get(key) for key in _GGUF_META}
        identity["model_path"] = props.get("model_path")
        context_length = props.get("default_generation_settings", {}).get("n_ctx")
        version = props.get("build_info")
    elif is_ollama and (version := (await connection.ask_engine("api/version")).get("version")):
        own_dialect, connection.to_ollama = OLLAMA, True
        identity["route"] = ollama.ROUTE  # replies from its OpenAI route may have had a penalty
    elif connection.endpoint.base.host == _OPENROUTER_HOST or "top_provider" in card:
        own_dialect = OPENROUTER
    known = {key: str(value) for key, value in identity.items() if value is not None}
    unlisted = bool(listed and not card)
    return ServedModel(name, known, own_dialect, context_length, version, tuning, unlisted, is_ollama)


async def _workers(connection: Connection, name: str) -> tuple[dict[str, Any], int]:
    """The workers' identity, which serve.sh stores in the router, and the number of workers."""
    workers = (await connection.ask_engine("workers")).get("workers", ())
    labels = (
        worker.get("metadata", {}).get(IDENTITY_LABEL) for worker in workers if worker["model_id"] == name
    )
    infos: list[dict[str, Any]] = [json.loads(label) for label in labels if label]
    for key in ("owned_by", *IDENTITY_KEYS):
        if key != "model_path" and len(values := {str(info[key]) for info in infos}) > 1:
            raise InputError(
                f"The workers behind {connection.endpoint} differ in {key} ({', '.join(sorted(values))}), "
                "so their replies would not be one model's. Start them all with the same settings."
            )
    return next(iter(infos), {}), len(workers) or 1


async def _list_models(connection: Connection, named: bool) -> dict[str, dict[str, Any]] | None:
    """None if the server has no list of models, or will not show it. A probe then tests the name."""
    endpoint = connection.endpoint
    try:
        # The raw response, since servers add fields of their own and not all keep to OpenAI's shape.
        response = await connection.sdk.call(lambda client: client.models.with_raw_response.list())
        status, content = response.status_code, response.content
    except StatusError as error:
        status, content = error.status, error.content
    # A key may allow completions and not listing, or this route may expect it in another header.
    if status in (403, 404, 405, 501) or (named and status in (400, 401)):
        return None
    if status == 429 or status >= 500:
        said = message_in(content, endpoint).rstrip(".")
        raise RunInterrupted(f"{endpoint} is not ready (HTTP {status}: {said}). Try again when it is.")
    if status != 200:
        raise refusal(endpoint, status, message_in(content, endpoint))
    try:
        answer = json.loads(content)
        # Some services leave out the object around the list.
        return {card["id"]: card for card in (answer if isinstance(answer, list) else answer["data"])}
    except (ValueError, LookupError, TypeError):
        if named:
            return None
        advice = url_advice(endpoint) or " Check that this is the URL of an OpenAI-compatible API."
        raise InputError(f"The answer of {endpoint}/models is not a list of models.{advice}") from None


def _find(
    endpoint: Endpoint, listed: dict[str, dict[str, Any]] | None, name: str | None
) -> tuple[str, dict[str, Any]]:
    if not listed:
        if name is None:
            raise InputError(f"{endpoint} lists no models, so give --model.{url_advice(endpoint)}")
        return name, {}
    if name is None and len(listed) == 1:
        return next(iter(listed.items()))
    for listed_name in (name, f"models/{name}", f"{name}:latest"):
        if name and listed_name in listed:
            return name, listed[listed_name]
    # A hosted API may serve more than it lists: Azure's deployments, OpenRouter's variants.
    if name and not any(card.get("owned_by") in BY_OWNER for card in listed.values()):
        return name, {}
    # SGLang and llama.cpp would answer to any name, with the model that they hold.
    names = ", ".join(sorted(listed)[:_NAMES_SHOWN]) + (", ..." if len(listed) > _NAMES_SHOWN else "")
    problem = f"does not hold {name}" if name else "holds several models, so give --model"
    raise InputError(f"{endpoint} {problem}. It lists: {names}")


class ModelChanged(RunInterrupted):
    pass


class IdentityCheck:
    """Repeats the handshake if the server may have restarted: after a new socket, or after an error."""

    def __init__(
        self, connection: Connection, model: ServedModel, handshake: Callable[[], Awaitable[ServedModel]]
    ) -> None:
        self.author: str | None = None
        """The model that the first reply named."""
        self.errors = 0
        self.outages = 0
        """The errors that were not rate limits."""
        self._connection = connection
        self._model = model
        self._handshake = handshake
        self._checked_restarts = 0
        self._lock = asyncio.Lock()

    async def accept(self, author: str | None) -> None:
        """Checks that a new reply comes from the same model. Raises ModelChanged if it does not."""
        self.author = self.author or author
        if author not in (None, self.author):
            raise ModelChanged(f"Replies now name the model {author} instead of {self.author}. {_ADVICE}.")
        # A hosted API's handshake tells no more than the name that we gave it.
        if (
            self._checked_restarts < (restarts := self._possible_restarts)
            and self._model.dialect.name != "openai"
        ):
            async with self._lock:
                if self._checked_restarts < restarts:
                    await self._check()

    async def holds(self) -> bool:
        try:
            await self._check()
        except (TransientError, ModelChanged):
            return False
        return True

    @property
    def _possible_restarts(self) -> int:
        return self._connection.sockets + self.errors

    async def _check(self) -> None:
        restarts = self._possible_restarts
        try:
            now, before = (await self._handshake()).identity, self._model.identity
        except SlotbenchError as error:
            raise TransientError(str(error)) from None
        if changed := sorted(key for key in {*now, *before} if now.get(key) != before.get(key)):
            changes = ", ".join(f"{key} is {now.get(key)} and was {before.get(key)}" for key in changed)
            raise ModelChanged(f"The server now holds another model ({changes}). {_ADVICE}.")
        self._checked_restarts = restarts
