"""From a model's name to a server that answers."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from .checks import check
from .engines import Launcher, describe_exit
from .models import adapter_base
from .registry import RunningServer, api_url, free_port, source_of
from .replicas import run_replicas
from .settings import DEFAULTS, ServeError, ServerSettings
from .sglang.merge import merged_folder
from .sglang.model import ModelRequirements


@contextmanager
def serve(
    model: str, settings: ServerSettings = DEFAULTS, *, api_key: str | None = None, log: Path | None = None
) -> Iterator[RunningServer]:
    """Serves a hub model or a folder until the block is left or this process dies, however it dies.

    The block is entered once the server answers. The engine's output is appended to `log`.
    """
    settings.check_access(api_key)
    settings = replace(settings, port=free_port(settings.host, settings.port))
    server = describe(model, settings, api_key)
    with run_server(model, settings, Launcher(api_key, log)):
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
def run_server(
    model: str, settings: ServerSettings, launcher: Launcher, join: str | None = None
) -> Iterator[Callable[[], str]]:
    """Once the server answers, yields a function that waits for it to stop and returns the reason."""
    assert settings.port
    engine = check(model, settings)
    if launcher.echo:
        print(f"Starting {model} on the {engine} engine.", file=sys.stderr)
    if engine == "sglang":
        for warning in ModelRequirements.read(model, settings.revision).warnings(settings):
            print(f"Warning: {warning}", file=sys.stderr)
    with ExitStack() as stack:
        if engine == "sglang" and adapter_base(model):
            launcher = replace(launcher, merged=stack.enter_context(merged_folder(model, launcher.log)))
        if settings.replicas or join:
            yield stack.enter_context(run_replicas(engine, model, settings, launcher, join))
            return
        process = stack.enter_context(launcher.start_engine(engine, model, settings, {}))
        launcher.wait_until_ready(process, api_url(settings.host, settings.port), f"{engine} engine", model)
        yield lambda: f"The engine {describe_exit(process.wait())}."
