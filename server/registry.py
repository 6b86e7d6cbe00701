"""Ports and URLs of servers, and the files in which serve.sh lists its servers for clients to find."""

import errno
import json
import os
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from random import SystemRandom
from urllib.parse import urlsplit

import psutil

from .models import weight_version
from .settings import ServeError, home

# Each with the loopback address that reaches it.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# Below the range that the system hands out. SGLang's own workers could take one of those while it starts.
_SPARE_PORTS = range(15_000, 20_000)
_PORTS_TRIED = 50
# SGLang answers /health only after it has generated a token.
_HEALTH_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RunningServer:
    url: str
    """Ends in /v1."""
    model: str
    """The name that requests give."""
    source: str = field(repr=False)
    needs_key: bool = False
    ready: bool = False
    pid: int = field(default_factory=os.getpid)
    """The process that owns the server. The server stops when this process ends."""

    def holds(self, model: str, revision: str | None = None) -> bool:
        """Whether it serves this model. A model folder is identified by its content, not by its path."""
        if model == self.model and revision is None and not Path(model).is_dir():
            return True
        return self.source == source_of(model, revision)

    def wait(self) -> "RunningServer":
        """Returns once the server answers. Raises ServeError if it ends first."""
        server: RunningServer | None = self
        while server and not server.ready:
            time.sleep(0.1)
            server = _read(_entry(self.pid))
        if server is None:
            raise ServeError(
                f"serve.sh ended before {self.model} was ready. Its output says why.", exit_code=1
            )
        return server


def source_of(model: str, revision: str | None) -> str:
    return weight_version(model) if Path(model).is_dir() else f"{model}@{revision or 'main'}"


def running_servers() -> list[RunningServer]:
    """This user's servers on this machine, including any that are starting: see `RunningServer.wait`."""
    return sorted(filter(None, map(_read, _folder().glob("*.json"))), key=lambda server: server.url)


@contextmanager
def listed(server: RunningServer) -> Iterator[None]:
    publish(server)
    try:
        yield
    finally:
        _entry(server.pid).unlink(missing_ok=True)


def publish(server: RunningServer) -> None:
    entry = _entry(server.pid)
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = entry.with_suffix(".draft")
    draft.write_text(json.dumps({"started": _start_time(server.pid), "server": asdict(server)}))
    draft.replace(entry)


def _read(entry: Path) -> RunningServer | None:
    with suppress(OSError, ValueError, KeyError, TypeError, psutil.Error):
        record = json.loads(entry.read_bytes())
        server = RunningServer(**record["server"])
        # A killed serve.sh leaves its entry, and its pid may since have gone to another process.
        same_process = abs(record["started"] - _start_time(server.pid)) < 2
        if same_process and psutil.Process(server.pid).status() != psutil.STATUS_ZOMBIE:
            return server
    return None


def _start_time(pid: int) -> float:
    """Counted from boot, so that setting the clock does not move it."""
    return psutil.Process(pid).create_time() - psutil.boot_time()


def _entry(pid: int) -> Path:
    return _folder() / f"{pid}.json"


def _folder() -> Path:
    # The machines of a cluster share their home folders.
    return home() / "servers" / socket.gethostname()


def free_port(host: str, port: int | None) -> int:
    """`port` if nothing listens on it, or any free port for None."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in [port] if port else SystemRandom().sample(_SPARE_PORTS, _PORTS_TRIED):
        try:
            with socket.create_server((host, candidate), family=family):
                return candidate
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise ServeError(f"Cannot listen on {host}: {error.strerror}") from None
    raise ServeError(f"Port {candidate} is in use. Stop the program that uses it, or choose another port.")


def api_url(host: str, port: int) -> str:
    host = WILDCARDS.get(host, host)
    return f"http://[{host}]:{port}/v1" if ":" in host else f"http://{host}:{port}/v1"


def is_healthy(url: str) -> bool:
    # Unlike urllib, HTTPConnection never sends a loopback request to the user's proxy.
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=_HEALTH_TIMEOUT_SECONDS)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except (OSError, HTTPException):
            return False
