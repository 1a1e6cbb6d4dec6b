"""What /metrics shows: the requests answered, each model's state, and the process."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from prometheus_client import PROCESS_COLLECTOR, generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

_BUCKET_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0)
_EVOLVER_STATES = ("searching", "idle", "frozen", "off")

# Name, kind, meaning, and the keys that lead to it in a model's status.
_OF_A_MODEL = (
    ("model_version", GaugeMetricFamily, "The version of the live network.", ["version"]),
    ("rows_learned", CounterMetricFamily, "Labelled rows learned.", ["rows_learned"]),
    ("pending_labels", GaugeMetricFamily, "Predictions that await a label.", ["pending"]),
    ("streams", GaugeMetricFamily, "Streams that have state.", ["streams"]),
    ("loss", GaugeMetricFamily, "Recent RMSE or log loss, before learning.", ["metrics", "loss"]),
    ("baseline_loss", GaugeMetricFamily, "The same for a naive baseline.", ["metrics", "baseline_loss"]),
    ("coverage_ratio", GaugeMetricFamily, "Recent labels inside their interval.", ["metrics", "coverage"]),
    ("accuracy_ratio", GaugeMetricFamily, "Recent classes predicted right.", ["metrics", "accuracy"]),
    ("search_rounds", CounterMetricFamily, "Rounds of search finished.", ["evolver", "rounds"]),
    ("search_candidates", CounterMetricFamily, "Candidate subnets scored.", ["evolver", "candidates"]),
)


@dataclass(slots=True)
class _Route:
    statuses: defaultdict[int, int] = field(default_factory=lambda: defaultdict(int))
    buckets: list[int] = field(default_factory=lambda: [0] * (len(_BUCKET_SECONDS) + 1))
    seconds: float = 0.0


class Traffic:
    """Plain counts, as only the event loop touches them: the library's own take locks on every request."""

    def __init__(self) -> None:
        self.watchers = 0
        self._routes: defaultdict[str, _Route] = defaultdict(_Route)

    def count(self, route: str, status: int, seconds: float) -> None:
        counts = self._routes[route]
        counts.statuses[status] += 1
        counts.buckets[bisect_left(_BUCKET_SECONDS, seconds)] += 1
        counts.seconds += seconds

    def collect(self) -> Iterable[Metric]:
        requests = CounterMetricFamily("livegraft_requests", "Requests answered.", labels=["route", "status"])
        times = HistogramMetricFamily("livegraft_request_seconds", "Time to answer.", labels=["route"])
        bounds = [*map(str, _BUCKET_SECONDS), "+Inf"]
        for route, counts in self._routes.items():
            for status, number in counts.statuses.items():
                requests.add_metric([route, str(status)], number)
            buckets = list(zip(bounds, accumulate(counts.buckets), strict=True))
            times.add_metric([route], buckets, counts.seconds)
        return requests, times, GaugeMetricFamily("livegraft_watchers", "Open event feeds.", self.watchers)


@dataclass(frozen=True)
class Scrape:
    """The metrics of one moment."""

    traffic: Iterable[Metric]
    statuses: Sequence[dict[str, Any]]
    writable: bool

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self.traffic
        yield GaugeMetricFamily("livegraft_store_writable", "0 while writes are refused.", self.writable)
        yield GaugeMetricFamily("livegraft_models", "Models hosted.", len(self.statuses))
        for name, kind, meaning, keys in _OF_A_MODEL:
            family = kind(f"livegraft_{name}", meaning, labels=["model"])
            for status in self.statuses:
                if (value := _look_up(status, keys)) is not None:
                    family.add_metric([status["name"]], value)
            yield family
        states = GaugeMetricFamily("livegraft_evolver_state", "1 for its state.", labels=["model", "state"])
        for status in self.statuses:
            for state in _EVOLVER_STATES:
                states.add_metric([status["name"], state], status["evolver"]["state"] == state)
        yield states
        yield from PROCESS_COLLECTOR.collect()


def _look_up(found: Any, keys: list[str]) -> Any:
    for key in keys:
        found = found and found.get(key)
    return found
