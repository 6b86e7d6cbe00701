"""Where the service listens, and how much it takes."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass, field

from ...server.settings import KEY_VARIABLE
from ..errors import InputError


@dataclass(frozen=True)
class ServiceSettings:
    host: str
    port: int
    key: str | None = field(repr=False)
    max_body: int
    max_queue: int

    def __post_init__(self) -> None:
        if not (self.key or _is_loopback(self.host)):
            raise InputError(f"Anyone who can reach {self.host!r} could use the service. Set {KEY_VARIABLE}.")
        if self.key and not re.fullmatch("[!-~]+", self.key):
            raise InputError("An API key is printable ASCII without spaces.")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
