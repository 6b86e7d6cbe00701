"""An extractor's connection to its model. It is made again when the server restarts or moves."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..blocking import in_background
from ..config.recipe import Recipe
from ..errors import RunInterrupted, SlotbenchError
from ..llm.backend import Backend
from ..llm.hosting import find_running_server
from ..llm.limits import Budget, BudgetSpent
from ..llm.model import ClientLimits, Model
from ..progress import say
from ..systems import guide_of, make_system
from ..systems.connect import connect
from ..systems.system import System, SystemSpec

_SECONDS_BETWEEN_CHECKS = 0.25


@dataclass(eq=False)
class ReadySystem:
    """A system that is trained or loaded, with its backend if it asks a model."""

    system: System
    backend: Backend | None
    resources: AsyncExitStack
    calls: set[asyncio.Task[bool]] = field(default_factory=set)
    checked_caches: set[Path] = field(default_factory=set)
    broken: bool = False
    errors_at_last_check: int = 0

    async def aclose(self) -> None:
        for call in self.calls:
            call.cancel()
        await asyncio.gather(*self.calls, return_exceptions=True)
        await self.resources.aclose()


Work = Callable[[ReadySystem], Coroutine[Any, Any, bool]]
"""Labels some texts, and returns whether all of them were answered."""


class ModelConnection:
    """Connects at the first call. For a tagger, that only trains or loads it."""

    def __init__(self, spec: SystemSpec, model: Model, limits: ClientLimits) -> None:
        self.budget = Budget(limits.token_budget or float("inf"))
        self.server_log: Path | None = None
        self._spec, self._model, self._limits = spec, model, limits
        self._ready: ReadySystem | None = None
        self._has_connected = False
        self._uses_serve_sh = False
        self._refresh: asyncio.Task[ReadySystem] | None = None
        self._refreshed_at = 0.0
        self._waiting = 0

    @property
    def has_ready_tagger(self) -> bool:
        """Any thread may ask. A tagger has no server that could fail."""
        return bool((ready := self._ready) and not ready.backend)

    async def ready(self, *, check: bool = False) -> ReadySystem:
        """Connects if need be. With `check`, first makes sure that the same model still answers."""
        ready = self._ready
        if ready and not (ready.backend and (check or ready.broken)):
            return ready
        refresh = self._start_refresh()
        self._waiting += 1
        try:
            return await asyncio.shield(refresh)
        finally:
            self._waiting -= 1
            # Ctrl-C stops a first download or training. A reconnection continues, for the next caller.
            if not self._waiting and not self._has_connected and refresh.cancel():
                self._refresh = None

    async def run(self, work: Work, *, retry: bool) -> None:
        """With `retry`, work that failed runs once more if the server has come back."""
        ready = await self.ready(check=not retry)
        call = await self._attempt(work, ready, watch_server=retry)
        if retry and (call.cancelled() or call.exception() or not call.result()):
            reconnected = ready
            with suppress(SlotbenchError):
                reconnected = await self.ready(check=self._may_have_moved(ready))
            if reconnected is not ready:
                call = await self._attempt(work, reconnected, watch_server=False)
        if call.cancelled():
            raise RunInterrupted("The model's server stopped during the call.")
        call.result()

    async def aclose(self) -> None:
        ready, self._ready = self._ready, None
        if ready:
            await ready.aclose()

    async def _attempt(self, work: Work, ready: ReadySystem, *, watch_server: bool) -> asyncio.Task[bool]:
        """The work's finished task. It is cancelled if the connection is replaced meanwhile."""
        call = asyncio.create_task(work(ready))
        ready.calls.add(call)
        call.add_done_callback(ready.calls.discard)
        try:
            while not (await asyncio.wait([call], timeout=_SECONDS_BETWEEN_CHECKS))[0]:
                due = time.monotonic() - self._refreshed_at > _SECONDS_BETWEEN_CHECKS
                if watch_server and due and self._may_have_moved(ready):
                    self._start_refresh()
        except asyncio.CancelledError:
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)
            raise
        error = None if call.cancelled() else call.exception()
        # At a URL, an InputError may be about a key that has since been replaced.
        if isinstance(error, SlotbenchError if self._model.url else RunInterrupted):
            ready.broken |= not isinstance(error, BudgetSpent)
        return call

    def _may_have_moved(self, ready: ReadySystem) -> bool:
        """Retries find a server at a URL again, but a local one may come back on another port."""
        errors = ready.backend.identity.errors if ready.backend else 0
        return errors > ready.errors_at_last_check and not self._model.url

    def _start_refresh(self) -> asyncio.Task[ReadySystem]:
        """All callers share one task."""
        if self._refresh is None or self._refresh.done():
            self._refreshed_at = time.monotonic()
            self._refresh = asyncio.create_task(self._check_or_reconnect())
            # Reading the error keeps asyncio from logging it when no caller is waiting.
            self._refresh.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._refresh

    async def _check_or_reconnect(self) -> ReadySystem:
        """Calls keep retrying on the old connection until there is a new one."""
        if (old := self._ready) and old.backend:
            errors = old.backend.identity.errors
            if not old.broken and await old.backend.is_healthy():
                old.errors_at_last_check = errors
                return old
            if not (self._model.url or self._uses_serve_sh):
                await self.aclose()  # we started this server, and the next one needs its memory
        new = await self._connect()
        old, self._ready = self._ready, new
        if old:
            assert new.backend
            say(f"Connected again, to {new.backend.builder.model.name}.")
            await old.aclose()
        return new

    async def _connect(self) -> ReadySystem:
        recipe, model = self._spec.recipe, self._model
        uses_serve_sh = recipe.asks_a_model and not model.url and find_running_server(model) is not None
        if self._uses_serve_sh and not uses_serve_sh:
            raise RunInterrupted(f"serve.sh is no longer running {model.name}.")
        async with AsyncExitStack() as resources:
            connecting = connect(
                model,
                [recipe],
                may_fall_back=[recipe],
                limits=self._limits,
                budget=self.budget,
                server_log=self.server_log,
            )
            connected = await resources.enter_async_context(connecting)
            system = self._make_system(connected.recipes[0], connected.backend)
            await in_background(system.prepare)
            self._has_connected, self._uses_serve_sh = True, uses_serve_sh
            return ReadySystem(system, connected.backend, resources.pop_all())

    def _make_system(self, recipe: Recipe, backend: Backend | None) -> System:
        spec = replace(self._spec, recipe=recipe, builder=backend.builder if backend else None)
        system = make_system(spec if guide_of(recipe) else replace(spec, guide=None))
        # A guide is trained once, however often the server restarts.
        self._spec = replace(self._spec, guide=system.spec.guide)
        return system
