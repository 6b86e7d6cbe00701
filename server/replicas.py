"""Several engines behind a router: one that is started here, or one on another machine."""

import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import psutil

from .engines import Launcher, describe_exit
from .gpus import find_gpus
from .process import Supervised
from .registry import WILDCARDS, api_url, free_port
from .settings import ServerSettings
from .sglang import router
from .sglang.router import Router

_POLL_SECONDS = 0.2


@contextmanager
def run_replicas(
    engine: str, model: str, settings: ServerSettings, launcher: Launcher, join: str | None
) -> Iterator[Callable[[], str]]:
    """Yields a function that waits until the router or every engine has stopped, and returns the reason."""
    assert settings.port
    with ExitStack() as stack:
        front, process = Router(join or api_url(settings.host, settings.port), launcher.api_key), None
        if not join:
            router.set_up()
            process = stack.enter_context(launcher.start(router.router_command(settings), {}))
            launcher.wait_until_ready(process, api_url(settings.host, settings.port), "router", model)
        front.check()
        # Only a router elsewhere needs to reach the engines over the network.
        host = settings.host if join else "127.0.0.1"
        started = {}
        for own, variables in replica_settings(engine, replace(settings, host=host)):
            started[own.port or 0] = stack.enter_context(launcher.start_engine(engine, model, own, variables))
        workers = {}
        for port, worker in started.items():
            launcher.wait_until_ready(worker, api_url(host, port), f"{engine} engine", model)
            advertised = api_url(socket.gethostname() if host in WILDCARDS else host, port)
            stack.callback(front.remove, advertised)
            front.add(api_url(host, port), advertised)
            workers[advertised] = worker
        yield lambda: _watch(front, process, workers)


def replica_settings(
    engine: str, settings: ServerSettings
) -> Iterator[tuple[ServerSettings, dict[str, str]]]:
    """Each replica's settings and variables: a port of its own, and its share of the GPUs or the cores."""
    count, each = settings.replicas or 1, settings.tp_size * settings.dp_size
    gpus = find_gpus()
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = listed.split(",") if listed else list(map(str, range(gpus.count if gpus else 0)))
    flags = settings.flags
    if engine == "local" and settings.flag("--threads") is None:
        flags += ("--threads", str(max(1, (psutil.cpu_count(logical=False) or 1) // count)))
    ports: set[int] = set()
    while len(ports) < count:
        ports.add(free_port(settings.host, None))
    for number, port in enumerate(sorted(ports)):
        share = ",".join(devices[number * each : (number + 1) * each])
        yield replace(settings, port=port, flags=flags), {"CUDA_VISIBLE_DEVICES": share} if share else {}


def _watch(front: Router, process: Supervised | None, workers: dict[str, Supervised]) -> str:
    # A router outlives the engines beside it, since others may have joined it.
    while workers or (process and front.has_workers()):
        time.sleep(_POLL_SECONDS)
        if process and (status := process.wait(0)) is not None:
            return f"The router {describe_exit(status)}."
        for url, worker in list(workers.items()):
            if (status := worker.wait(0)) is not None:
                front.remove(url)
                del workers[url]
                print(
                    f"The replica at {url} {describe_exit(status)}. This machine has {len(workers)} left.",
                    file=sys.stderr,
                )
    return "Every replica has ended."
