"""What a check records for evidence beside the verdicts: each tenant's hosts and planes, and what was trusted."""

from collections import defaultdict

from fabric.findings.grounds import Trust
from fabric.findings.report import Report
from fabric.intent import provider
from fabric.intent.design import Design, Tenant
from fabric.planes.registry import PlaneParts
from fabric.report.sections import Reporter
from fabric.store import standings
from fabric.store.standings import Standing

_BMC_ROLES = ("bmc", "ipmi")


def standings_of(design: Design, report: Report) -> tuple[Standing, dict[str, Standing]]:
    """Return what a report means for all tenants, and for each alone. Neither part names another tenant."""
    common, own = standings.split(report)
    reporters, trusted = list(PlaneParts(Reporter)), _trusted(report)
    owners = design.inventory.owners
    bmcs = set(owners[provider.PROVIDER].hosts if provider.PROVIDER in owners else ())
    for name in own.keys() & owners.keys() & design.tenants.keys():
        tenant, hosts = design.tenants[name], tuple(owners[name].hosts)
        covered = all(any(f"{host}/{role}" in bmcs for role in _BMC_ROLES) for host in hosts)
        more = {
            "hosts": hosts,
            "absent_from": _absent_from(design, tenant, reporters, report),
            "bmcs": bool(hosts) and covered and not tenant.partner(provider.PROVIDER),
            "trusted": tuple(sorted(trusted[name])),
        }
        own[name] = own[name].model_copy(update=more)
    return common.model_copy(update={"trusted": tuple(sorted(trusted[None]))}), own


def _absent_from(design: Design, tenant: Tenant, reporters: list[Reporter], report: Report) -> tuple[str, ...]:
    """To be apart on a plane where it has nothing is no evidence."""
    absent: list[str] = []
    for reporter in reporters:
        if not any(reporter.own_words(design, tenant)) and not any(reporter.own_devices(design, tenant)):
            absent += (traffic.name for traffic in reporter.plane.traffic if traffic.name in report.matrices)
    return tuple(absent)


def _trusted(report: Report) -> dict[str | None, set[str]]:
    """The kinds of assumption that bear on each tenant, and under None those that bear on all."""
    found: dict[str | None, set[str]] = defaultdict(set)
    for assumption in report.assumptions:
        # A record of sanitising, or a quarantine, of a host that is nobody's bears on no tenant.
        if assumption.tenants or assumption.kind in (Trust.SANITISED, Trust.WITHHELD):
            for name in (*assumption.tenants, *assumption.subjects):
                found[name].add(assumption.kind.value)
        else:
            found[None].add(assumption.kind.value)
    if any(entry.lines for entry in report.vouched):
        found[None].add(standings.VOUCHED)
    return found
