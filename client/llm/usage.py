"""The totals of one command's requests to one model: rate, tokens, latency and cost."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from ..errors import check_at_least
from ..progress import counted, printable
from .messages import Reply

BATCH_DISCOUNT = 0.5


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any currency."""

    input: float
    output: float
    cached: float | None = None
    """Left out, cached tokens cost as much as others."""

    def __post_init__(self) -> None:
        check_at_least(self, input=0, output=0, cached=0)

    @property
    def by_kind(self) -> list[float]:
        """The prices of uncached prompt tokens, cached prompt tokens, and reply tokens."""
        return [self.input, self.input if self.cached is None else self.cached, self.output]

    def cost(self, prompt: int, cached: int, completion: int, *, batch: bool = False) -> float:
        counts = prompt - cached, cached, completion
        full = sum(price * count for price, count in zip(self.by_kind, counts, strict=True)) / 1e6
        return full * (1 - BATCH_DISCOUNT) if batch else full


@dataclass
class Usage:
    model: str
    prices: Prices | None = None
    requests: int = 0
    seconds: float = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    probes: int = 0
    """Requests that only tested the server. Their tokens are counted with the rest."""
    providers: Counter[str] = field(default_factory=Counter)
    """How many requests each provider answered, behind a gateway such as OpenRouter."""
    _latencies: Counter[float] = field(default_factory=Counter, repr=False)
    _batch_savings: float = field(default=0, repr=False)

    @contextmanager
    def timed(self) -> Iterator[None]:
        """Time in blocks that overlap is counted once."""
        began, before = time.monotonic(), self.seconds
        try:
            yield
        finally:
            self.seconds = max(self.seconds, before + time.monotonic() - began)

    def add(self, reply: Reply, *, probe: bool = False) -> None:
        self.requests += not probe
        self.probes += probe
        self.prompt_tokens += reply.prompt_tokens or 0
        self.cached_tokens += reply.cached_tokens or 0
        self.completion_tokens += reply.completion_tokens or 0
        if reply.batch and self.prices:
            tokens = reply.prompt_tokens or 0, reply.cached_tokens or 0, reply.completion_tokens or 0
            self._batch_savings += BATCH_DISCOUNT * self.prices.cost(*tokens)
        if reply.provider and not probe:
            self.providers[reply.provider] += 1
        if reply.seconds is not None and not probe:
            # Rounded, so that memory does not grow with the run.
            self._latencies[float(f"{reply.seconds:.3g}")] += 1

    def to_dict(self) -> dict[str, Any]:
        tokens = self.prompt_tokens, self.cached_tokens, self.completion_tokens
        cost = self.prices.cost(*tokens) - self._batch_savings if self.prices else None
        return {
            "model": self.model,
            "requests": self.requests,
            "probes": self.probes,
            "seconds": self.seconds,
            "prompts_per_second": self.requests / self.seconds if self.requests and self.seconds else None,
            **dict(zip(("prompt_tokens", "cached_tokens", "completion_tokens"), tokens, strict=True)),
            "cached_share": self.cached_tokens / self.prompt_tokens if self.prompt_tokens else None,
            "median_latency": self._latency(0.5),
            "p95_latency": self._latency(0.95),
            "cost": cost if self.prompt_tokens else None,
            "providers": dict(self.providers) or None,
        }

    def __str__(self) -> str:
        figures = self.to_dict()
        probes = f", including {counted(self.probes, 'requests')} that tested the server" * bool(self.probes)
        wording = {
            "prompts_per_second": counted(self.requests, "requests") + " at {prompts_per_second:,.1f}/s",
            "cached_share": "{prompt_tokens:,} prompt tokens ({cached_share:.0%} cached) "
            "and {completion_tokens:,} reply tokens" + probes,
            "median_latency": "median latency {median_latency:g} s (95th percentile {p95_latency:g} s)",
            "cost": "cost {cost:,.4f}",
        }
        parts = [text.format_map(figures) for name, text in wording.items() if figures[name] is not None]
        if self.providers:
            shares = (f"{printable(name)} ({count:,})" for name, count in self.providers.most_common())
            parts.append(f"answered by {', '.join(shares)}")
        if not self.requests:
            parts.insert(0, "no new reply was needed")
        return f"{self.model}: {'; '.join(parts)}."

    def _latency(self, quantile: float) -> float | None:
        ordered, rank = sorted(self._latencies), quantile * self._latencies.total()
        cumulative = accumulate(self._latencies[seconds] for seconds in ordered)
        return next((each for each, count in zip(ordered, cumulative, strict=True) if count >= rank), None)
