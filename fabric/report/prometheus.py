"""A report in Prometheus's text format, for the node exporter's textfile collector or a Pushgateway."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.registry import Collector

from fabric.files import MARK
from fabric.findings.grounds import version
from fabric.findings.report import Report
from fabric.findings.rules import Verdict
from fabric.findings.standing import by_tenant
from fabric.model.text import listed
from fabric.report.run import Run
from fabric.report.style import plain

# Each is a series of its own.
MOST_SKIPPED = 100
_VERDICTS = ("pass", "fail", "unproven")
_Samples = Iterable[tuple[dict[str, str], int]]
_Metric = tuple[str, str, _Samples]


def render(run: Run, report: Report | None) -> str:
    """Write the metrics. With no report, the run ended without a verdict, and the file says that and nothing else."""
    registry = CollectorRegistry()
    registry.register(_Gauges(run, report))
    return f"# {MARK}\n{generate_latest(registry).decode()}"


class _Gauges(Collector):
    def __init__(self, run: Run, report: Report | None) -> None:
        self._run, self._report = run, report

    def collect(self) -> Iterator[Metric]:
        run = self._run
        # These keep the series of several files in one folder apart.
        common = {"fabric": run.name, "command": run.command, "scope": ",".join(sorted(run.scope))}
        for name, meaning, samples in _metrics(run, self._report):
            gauge = Metric(f"fabctl_{name}", meaning, "gauge")
            for labels, value in samples:
                gauge.add_sample(gauge.name, {key: plain(text) for key, text in (common | labels).items()}, value)
            yield gauge


def _states(label: str, verdicts: Mapping[str, Verdict]) -> _Samples:
    for name, verdict in verdicts.items():
        for state in _VERDICTS:
            yield {label: name, "verdict": state}, int(state == verdict)


def _metrics(run: Run, report: Report | None) -> Iterator[_Metric]:
    verdict = report.verdict if report else "error"
    states = [({"verdict": state}, int(state == verdict)) for state in (*_VERDICTS, "error")]
    yield "verdict", "1 for the verdict of the last run, else 0. Only pass is a proof.", states
    yield "run_timestamp_seconds", "When the last run began.", [({}, int(run.time.timestamp()))]
    if report is None:
        return
    yield from _grounds(report)
    yield "plane_verdict", "1 for the verdict of each plane that was checked, else 0.", _states("plane", report.planes)
    yield (
        "tenant_verdict",
        "1 for the verdict of each tenant and service, else 0.",
        _states("tenant", by_tenant(report)),
    )
    found = Counter((finding.rule, finding.severity) for finding in report.findings)
    if found:
        samples = [({"rule": str(rule), "severity": severity}, count) for (rule, severity), count in found.items()]
        yield "findings", "Findings of each rule.", samples
    counts = report.counts
    vouched = sum(len(entry.lines) for entry in report.vouched)
    for name, meaning, value in (
        ("devices", "Devices that the verdict covers.", counts.devices),
        ("twin_devices", "Devices that are twins, and no real ones.", counts.twins),
        ("live_devices", "Devices whose live tables were read.", counts.live),
        ("unreadable_devices", "Devices that were not read whole.", counts.unreadable),
        ("vouched_lines", "Lines that were vouched for, and not checked.", vouched),
    ):
        yield name, meaning, [({}, value)]


def _grounds(report: Report) -> Iterator[_Metric]:
    origin, intent = report.provenance, report.provenance.intent
    if origin.first_read:
        yield "read_timestamp_seconds", "When the first device was read.", [({}, int(origin.first_read.timestamp()))]
    labels = {"version": version(), "intent": str(intent or "")}
    yield "verdict_info", "The release that gave the verdict, and the revision of the intent.", [(labels, 1)]
    trusted = [
        {"kind": entry.kind.value, "subjects": listed(entry.subjects), "tenants": listed(entry.tenants)}
        for entry in report.assumptions
    ]
    vouched = [{"pattern": entry.pattern, "reason": entry.reason} for entry in report.vouched]
    skipped = [entry._asdict() for entry in origin.skipped[:MOST_SKIPPED]]
    declared = [
        {"kind": entry.kind, "state": entry.state.value, "entry": entry.text}
        for entry in dict.fromkeys(entry._replace(line=None, tenants=()) for entry in report.declarations)
    ]
    for name, meaning, series in (
        ("policy_info", "An entry of the audit's policy, and what came of it.", declared),
        ("assumption_info", "Something that was trusted or declared, and not checked.", trusted),
        ("vouch_info", "A pattern of lines that were vouched for.", vouched),
        ("skipped_info", "A file or folder that was not read as a config.", skipped),
    ):
        if series:
            yield name, meaning, [(labels, 1) for labels in series]
    yield "skipped_paths", "Files and folders that were not read as configs.", [({}, len(origin.skipped))]
