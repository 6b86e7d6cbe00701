"""How a model is to be served, as a study's file or serve.sh's options give it."""

import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, get_args

import platformdirs

Engine = Literal["auto", "sglang", "local"]
GrammarBackend = Literal["xgrammar", "outlines", "llguidance"]
KEY_VARIABLE = "SLOTBENCH_API_KEY"
REQUESTS_PER_REPLICA = 256
"""How many requests in flight keep one copy of a model busy."""
TEMPLATE_DATE = datetime(2024, 7, 26)
"""The date for chat templates, fixed so that runs are reproducible. It is Llama 3.1's default."""


class ServeError(Exception):
    """A model cannot be served. `exit_code` is 2 for bad usage or input, and 1 for an engine that failed."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code


@dataclass(frozen=True)
class ServerSettings:
    """A field left at None is the engine's choice; a port left at None is a free one."""

    engine: Engine = "auto"
    host: str = "127.0.0.1"
    port: int | None = None
    tp_size: int = 1
    dp_size: int = 1
    replicas: int | None = None
    """How many engines to run behind sglang-router, which routes prompts by their prefix."""
    grammar_backend: GrammarBackend | None = None
    context_length: int | None = None
    dtype: str | None = None
    revision: str | None = None
    sglang_env: str | Path | None = None
    flags: tuple[str, ...] = ()
    """Further flags for the engine. They override slotbench's defaults."""
    allow_open: bool = False
    """Whether the server may listen on a non-loopback address without an API key."""

    def __post_init__(self) -> None:
        self._check_values()
        # TOML gives a list, perhaps with numbers in it.
        object.__setattr__(self, "flags", tuple(str(flag) for flag in self.flags))
        for name in ("host", "port", "revision"):
            if self.flag(f"--{name}") is not None:
                raise ServeError(f"Give --{name} as a setting of its own, not among the engine's flags.")
        if self.flag("--api-key") is not None or self.flag("--admin-api-key") is not None:
            raise ServeError(f"A key among the engine's flags is visible to every user. Set {KEY_VARIABLE}.")

    def flag(self, name: str) -> str | None:
        """The value that `flags` gives an option of the engine."""
        found = None
        for word, following in zip(self.flags, (*self.flags[1:], ""), strict=False):
            option, equals, value = word.partition("=")
            if option == name:
                found = value if equals else following
        return found

    def check_access(self, api_key: str | None) -> None:
        if not (api_key or self.allow_open or is_loopback(self.host)):
            raise ServeError(
                f"Anyone who can reach {self.host} could use the model. Set {KEY_VARIABLE}, or ask for an "
                "open server with --allow-open (in a study or in Python, `allow_open`)."
            )

    def _check_values(self) -> None:
        backends = get_args(GrammarBackend)
        rules = {
            "engine": (self.engine in get_args(Engine), f"one of {', '.join(get_args(Engine))}"),
            "host": (_is_text(self.host), "a host name or an address"),
            "port": (self.port is None or (_is_count(self.port) and self.port < 2**16), "from 1 to 65535"),
            "tp_size": (_is_count(self.tp_size), "1 or more"),
            "dp_size": (_is_count(self.dp_size), "1 or more"),
            "replicas": (self.replicas is None or _is_count(self.replicas), "1 or more"),
            "grammar_backend": (self.grammar_backend in (None, *backends), f"one of {', '.join(backends)}"),
            "context_length": (self.context_length is None or _is_count(self.context_length), "1 or more"),
            "dtype": (self.dtype is None or _is_text(self.dtype), "a name such as bfloat16"),
            "revision": (
                self.revision is None or _is_text(self.revision),
                "a branch, tag or commit, as text",
            ),
            "sglang_env": (isinstance(self.sglang_env, str | Path | None), "a folder"),
            "allow_open": (isinstance(self.allow_open, bool), "true or false"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                raise ServeError(f"{name} must be {expected}, not {getattr(self, name)!r}.")
        if not isinstance(self.flags, list | tuple):
            raise ServeError('flags must be a list of words, such as ["--threads", "4"].')


def home() -> Path:
    """Holds SGLang's environment and the list of running servers."""
    return Path(os.environ.get("SLOTBENCH_HOME") or platformdirs.user_data_dir("slotbench")).absolute()


def private_folder(name: str) -> Path:
    """A folder in `home` that only its owner can read, for files that are derived from users' text."""
    folder = home() / name
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(OSError):  # another user's folder, or a file system without modes
        folder.chmod(0o700)
    return folder


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""


DEFAULTS = ServerSettings()
