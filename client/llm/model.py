"""A model, the address and secrets that reach it, and how hard to drive its server."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.request import getproxies, proxy_bypass

from yarl import URL

from ...server import ServerSettings
from ...server.settings import REQUESTS_PER_REPLICA
from ..errors import InputError
from ..settings import MODELS, Settings, not_given, same_as, setting, settings_of
from .dialects import DIALECTS
from .usage import Prices

_KEY_VARIABLE = "OPENAI_API_KEY"
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SHORTEST_SECRET = 6  # hiding a shorter value would garble messages
_HARMLESS_QUERY = ("api-version",)
_COUNT_OF_GPUS: dict[str, Any] = {"applies_to": "prompt", "minimum": 1}


@dataclass(frozen=True, repr=False)
class Endpoint:
    base: URL
    key: str | None = None
    extra_headers: Mapping[str, str] = field(default_factory=dict)
    key_variable: str = _KEY_VARIABLE
    """The environment variable that `key` comes from, for messages."""

    @classmethod
    def at(
        cls, url: str, key: str | None, headers: Mapping[str, str], key_variable: str = _KEY_VARIABLE
    ) -> "Endpoint":
        base = _parsed(url)
        if base.user or base.password:
            raise InputError(f"The URL holds a password. Remove it, and set {key_variable} or give --header.")
        key = (key or "").strip() or None
        if not all(re.fullmatch(r"[ -~]*", part) for part in (key or "", *headers, *headers.values())):
            raise InputError("The API key and the headers must be printable ASCII, on one line each.")
        return cls(base.with_path(base.path.rstrip("/"), keep_query=True), key, headers, key_variable)

    def __str__(self) -> str:
        """Safe to store and to print: some services take their key in the query."""
        return str(self.base.with_query(None))

    @property
    def headers(self) -> dict[str, str]:
        own = any(name.lower() == "authorization" for name in self.extra_headers)
        return ({"Authorization": f"Bearer {self.key}"} if self.key and not own else {}) | {
            **self.extra_headers
        }

    @property
    def proxy(self) -> str | None:
        host = self.base.host or ""
        proxies = {} if host in _LOOPBACK or proxy_bypass(host) else getproxies()
        proxy = proxies.get(self.base.scheme) or proxies.get("all")
        if proxy and proxy.startswith("socks"):
            raise InputError(
                "A SOCKS proxy cannot be used. Set HTTPS_PROXY to an HTTP one, or add the host to NO_PROXY."
            )
        return proxy and (proxy if "://" in proxy else f"http://{proxy}")

    def api(self, route: str) -> URL:
        return (self.base / route).with_query(self.base.query)

    def beside_api(self, route: str) -> URL:
        """The URL of one of an engine's own routes, which are outside /v1."""
        return self.base.with_path(
            f"{self.base.path.removesuffix('/v1').rstrip('/')}/{route}", keep_query=True
        )

    def redact(self, text: str) -> str:
        """Servers quote the key in their errors, whole or partly starred out."""
        as_sent = (pair.partition("=")[2] for pair in self.base.raw_query_string.split("&"))
        values = (*self.headers.values(), *self.base.query.values(), *as_sent)
        for secret in {word for value in values for word in value.split()} - {"Bearer"}:
            if len(secret) >= _SHORTEST_SECRET:
                text = text.replace(secret, "[hidden]")
        text = re.sub(r"://[^/@\s]+@", "://[hidden]@", text)  # a proxy's password
        return re.sub(r"[\w-]+\*{4,}[\w-]*", "[hidden]", text)


def without_secrets(url: str) -> str:
    base = _parsed(url).with_user(None).with_fragment(None)
    return str(base.with_query({name: base.query[name] for name in _HARMLESS_QUERY if name in base.query}))


def _parsed(url: str) -> URL:
    try:
        base = URL(url)
    except ValueError:
        base = URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise InputError(
            "The URL must look like http://127.0.0.1:30000/v1, with http:// or https:// in front."
        )
    return base


@dataclass(frozen=True)
class Model(Settings):
    """A model, and how to reach it. Without `url`, it is served on this machine with `server`."""

    name: str | None = None
    url: str | None = setting(
        None,
        "The address of an OpenAI-compatible server, ending in /v1. Its key is read from OPENAI_API_KEY.",
        MODELS,
        applies_to="prompt",
        secret=True,
        metavar="URL",
    )
    dialect: str = setting(
        "auto",
        "The kind of server, which decides how grammars are sent.",
        MODELS,
        applies_to="prompt",
        choices=("auto", *DIALECTS),
    )
    tag: str | None = setting(
        None,
        "Your name for these weights. Stored replies are reused only under the same tag, at any URL.",
        MODELS,
        applies_to="prompt",
    )
    headers: Mapping[str, str] = setting(
        {},
        "HTTP headers to send with each request. They are never stored.",
        MODELS,
        applies_to="prompt",
        secret=True,
        flag="--header",
        metavar="'NAME: VALUE'",
        several="repeated",
    )
    key_variable: str = "OPENAI_API_KEY"
    """The environment variable that holds the API key for `url`."""
    server: ServerSettings = field(default_factory=ServerSettings)
    prices: Prices | None = setting(
        None,
        "The prices of a million tokens, to report costs.",
        MODELS,
        applies_to="prompt",
        metavar="IN,OUT[,CACHED]",
    )

    @property
    def can_be_started(self) -> bool:
        return bool(self.name) and not self.url

    def named(self, name: str | None) -> "Model":
        """The model for `--model NAME`. A different model keeps this URL, but not these server settings."""
        if not name or self.name in (name, str(Path(name).resolve())):
            return self
        return replace(self, name=name) if self.url else Model(name)

    def to_dict(self) -> dict[str, Any]:
        """What is needed to find the model again. It has no header, and no key or password in the URL."""
        stored: dict[str, Any] = asdict(self) | {"url": self.url and without_secrets(self.url)}
        del stored["headers"]
        return stored


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Settings):
    """Settings for every model of a command. Those that are given override the model's own."""

    url: str | None = same_as(Model, "url")
    headers: Mapping[str, str] = same_as(Model, "headers")
    dialect: str = same_as(Model, "dialect")
    tag: str | None = same_as(Model, "tag")
    prices: Prices | None = same_as(Model, "prices")
    dtype: str | None = setting(
        None,
        "The number type of a model that is started here. int8 is fastest on a CPU.",
        MODELS,
        applies_to="prompt",
    )
    dp_size: int | None = setting(
        None, "Copies of a model that is started here, each on its own GPUs.", MODELS, **_COUNT_OF_GPUS
    )
    tp_size: int | None = setting(None, "The GPUs that each copy is split over.", MODELS, **_COUNT_OF_GPUS)
    replicas: int | None = setting(
        None,
        "Separate engines to start, behind a router that keeps similar prompts together.",
        MODELS,
        **_COUNT_OF_GPUS,
    )

    def applied_to(self, models: Sequence[Model]) -> list[Model]:
        """A server's settings go only to the models that the client starts."""
        given = {name: getattr(self, name) for name in settings_of(ModelSettings) if self.given(name)}
        of_server = {name: given.pop(name) for name in list(given) if name not in settings_of(Model)}
        models = [replace(model, **given) for model in models]
        if of_server and not any(model.can_be_started for model in models):
            flag = settings_of(ModelSettings)[min(of_server)].flags[0]
            raise InputError(f"{flag} is for a server that the client starts: give --model, and no --url.")
        return [
            replace(model, server=replace(model.server, **of_server)) if model.can_be_started else model
            for model in models
        ]


@dataclass(frozen=True, kw_only=True)
class ClientLimits(Settings):
    """How hard a server is driven, and how long it is waited for."""

    concurrency: int = setting(
        not_given(REQUESTS_PER_REPLICA),
        "The most requests to have in flight.",
        MODELS,
        minimum=1,
        default_text=f"{REQUESTS_PER_REPLICA}, for each copy of a model that is started here",
    )
    retries: int = setting(7, "How often to retry a request after a transient error.", MODELS, minimum=0)
    timeout: float = setting(
        600,
        "Stop when the server answers no request at all for this many seconds.",
        MODELS,
        minimum=0.01,
        metavar="SECONDS",
    )
    token_budget: int | None = setting(None, "Stop before spending more tokens than this.", MODELS, minimum=1)
    batch: bool = setting(
        False, "Use OpenAI's Batch API: half the price, and up to a day's wait.", MODELS, applies_to="prompt"
    )
