"""What an audit's policy tells an import: links, gateways and services. The rest of it has no place in an intent."""

from collections import defaultdict
from collections.abc import Iterator

from fabric.findings.declarations import Declaration, State
from fabric.importer.draft import Draft
from fabric.model.device import Device, Port, Source
from fabric.model.text import natural
from fabric.planes.ethernet.checks import EthernetChecks
from fabric.planes.ethernet.checks.audit.links import whole_port
from fabric.policy.reading import Policy
from fabric.verifier import verdict

_NOT_CARRIED = {
    "tenants": "A tenant of an inventory has one VRF, so each of these is a tenant, and a path between them a leak.",
    "hypervisors": "A host of an inventory has one tenant, so these ports are in no file, and `verify` reports them.",
    "accepted": "An inventory accepts no finding, so `verify` reports these.",
}


class DeclaredSharing:
    """The entries of a policy that hold in a snapshot. Each other entry gets a note in the draft."""

    def __init__(self, draft: Draft, switches: list[Device], policy: Policy) -> None:
        judgement = verdict.audited(switches, {}, policy)
        audit = judgement.checks.of(EthernetChecks).audit
        assert audit
        self._draft, self._audit, self._policy = draft, audit, judgement.policy
        for entry in verdict.report_of_audit(judgement).declarations:
            if entry.state != State.APPLIED:
                draft.note("left-out", f"Entries of the policy that were not used: {entry.state}.", [_line(entry)])
            elif entry.kind in _NOT_CARRIED:
                draft.note("left-out", _NOT_CARRIED[entry.kind], [_line(entry)])

    def gateway_ports(self) -> set[Port]:
        """Return the ports and bonds that lead to a trusted gateway."""
        ports: set[Port] = set()
        for gateway in self._policy.spec.gateways:
            ports.update(whole_port(self._audit.network.switches, port) for port in gateway.at)
        return ports

    def service_users(self) -> dict[str, set[str]]:
        """Return, by VRF, the VRFs that may use each service. One that goes beyond the policy may not."""
        beyond: dict[str | None, set[str | None]] = defaultdict(set)
        for finding in self._audit.excess():
            beyond[finding.sender].add(finding.receiver)
            beyond[finding.receiver].add(finding.sender)
            lines = (Source(item.device, item.file, item.line, item.text) for item in finding.evidence)
            self._draft.note("left-out", f"{finding.message} So the inventory has no `uses` for the two.", lines)
        found: dict[str, set[str]] = {}
        for name, service in self._policy.spec.services.items():
            users: set[str] = set()
            for user in set(service.users) - beyond[name]:
                users.update(self._vrfs(user))
            found |= dict.fromkeys(self._vrfs(name), users)
        return found

    def _vrfs(self, tenant: str) -> tuple[str, ...]:
        return tenant, *self._policy.spec.tenants.get(tenant, ())

    def links(self, known: list[tuple[Port, Port]]) -> Iterator[tuple[Port, Port]]:
        """Yield the cables of the policy's links that `known` lacks. A bond stands for a member that is still free."""
        switches = self._audit.network.switches
        used = {end for link in known for end in link}
        joined = {frozenset(whole_port(switches, end) for end in link) for link in known}
        for link in self._audit.links.followed:
            ends = [self._free_cable(end, used) for end in link]
            is_cable = tuple(ends) == link
            if ends[0] and ends[1] and (is_cable or frozenset(whole_port(switches, end) for end in link) not in joined):
                used.update((ends[0], ends[1]))
                yield ends[0], ends[1]

    def _free_cable(self, port: Port, used: set[Port]) -> Port | None:
        names = self._audit.network.switches[port.device].members.get(port.name) or [port.name]
        cables = (Port(port.device, name) for name in sorted(names, key=natural))
        return next((cable for cable in cables if cable not in used), None)


def _line(entry: Declaration) -> Source:
    return Source(entry.file, entry.file, entry.line, entry.text)
