"""The Prometheus metrics of this process. No label names a party or an object."""

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector

PROCESS = CollectorRegistry()
ProcessCollector(registry=PROCESS)

REQUEST_SECONDS = Histogram(
    "flare_request_seconds",
    "Requests that this process answered.",
    ["method", "route", "status"],
    buckets=(0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30),
    registry=PROCESS,
)
ATTEMPT_SECONDS = Histogram(
    "flare_attempt_seconds",
    "Attempts at jobs that this process made.",
    ["lane", "outcome"],
    buckets=(0.3, 1, 3, 10, 30, 100, 300, 1000, 3600),
    registry=PROCESS,
)
