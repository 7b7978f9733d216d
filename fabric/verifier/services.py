"""Which tenants lose a shared service by a fault that lies on the service's own side."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fabric.findings.finding import MOST_EVIDENCE, Evidence, Finding
from fabric.findings.rules import Rule
from fabric.intent import lock
from fabric.intent.design import Design, Tenant
from fabric.verifier.checks import Checks


class ServiceUsers:
    """Names in a finding about a shared service the tenants that lose the service by it."""

    def __init__(self, design: Design, checks: Iterable[Checks]) -> None:
        self._design, self._checks = design, list(checks)
        self._users: dict[str, list[Tenant]] = defaultdict(list)
        for tenant, service in design.service_users:
            self._users[service].append(design.tenants[tenant])

    def mark_where_cut_off(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Name the users in those faults and drift of a service that some plane says they lose it by."""
        for finding in findings:
            cuts = finding.sender in self._users and any(checks.cuts_off_service(finding) for checks in self._checks)
            yield self._with_users(finding) if cuts else finding

    def mark_all(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        """Name the users in each finding that is about a service."""
        return map(self._with_users, findings)

    def in_quarantine(self) -> Iterator[Finding]:
        """Report each service whose hosts are all in quarantine. One host there is only a warning."""
        notes = self._design.lock.quarantined
        for name in self._users:
            hosts = self._design.written.owners[name].hosts
            if hosts and all(host in notes for host in hosts):
                lines = [Evidence(host, lock.FILE, None, f"in quarantine since {notes[host].time}") for host in hosts]
                message = f"{name} is cut off: every host of it is in quarantine."
                remedy = "end that with `fabctl quarantine --lift`, or give the service another host"
                yield self._with_users(
                    Finding(Rule.MISSING, message, remedy, tuple(lines[:MOST_EVIDENCE]), sender=name)
                )

    def _with_users(self, finding: Finding) -> Finding:
        users = self._users.get(finding.sender or "", [])
        return replace(finding, users=tuple(user.name for user in users if self._is_on(user, finding.plane)))

    def _is_on(self, user: Tenant, plane: str | None) -> bool:
        return plane is None or any(checks.serves(user, plane) for checks in self._checks)
