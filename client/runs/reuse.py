"""Deciding which stored model, if any, a server is, so that one model's replies never stand for another's.

A server that reports a version of its weights is known by its identity. Any other server is known by its
address too, and must pass spot checks: it is sent a few stored requests, and has to reply as it did before.
A server that matches no stored model begins a new one, with its own request keys and cells.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import orjson

from ..blocking import task_group
from ..digest import digest_bytes, short_id
from ..errors import RunInterrupted
from ..llm.backend import Backend
from ..llm.handshake import ModelChanged
from ..llm.messages import Reply, Request, TransientError
from ..llm.model import Endpoint
from ..progress import say
from .cells import ModelRecord
from .store import ReplyCache, SpotCheck, Store

CHECKS_KEPT = 32
CHECKS_SENT = 6
"""How many spot checks are sent first. The rest are sent only if one of these gets a different reply."""
# Greedy decoding on a busy GPU does not repeat exactly, so a few changed replies do not show another model.
_CHANGED_SHARE = 0.2
_MIN_REPEATED_SHARE = 0.25
_MODELS_TRIED = 4

Rebuild = Callable[[str], Awaitable[Sequence[SpotCheck]]]
"""Makes spot checks for a model id that an earlier format stored without any."""


class StoredModel:
    """A backend's model, as one database knows it."""

    def __init__(
        self, backend: Backend, cache: ReplyCache, id: str, checks: Sequence[SpotCheck], *, keeps_checks: bool
    ) -> None:
        self.id = id
        self._backend, self._cache = backend, cache
        self._checks = {each.body: each for each in checks}
        self._keeps_checks = keeps_checks
        self._sampled: set[bytes] = set()
        self._outages = backend.identity.outages
        self._confirming = asyncio.Lock()

    def keyed(self, request: Request) -> Request:
        """With the key under which this model's reply is stored."""
        if self.id == self._backend.builder.model.digest:
            return request
        return replace(request, key=digest_bytes(self.id.encode() + request.key))

    async def confirm(self) -> None:
        """Returns once a reply that has just arrived can be stored. An outage may have been a restart."""
        if self._outages == (outages := self._backend.identity.outages):
            return
        async with self._confirming:
            if self._outages < outages and self._checks and not self._backend.builder.model.is_versioned:
                outages = self._backend.identity.outages
                if not await _passes(self._backend, list(self._checks.values()), CHECKS_SENT):
                    raise ModelChanged(
                        "After an outage, the server gives other replies to the same prompts, so it may "
                        "hold another model. None of its replies was stored. Bring the first model back to "
                        "resume, or repeat the command to begin again with this one."
                    )
            self._outages = max(self._outages, outages)

    async def remember(self, request: Request, reply: Reply) -> None:
        """Keeps the model's first requests as its spot checks."""
        if not self._keeps_checks or len(self._checks) >= CHECKS_KEPT or reply.outcome == "rejected":
            return
        body, fields = request.body, orjson.loads(request.body)
        if fields.get("temperature"):
            # A sampled reply never repeats, so its prompt is sent once more, for a greedy reply.
            fields.pop("n", None)
            body = orjson.dumps(fields | {"temperature": 0.0}, option=orjson.OPT_SORT_KEYS)
            if body in self._sampled or max(len(self._checks), len(self._sampled)) >= CHECKS_SENT:
                return
            self._sampled.add(body)
            reply = await self._backend.probe(_request(body))
        if body not in self._checks and reply.outcome != "rejected":
            self._checks[body] = SpotCheck(body, answer_in(reply))
            self._cache.add_spot_check(self.id, self._checks[body])


async def identify(
    backend: Backend,
    cache: ReplyCache,
    *,
    access: Mapping[str, Any],
    regression_check: bool = False,
    rebuild: Rebuild | None = None,
    checks_sent: int = CHECKS_SENT,
) -> StoredModel:
    """Finds the stored model that the server still is, or else adds one. Stores its record.

    A regression check must ask the server, so it takes up only the model of a check that has not finished.
    """
    served, stored = backend.builder.model, cache.models()
    # A tag is the user's word that the model is the same wherever it is served.
    address = None if served.is_versioned or "tag" in served.identity else backend.address
    namesakes = {id: record for id, record in stored.items() if record.identity == served.identity}
    same_place = {id: record for id, record in namesakes.items() if address in (None, _address(record))}
    eligible = [
        id for id, record in same_place.items() if not regression_check or record.regression_check == "open"
    ]
    eligible.sort(key=lambda id: (stored[id].regression_check is not None, -stored[id].generation))
    record = ModelRecord(
        served.identity,
        served.context_length,
        served.engine_version,
        access,
        backend.identity.author,
        backend.address,
        generation=max((each.generation + 1 for each in namesakes.values()), default=0),
        regression_check="open" if regression_check else None,
    )
    for id in eligible[:_MODELS_TRIED]:
        known = stored[id]
        if (checks := await _passed_checks(backend, cache, id, known, rebuild, checks_sent)) is not None:
            record = replace(record, generation=known.generation, regression_check=known.regression_check)
            break
    else:
        ids = (short_id([served.digest, address, number]) for number in count(len(same_place)))
        is_first = served.is_versioned and not namesakes
        id, checks = served.digest if is_first else next(id for id in ids if id not in stored), []
        if namesakes and not regression_check:
            say(_why_not_reused(served.name, backend.address, moved=not same_place))
    if stored.get(id) != record:
        cache.add_model(id, record)
    cache.commit()
    return StoredModel(backend, cache, id, checks, keeps_checks=not served.is_versioned or regression_check)


def separate_different_models(stores: Sequence[Store]) -> None:
    """Gives separate ids to models that share an id across stores but replied differently."""
    for number, store in enumerate(stores):
        for id, record in store.models().items():
            proven = "weight_version" in record.identity and not record.regression_check
            if not proven and any(_disagree(earlier, store, id) for earlier in stores[:number]):
                store.rename_model(id, short_id([id, number]))


def answer_in(reply: Reply) -> str:
    """The reply without its reasoning, which varies more than the answer does."""
    return reply.text.rpartition("</think>")[2].strip()


async def _passed_checks(
    backend: Backend, cache: ReplyCache, id: str, known: ModelRecord, rebuild: Rebuild | None, sent: int
) -> Sequence[SpotCheck] | None:
    """The stored model's spot checks. None if the server is not that model, or there is no way to tell."""
    served, author = backend.builder.model, backend.identity.author
    if served.is_versioned and known.regression_check is None:
        return []
    if known.author and author not in (None, known.author):
        return None
    checks: Sequence[SpotCheck] = cache.spot_checks(id)
    if not checks and known.address:  # it has not replied yet
        return []
    checks = checks or (await rebuild(id) if rebuild else [])
    try:
        if not (checks and await _passes(backend, checks, sent)):
            return None
    except TransientError as error:
        raise RunInterrupted(f"The model does not answer: {error}") from None
    for each in checks if not known.address else ():
        cache.add_spot_check(id, each)
    return checks


async def _passes(backend: Backend, checks: Sequence[SpotCheck], sent: int) -> bool:
    """Whether the server replies as it did, allowing for as much variation as it shows between two tries."""
    # Many models agree on a short reply, such as "None".
    checks = sorted(checks, key=lambda each: -len(each.answer))
    answers = await _answers(backend, checks[:sent])
    if answers == [each.answer for each in checks[:sent]]:
        return True
    answers += await _answers(backend, checks[sent:])
    differing = {each: answer for each, answer in zip(checks, answers, strict=True) if answer != each.answer}
    second = dict(zip(differing, await _answers(backend, list(differing)), strict=True))
    # A server that only varies is as likely to return to the stored reply as to repeat its new one.
    changed = sum(second[each] == differing[each] for each in differing)
    returned = sum(second[each] == each.answer for each in differing)
    repeated, total = len(checks) - len(differing) + returned, len(checks)
    return changed - returned < _CHANGED_SHARE * total and repeated >= _MIN_REPEATED_SHARE * total


async def _answers(backend: Backend, checks: Sequence[SpotCheck]) -> list[str]:
    async with task_group() as group:
        tasks = [group.create_task(backend.probe(_request(each.body))) for each in checks]
    return [answer_in(task.result()) for task in tasks]


def _request(body: bytes) -> Request:
    return Request(digest_bytes(body), body, [], token_estimate=len(body) // 2)


def _address(record: ModelRecord) -> str | None:
    url = record.access.get("url")
    return record.address or (url and str(Endpoint.at(url, None, {})))


def _why_not_reused(name: str, address: str, *, moved: bool) -> str:
    if moved:
        return (
            f"The stored replies of {name} came from another address than {address}. The server reports no "
            "version of its weights, so it may hold another model, and the prompts are sent again. To "
            "reuse replies at a new address, give --tag from the first run on."
        )
    return (
        f"{address} did not repeat the stored replies of {name}, so it may hold another model. The prompts "
        "are sent again, and the two sets of replies are kept apart."
    )


def _disagree(one: Store, other: Store, model: str) -> bool:
    shared = differing = 0
    for cell in one.cells().keys() & other.cells().keys():
        if cell.model == model and not cell.recipe.temperature:
            ours, theirs = (
                {
                    (row, exchange.key): answer_in(exchange.replies[0])
                    for row, answers in store.answers(cell)
                    for answer in answers
                    for exchange in answer.exchanges
                }
                for store in (one, other)
            )
            shared += len(both := ours.keys() & theirs.keys())
            differing += sum(ours[key] != theirs[key] for key in both)
    return shared > 0 and differing >= _CHANGED_SHARE * shared
