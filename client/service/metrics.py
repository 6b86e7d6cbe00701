"""What the service counts, for Prometheus. No series is named by anything that a caller sends."""

from collections import Counter as Tally
from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from ..extraction.result import Extraction

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("slotbench_requests", "Requests to /extract.", ["status"], registry=registry)
        self.seconds = Histogram(
            "slotbench_request_seconds",
            "Of requests that were answered.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.queue = Gauge("slotbench_queue_texts", "Texts that are held now.", registry=registry)
        self._texts = Counter("slotbench_texts", "Texts answered.", ["outcome"], registry=registry)
        self._spans = Counter("slotbench_spans", "Spans found.", ["label"], registry=registry)

    def add(self, found: Sequence[Extraction]) -> None:
        for outcome, count in Tally("error" if each.error else "ok" for each in found).items():
            self._texts.labels(outcome).inc(count)
        for label, count in Tally(span.label for each in found for span in each.spans).items():
            self._spans.labels(label).inc(count)
