"""Where a server listens, and whether it answers there."""

import errno
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from urllib.parse import urlsplit

from .errors import ServeError

# Each with the loopback address that reaches it.
WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}
# SGLang answers /health only after it has generated a token.
_HEALTH_TIMEOUT_SECONDS = 30


def free_port(host: str, port: int | None) -> int:
    """`port` if nothing listens on it, or any free port for None."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port or 0), family=family) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ServeError(f"Port {port} is in use. Stop what holds it, or choose another port.") from None
        raise ServeError(f"Cannot listen on {host}: {error.strerror}") from None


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
