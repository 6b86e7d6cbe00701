"""Where the service listens, and how much it takes."""

import re
from dataclasses import dataclass, field

from ...server.settings import KEY_VARIABLE, is_loopback
from ..errors import InputError
from ..settings import SERVICE, Settings, setting


@dataclass(frozen=True)
class ServiceSettings(Settings):
    host: str = setting(
        "127.0.0.1",
        "The address to listen on. An address other than loopback needs an API key.",
        SERVICE,
        metavar="HOST",
    )
    port: int = setting(8400, "The port to listen on. 0 takes a free one.", SERVICE, minimum=0, maximum=65535)
    key: str | None = field(default=None, repr=False)
    max_body: int = setting(
        1_000_000,
        "The largest request body. A larger one gets status 413.",
        SERVICE,
        minimum=1,
        metavar="BYTES",
    )
    max_queue: int = setting(
        10_000, "The most texts that may be pending. Further requests get status 503.", SERVICE, minimum=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.key or is_loopback(self.host)):
            raise InputError(f"Anyone who can reach {self.host!r} could use the service. Set {KEY_VARIABLE}.")
        if self.key and not re.fullmatch("[!-~]+", self.key):
            raise InputError("The API key must be printable ASCII without spaces.")
