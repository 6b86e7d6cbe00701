"""From a model's name to a server that answers."""

import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from . import sglang_env
from .address import api_url, free_port, is_healthy
from .checks import check
from .commands import local_command, sglang_command
from .errors import ServeError
from .process import Supervised, supervised
from .registry import RunningServer, source_of
from .settings import DEFAULTS, KEY_VARIABLE, ServerSettings
from .weights import weight_version

_POLL_SECONDS = 0.1
_USAGE_STATUS = 2


@contextmanager
def serve(
    model: str, settings: ServerSettings = DEFAULTS, *, api_key: str | None = None, log: Path | None = None
) -> Iterator[RunningServer]:
    """Serves a hub model or a folder until the block is left or this process dies, however it dies.

    The block is entered once the server answers. The engine's output is appended to `log`.
    """
    settings = replace(settings, port=free_port(settings.host, settings.port))
    server = describe(model, settings, api_key)
    with run_engine(model, settings, server.url, api_key=api_key, log=log):
        yield replace(server, ready=True)


def describe(model: str, settings: ServerSettings, api_key: str | None) -> RunningServer:
    assert settings.port
    try:
        source = source_of(model, settings.revision)
    except (OSError, ValueError) as error:
        raise ServeError(f"Cannot read the model in {model}: {error}") from None
    name = settings.flag("--served-model-name") or model
    return RunningServer(api_url(settings.host, settings.port), name, source, needs_key=bool(api_key))


@contextmanager
def run_engine(
    model: str,
    settings: ServerSettings,
    url: str,
    *,
    api_key: str | None,
    log: Path | None = None,
    echo: bool = False,
) -> Iterator[Supervised]:
    # Any other key could not go in a header, or would be logged escaped and so slip past redaction.
    if api_key and not re.fullmatch(r"""(?:(?!["'\\])[!-~])+""", api_key):
        raise ServeError("An API key is printable ASCII without spaces, quotes or backslashes.")
    variables = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
    if api_key:
        variables[KEY_VARIABLE] = api_key
    engine = check(model, settings)
    if engine == "sglang":
        sglang_env.set_up(settings)
        weights = weight_version(model, settings.revision)
        command = sglang_command(model, settings, keyed=bool(api_key), weights=weights)
        # SGLang compiles kernels with the ninja of its environment.
        programs = sglang_env.environment(settings) / "bin"
        variables["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
    else:
        command = local_command(model, settings)

    if echo:
        print(f"Starting {model} on the {engine} engine.", file=sys.stderr)
    with supervised(command, variables, key=api_key, log=log, echo=echo) as process:
        # No time limit: the engine may be downloading a hundred GB.
        while (status := process.wait(_POLL_SECONDS)) is None:
            if is_healthy(url):
                yield process
                return
        message = f"The {engine} engine {how_it_ended(status)} before {model} was ready."
        raise ServeError(
            message if echo else f"{message} Its last output:\n{process.tail()}",
            exit_code=2 if status == _USAGE_STATUS else 1,
        )


def how_it_ended(status: int | None) -> str:
    if status == 128 + signal.SIGKILL:
        return "was killed (perhaps for want of memory)"
    return f"exited with status {status}"
