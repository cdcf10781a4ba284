"""Prometheus metrics. No label holds anything that a client chose.

Tokens that are written to the prompt cache count as `uncached`.
"""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from foldline.events import Event
from foldline.messages.message import Usage

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.in_flight = Gauge(
            "foldline_requests_in_flight", "Requests being served.", registry=registry
        )
        self._requests = self._counter("requests", "Requests answered.", "api", "status")
        self._failures = self._counter("failures", "Errors that the proxy gave itself.", "code")
        self._events = self._counter("events", "Steps of compaction, by kind.", "kind")
        self._compactions = self._counter(
            "compactions", "Compactions.", "trigger", "method", "reason"
        )
        self._spent = self._counter("summary_dollars", "Spent on summaries, at list prices.")
        self._seconds = self._counter("summary_seconds", "Time that summaries took.")
        self._freed = self._counter("freed_tokens", "Tokens that compactions took out.")
        self._tokens = self._counter("tokens", "Tokens that the upstream reported.", "call", "kind")

    def answered(self, api: str, status: int) -> None:
        self._requests.labels(api, status).inc()

    def failed(self, code: str) -> None:
        self._failures.labels(code).inc()

    def event(self, event: Event) -> None:
        self._events.labels(event.kind).inc()
        if event.kind == "compacted" and (report := event.report):
            self._compactions.labels(report.trigger, report.method, report.reason).inc()
            self._spent.inc(report.summary_cost)
            self._seconds.inc(report.summary_seconds)
            self._freed.inc(max(0, report.tokens_before - report.tokens_after))

    def usage(self, call: str, usage: Usage) -> None:
        """`call` tells replies from summaries, so that the cost of compacting can be seen."""
        uncached = usage.input - usage.cached
        for kind, n in (("uncached", uncached), ("cached", usage.cached), ("output", usage.output)):
            self._tokens.labels(call, kind).inc(max(0, n))

    def page(self) -> bytes:
        return generate_latest(self._registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"foldline_{name}", meaning, labels, registry=self._registry)
