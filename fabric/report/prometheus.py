"""A report in Prometheus's text format, for the node exporter's textfile collector or a Pushgateway."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from fabric.judge.findings import Report, Verdict
from fabric.judge.standing import by_tenant
from fabric.report.run import MARK, Run
from fabric.report.style import plain

_VERDICTS = ("pass", "fail", "unproven")
_Samples = Iterable[tuple[dict[str, str], int]]
_Metric = tuple[str, str, _Samples]


def render(run: Run, report: Report | None) -> str:
    """With no report, the run ended without a verdict, and the file says that and nothing else."""
    # These keep the series of several files in one folder apart.
    common = {"fabric": run.name, "command": run.command, "scope": ",".join(sorted(run.scope))}
    lines = [f"# {MARK}"]
    for name, meaning, samples in _metrics(run, report):
        lines += (f"# HELP fabctl_{name} {meaning}", f"# TYPE fabctl_{name} gauge")
        lines += (f"fabctl_{name}{{{_labels(common | labels)}}} {value}" for labels, value in samples)
    return "\n".join(lines) + "\n"


def _labels(labels: dict[str, str]) -> str:
    escaped = {key: plain(value).replace("\\", "\\\\").replace('"', '\\"') for key, value in labels.items()}
    return ",".join(f'{key}="{value}"' for key, value in escaped.items())


def _states(label: str, verdicts: Mapping[str, Verdict]) -> _Samples:
    return (({label: name, "verdict": x}, int(x == verdict)) for name, verdict in verdicts.items() for x in _VERDICTS)


def _metrics(run: Run, report: Report | None) -> Iterator[_Metric]:
    verdict = report.verdict if report else "error"
    states = [({"verdict": x}, int(x == verdict)) for x in (*_VERDICTS, "error")]
    yield "verdict", "1 for the verdict of the last run, else 0. Only pass is a proof.", states
    yield "run_timestamp_seconds", "When the last run began.", [({}, int(run.time.timestamp()))]
    if report is None:
        return
    if run.read:
        yield "read_timestamp_seconds", "When the first device was read.", [({}, int(run.read.timestamp()))]
    yield "plane_verdict", "1 for the verdict of each plane that was checked, else 0.", _states("plane", report.planes)
    yield (
        "tenant_verdict",
        "1 for the verdict of each tenant and service, else 0.",
        _states("tenant", by_tenant(report)),
    )
    found = Counter((finding.rule, finding.severity) for finding in report.findings)
    if found:
        yield "findings", "Findings of each rule.", [({"rule": x, "severity": y}, n) for (x, y), n in found.items()]
    counts = report.counts
    for name, meaning, value in (
        ("devices", "Devices that the verdict covers.", counts.devices),
        ("twin_devices", "Devices that are twins, and no real ones.", counts.twins),
        ("live_devices", "Devices whose live tables were read.", counts.live),
        ("unreadable_devices", "Devices that were not read whole.", counts.unreadable),
        ("vouched_lines", "Lines that were vouched for, and not checked.", sum(len(x.lines) for x in report.vouched)),
    ):
        yield name, meaning, [({}, value)]
