"""The serve.sh command."""

import shlex
import signal
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import click

from .checks import choose_engine
from .engines import Launcher, local_command, sglang_command
from .launch import describe, run_server
from .registry import free_port, listed, publish, running_servers
from .replicas import replica_settings
from .settings import (
    DEFAULTS,
    KEY_VARIABLE,
    REQUESTS_PER_REPLICA,
    Engine,
    GrammarBackend,
    ServeError,
    ServerSettings,
)
from .sglang.model import ModelRequirements
from .sglang.router import router_command

_COUNT = click.IntRange(min=1)


@click.command("serve.sh", context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.argument("model")
@click.argument("flags", nargs=-1, metavar="[-- ENGINE FLAGS]")
@click.option(
    "--engine",
    type=click.Choice(get_args(Engine)),
    default=DEFAULTS.engine,
    help="auto chooses SGLang if there is an NVIDIA GPU, and the local engine otherwise.",
)
@click.option(
    "--host", default=DEFAULTS.host, help="The address to listen on. A non-loopback address needs an API key."
)
@click.option("--port", type=click.IntRange(0, 65535), default=30000, help="0 takes a free port.")
@click.option(
    "--api-key",
    envvar=KEY_VARIABLE,
    help=f"The key that requests must send. It is safer to set {KEY_VARIABLE}, which `ps` does not show.",
)
@click.option("--allow-open", is_flag=True, help="Allow a non-loopback --host without an API key.")
@click.option("--context-length", type=_COUNT, help="The maximum tokens in a prompt plus its reply.")
@click.option("--dtype", help="The model's numeric type, such as bfloat16, float32 or int8.")
@click.option("--revision", help="A branch, tag or commit of a hub model.")
@click.option("--tp-size", type=_COUNT, default=1, help="SGLang: split the model over this many GPUs.")
@click.option("--dp-size", type=_COUNT, default=1, help="SGLang: run this many copies of the model.")
@click.option("--replicas", type=_COUNT, help="Start this many engines behind sglang-router.")
@click.option("--join", metavar="URL", help="Add the engines to the router of another serve.sh --replicas.")
@click.option(
    "--grammar-backend",
    type=click.Choice(get_args(GrammarBackend)),
    help="Use only this backend. By default SGLang gives each grammar to xgrammar or llguidance, whichever "
    "is faster for it. The local engine has llguidance only.",
)
@click.option(
    "--sglang-env",
    metavar="FOLDER",
    help="A Python environment that has SGLang. Or set SLOTBENCH_SGLANG_ENV.",
)
@click.option("--dry-run", is_flag=True, help="Print the engine's command, without running it.")
def main(model: str, port: int, api_key: str | None, join: str | None, dry_run: bool, **options: Any) -> None:
    """Serve MODEL, a hub name or a folder, behind an OpenAI-compatible URL.

    Prints the URL once the server answers, and runs until it is stopped.
    """
    try:
        settings = ServerSettings(**options)
        settings.check_access(api_key)
        settings = replace(settings, port=port or free_port(settings.host, None))
        if dry_run:
            for command in _commands(model, settings, join, has_key=bool(api_key)):
                click.echo(shlex.join(command))
            return
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            if join:
                _work_until_stopped(model, settings, api_key, join)
            else:
                _serve_until_stopped(model, settings, api_key)
    except (ServeError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(error.exit_code if isinstance(error, ServeError) else 2) from None


def _commands(
    model: str, settings: ServerSettings, join: str | None, *, has_key: bool
) -> Iterator[list[str]]:
    engine = choose_engine(model, settings)
    engines: Iterable[tuple[ServerSettings, dict[str, str]]] = [(settings, {})]
    if settings.replicas or join:
        engines = replica_settings(engine, settings if join else replace(settings, host=DEFAULTS.host))
    if settings.replicas and not join:
        yield router_command(settings)
    needs = _needs_if_known(model, settings) if engine == "sglang" else None
    for own, variables in engines:
        command = sglang_command(model, own, needs, has_key=has_key) if needs else local_command(model, own)
        yield [*(f"{name}={value}" for name, value in variables.items()), *command]


def _needs_if_known(model: str, settings: ServerSettings) -> ModelRequirements:
    try:
        return ModelRequirements.read(model, settings.revision)
    except ServeError as error:
        click.echo(f"Warning: the flags that depend on the model are left out. {error}", err=True)
        return ModelRequirements({}, "")


def _work_until_stopped(model: str, settings: ServerSettings, api_key: str | None, join: str) -> None:
    with run_server(model, settings, Launcher(api_key, echo=True), join) as wait:
        click.echo(join)
        click.echo(f"Serving {model} through the router at {join}. Ctrl-C stops it.", err=True)
        raise ServeError(wait(), exit_code=1)


def _serve_until_stopped(model: str, settings: ServerSettings, api_key: str | None) -> None:
    server = describe(model, settings, api_key)
    # An engine binds its port only once it has loaded the model.
    for other in running_servers():
        if other.url == server.url:
            raise ServeError(f"Port {settings.port} is in use by serve.sh {other.model} (pid {other.pid}).")
    free_port(settings.host, settings.port)
    with listed(server), run_server(model, settings, Launcher(api_key, echo=True)) as wait:
        publish(replace(server, ready=True))
        click.echo(server.url)
        click.echo(f"Serving {server.model}. Ctrl-C stops it.", err=True)
        if (copies := settings.dp_size * (settings.replicas or 1)) > 1:
            advice = f"give the client --concurrency {copies * REQUESTS_PER_REPLICA}"
            click.echo(f"To keep its {copies} copies busy, {advice}.", err=True)
        raise ServeError(wait(), exit_code=1)
