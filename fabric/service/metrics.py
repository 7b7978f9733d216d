"""`/metrics`: the verdict now, under the names that `verify --prometheus` writes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from fabric.service import reading
from fabric.service.access import READERS, may
from fabric.service.state import Service
from fabric.store import jobs
from fabric.store.tokens import Token

_Samples = Iterable[tuple[dict[str, str], float]]
_VERDICTS = ("pass", "fail", "unproven")


def render(service: Service, caller: Token) -> bytes:
    """Write the metrics that a caller may see. For a tenant's auditor, every series is about that tenant."""
    registry = CollectorRegistry()
    registry.register(_Gauges(service, caller))
    return generate_latest(registry)


def _states(label: str, verdicts: Mapping[str, str]) -> _Samples:
    for name, verdict in verdicts.items():
        for state in _VERDICTS:
            yield {label: name, "verdict": state}, state == verdict


class _Gauges(Collector):
    def __init__(self, service: Service, caller: Token) -> None:
        self._service, self._caller = service, caller

    def collect(self) -> Iterator[Metric]:
        common = {"fabric": self._service.settings.name, "command": "serve", "scope": self._caller.tenant or ""}
        for name, meaning, samples in self._gauges():
            gauge = Metric(f"fabctl_{name}", meaning, "gauge")
            for labels, value in samples:
                gauge.add_sample(gauge.name, common | labels, value)
            yield gauge

    def _gauges(self) -> Iterator[tuple[str, str, _Samples]]:
        service, caller = self._service, self._caller
        current = reading.verdict(service, caller)
        states = [({"verdict": state}, state == current.verdict) for state in _VERDICTS]
        yield "verdict", "1 for the verdict now, else 0. A pass that has grown old is unproven.", states
        yield "verdict_stale", "1 if the last check is too old to count, or there is none.", [({}, current.stale)]
        if current.time:
            yield "run_timestamp_seconds", "When the last check began.", [({}, current.time.timestamp())]
        yield "plane_verdict", "1 for the verdict of each plane, else 0.", _states("plane", current.planes)
        judged = reading.tenant_verdicts(service, caller.tenant)
        yield "tenant_verdict", "1 for the verdict of each tenant and service, else 0.", _states("tenant", judged)
        yield "rule_broken", "1 for each rule that has errors.", [({"rule": rule}, 1) for rule in current.rules]
        if may(caller, READERS):
            counts = jobs.counts(service.store)
            yield (
                "jobs",
                "Jobs in each state.",
                [({"state": state}, counts.get(state, 0)) for state in get_args(jobs.State)],
            )
