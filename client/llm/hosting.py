"""Where a model is: at a URL, on the server that serve.sh has running, or on one that we start."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path

from ...server import RunningServer, ServeError, ServerSettings, preflight, running_servers, serve
from ...server.settings import KEY_VARIABLE
from ..blocking import in_background
from ..errors import InputError, RunInterrupted
from ..progress import say
from .model import Endpoint, Model


def check_access(models: Sequence[Model]) -> None:
    """Finds gated models and a missing GPU driver now, not hours into a study."""
    causes = []
    for model in models:
        try:
            if not model.url and not find_running_server(model) and model.name:
                preflight(model.name, model.server)
        except ServeError as error:
            causes.append(str(error))
    if causes:
        raise InputError("\n".join(dict.fromkeys(causes)))


@asynccontextmanager
async def hosted(model: Model, log: Path | None) -> AsyncIterator[tuple[Endpoint, str | None]]:
    """The model's endpoint, and the name to ask for there."""
    if model.url:
        key = os.environ.get(model.key_variable)
        yield Endpoint.at(model.url, key, model.headers, model.key_variable), model.name
        return
    with ExitStack() as stack:
        key = None
        with as_our_errors():
            if server := find_running_server(model):
                say(f"{'Using' if server.ready else 'Waiting for'} {server.model} at {server.url}")
                await in_background(server.wait)
                if server.needs_key:
                    key = os.environ.get(KEY_VARIABLE) or os.environ.get(model.key_variable)
            else:
                assert model.name
                download = "" if Path(model.name).is_dir() else " It is downloaded on first use."
                say(f"Starting {model.name}.{download}" + (f" Log: {log}" if log else ""))
                starting = serve(model.name, model.server, log=log)
                server = await in_background(starting.__enter__)
                stack.push(starting)
        yield Endpoint.at(server.url, key, model.headers, KEY_VARIABLE), server.model
        await asyncio.to_thread(stack.close)


def find_running_server(model: Model) -> RunningServer | None:
    """The server that serve.sh is running for this model. Without a name, the only one."""
    servers = running_servers()
    if model.name:
        # A model with custom server settings needs its own server.
        usable = servers if model.server == ServerSettings() else []
        return next((server for server in usable if server.holds(model.name)), None)
    if not servers:
        raise InputError("No model to ask. Give --model or --url, or first start one with `serve.sh MODEL`.")
    if len({server.model for server in servers}) > 1:
        names = ", ".join(server.model for server in servers)
        raise InputError(f"serve.sh is running several models, so give --model: {names}")
    return servers[0]


@contextmanager
def as_our_errors() -> Iterator[None]:
    """Turns the server package's errors into the client's."""
    try:
        yield
    except ServeError as error:
        raise (InputError if error.exit_code == 2 else RunInterrupted)(str(error)) from None
