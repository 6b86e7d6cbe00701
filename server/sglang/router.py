"""sglang-router: its command line, and adding and removing its workers."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from ..process import install_once
from ..registry import free_port
from ..settings import KEY_VARIABLE, ServeError, ServerSettings, home

VERSION = "0.3.2"
IDENTITY_LABEL = "slotbench"
"""The router has no /server_info, so each worker's is stored under this label, where clients read it."""
# SGLang's /server_info also holds its API key, so only these are passed on.
IDENTITY_KEYS = ("model_path", "revision", "weight_version", "dtype", "quantization", "grammar_backend")
_OTHER_FACTS = ("version", "tuning", "evicts_grammars", "sampling_defaults", "dp_size")
_ENVIRONMENT_VARIABLE = "SLOTBENCH_ROUTER_ENV"
_JOINING_SECONDS = 60
# The router takes a key only as an argument. Added inside the process, it stays out of `ps`.
_PROGRAM = (
    f'import os, sys; sys.argv += ["--api-key=" + key] if (key := os.environ.get("{KEY_VARIABLE}")) else []; '
    "from sglang_router.launch_router import main; main()"
)


def engine_facts(server_info: dict[str, Any]) -> dict[str, Any]:
    """What a client needs of an engine's /server_info, with what serve.sh's plugin adds to SGLang's."""
    [state, *_] = server_info.get("internal_states") or [{}]
    facts = server_info | state.get("slotbench", {})
    return {key: facts.get(key) for key in (*IDENTITY_KEYS, *_OTHER_FACTS)}


def set_up() -> None:
    if not os.environ.get(_ENVIRONMENT_VARIABLE):
        install_once(_environment(), f"sglang-router=={VERSION}", "sglang-router", "150 MB")
    elif not (_environment() / "bin/python").exists():
        raise ServeError(f"{_environment()} is not a Python environment with sglang-router in it.")


def router_command(settings: ServerSettings) -> list[str]:
    options = {
        "--host": f"[{settings.host}]" if ":" in settings.host else settings.host,
        "--port": settings.port,
        "--policy": "cache_aware",
        # The share of a prompt that must match. The system turn alone can exceed the default, 0.3, and then
        # every group of prompts would go to one replica.
        "--cache-threshold": 0.6,
        # Its metrics would otherwise be open to the network, on a port that two routers cannot share.
        "--prometheus-host": "127.0.0.1",
        "--prometheus-port": free_port("127.0.0.1", None),
        "--health-check-interval-secs": 3,
        # SGLang answers /health only after it has generated a token.
        "--health-check-timeout-secs": 30,
        # The client has its own timeout, which tells a long queue from a stall.
        "--request-timeout-secs": 86400,
        "--shutdown-grace-period-secs": 1,
        "--log-level": "warn",
    }
    words = [str(word) for option in options.items() for word in option]
    # The breaker counts a 400 as a failure, so a few over-long prompts would shut a sound worker out.
    return [str(_environment() / "bin/python"), "-P", "-c", _PROGRAM, *words, "--disable-circuit-breaker"]


class Router:
    """A running router. URLs may end in /v1."""

    def __init__(self, url: str, key: str | None) -> None:
        self._root = _root(url)
        self._key = key

    def check(self) -> None:
        self._workers()

    def has_workers(self) -> bool:
        return any(worker["is_healthy"] for worker in self._workers().values())

    def add(self, worker: str, advertised: str) -> None:
        """Returns once the router sends requests to the worker, which it reaches at `advertised`."""
        [card, *_] = self._call(_root(worker), "/v1/models")["data"]
        told = engine_facts(self._call(_root(worker), "/server_info"))
        told |= {key: card.get(key) for key in ("owned_by", "max_model_len")}
        entry = {"url": _root(advertised), "model_id": card["id"], "api_key": self._key}
        self._call(self._root, "/workers", entry | {"labels": {IDENTITY_LABEL: json.dumps(told)}})
        deadline = time.monotonic() + _JOINING_SECONDS
        while not self._workers().get(_root(advertised), {}).get("is_healthy"):
            if time.monotonic() > deadline:
                raise ServeError(f"The router cannot reach this machine at {advertised}. Check --host.", 1)
            time.sleep(0.1)

    def remove(self, advertised: str) -> None:
        # A router that is gone has nothing to forget.
        with suppress(ServeError, KeyError):
            self._call(self._root, f"/workers/{self._workers()[_root(advertised)]['id']}", method="DELETE")

    def _workers(self) -> dict[str, Any]:
        return {worker["url"]: worker for worker in self._call(self._root, "/workers").get("workers", ())}

    def _call(self, root: str, route: str, body: object = None, method: str | None = None) -> Any:
        headers = {"Content-Type": "application/json"}
        try:
            request = Request(
                root + route, json.dumps(body).encode() if body else None, headers, method=method
            )
            if self._key:
                request.add_unredirected_header("Authorization", f"Bearer {self._key}")
            with build_opener(ProxyHandler({})).open(request, timeout=30) as answer:
                return json.load(answer)
        except (OSError, ValueError) as error:
            hint = f" Set {KEY_VARIABLE} to its key." if getattr(error, "code", None) == 401 else ""
            raise ServeError(f"Cannot use {root}{route}: {error}.{hint}") from None


def _environment() -> Path:
    return Path(os.environ.get(_ENVIRONMENT_VARIABLE) or home() / f"sglang-router-{VERSION}").absolute()


def _root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")
