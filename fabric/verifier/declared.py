"""An audit's policy held against what was found: owners, services and accepted findings, on any plane."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fabric.findings.declarations import Declaration, State, applied_if
from fabric.findings.finding import MANY, Evidence, Finding
from fabric.findings.matrix import Matrix, Relation
from fabric.findings.rules import Rule
from fabric.model.text import listed
from fabric.planes import registry
from fabric.policy.owners import OwnedParties
from fabric.policy.reading import Policy

# These findings have two ends, and no direction.
_MUTUAL = (Rule.SHARED_PORT, Rule.EXTERNAL)
_WHY_IDLE = {
    State.UNMATCHED: ("matches nothing in the snapshot", "correct the name, or delete the entry"),
    State.EXPIRED: ("has expired, and accepts nothing", "mend the finding and delete the entry, or set a later date"),
}


class Declared:
    """Applies the parts of a policy that name parties, and keeps track of the entries that were needed."""

    def __init__(self, policy: Policy, parties: OwnedParties) -> None:
        self._policy, self._parties = policy, parties
        self._used: set[int] = set()
        self._in_force: dict[tuple[str, str | None, str | None], list[int]] = defaultdict(list)
        for index, entry in enumerate(policy.spec.accepted):
            if entry.until >= policy.today:
                self._in_force[entry.rule, entry.sender, entry.receiver].append(index)
                if entry.rule in _MUTUAL:
                    self._in_force[entry.rule, entry.receiver, entry.sender].append(index)
        self._uses: dict[str | None, set[str]] = defaultdict(set)
        senders: dict[int, int] = defaultdict(int)
        for name, service in policy.spec.services.items():
            for user in service.users:
                if name in parties.bit and user in parties.bit:
                    self._uses[user].add(name)
                    senders[parties.bit[name]] |= parties.bit[user]
                    senders[parties.bit[user]] |= parties.bit[name]
        self._sharing = Relation(parties, dict(senders))

    @property
    def services(self) -> list[str]:
        """The services that the snapshot has."""
        return [name for name in self._policy.spec.services if name in self._parties.bit]

    def without_services(self, matrices: dict[str, Matrix]) -> dict[str, Matrix]:
        """Move the routed paths between services and their users to what is shared.

        How far those go is for the plane to judge, and `with_excess` brings back what it finds.
        """
        found = dict(matrices)
        for plane, (_, leaks, holds) in matrices.items():
            if self._sharing and registry.traffic(plane).routed:
                others = leaks.without(self._sharing)
                found[plane] = Matrix(leaks.without(others), others, holds.without(self._sharing))
        return found

    def with_excess(self, matrices: dict[str, Matrix], excess: Iterable[Finding]) -> dict[str, Matrix]:
        """Mark the pairs that share more than is declared."""
        marked: dict[tuple[str | None, Rule], dict[int, int]] = defaultdict(lambda: defaultdict(int))
        for finding in excess:
            sender, receiver = (self._parties.bit[name or ""] for name in (finding.sender, finding.receiver))
            marked[finding.plane, finding.rule][receiver] |= sender
        found = {}
        for plane, (shared, leaks, holds) in matrices.items():
            leaks = _joined(leaks, marked[plane, Rule.LEAK])
            found[plane] = Matrix(shared.without(leaks), leaks, _joined(holds, marked[plane, Rule.FOREIGN_ROUTE]))
        return found

    def judged(self, finding: Finding) -> Finding:
        """Return a finding under the owners' names, and as a warning if it is accepted."""
        if self._parties.owners:
            finding = self._renamed(finding)
        common = self._uses[finding.sender] & self._uses[finding.receiver]
        if common and finding.rule in (Rule.LEAK, Rule.FOREIGN_ROUTE):
            more = f"Both use {listed(common)}, which allows them nothing of each other."
            finding = replace(finding, message=f"{finding.message} {more}")
        if finding.severity == "warning" or MANY in (finding.sender, finding.receiver):
            return finding
        for index in self._in_force.get((finding.rule, finding.sender, finding.receiver), ()):
            entry = self._policy.spec.accepted[index]
            if entry.plane in (None, finding.plane):
                self._used.add(index)
                message = f"{finding.message} Accepted until {entry.until}: {entry.reason.rstrip('.')}."
                finding = replace(finding, severity="warning", message=message)
        return finding

    def _renamed(self, finding: Finding) -> Finding:
        def owner(name: str) -> str:
            return self._parties.owners.get(name, name)

        return replace(
            finding,
            sender=finding.sender and owner(finding.sender),
            receiver=finding.receiver and owner(finding.receiver),
            senders=tuple(dict.fromkeys(map(owner, finding.senders))),
            receivers=tuple(dict.fromkeys(map(owner, finding.receivers))),
        )

    def declarations(self) -> Iterator[Declaration]:
        """List the tenants, services and acceptances. Call it after every finding was `judged`."""
        yield from self._tenants()
        yield from self._services()
        for index, entry in enumerate(self._policy.spec.accepted):
            plane = f" on {entry.plane}" if entry.plane else ""
            what = f"{entry.rule} from {entry.sender} to {entry.receiver}{plane}"
            text = f"Accepted until {entry.until}: {what} ({entry.reason})."
            state = State.EXPIRED if entry.until < self._policy.today else applied_if(index in self._used)
            yield self._policy.declaration("accepted", (index,), text, state, (entry.sender, entry.receiver))

    def _tenants(self) -> Iterator[Declaration]:
        seen = self._parties.seen
        for owner, names in self._policy.spec.tenants.items():
            # A VRF that has the owner's name is the owner's too, and the reader must see that.
            if present := seen.intersection((owner, *names)):
                text = f"{owner} owns {listed(present, len(present))}, and all paths among them."
                yield self._policy.declaration("tenants", (owner,), text, State.APPLIED, (owner,))
            for index, name in enumerate(names):
                if name not in seen:
                    text = f"{owner} owns {name}."
                    yield self._policy.declaration("tenants", (owner, index), text, State.UNMATCHED, (owner,))

    def _services(self) -> Iterator[Declaration]:
        for name, service in self._policy.spec.services.items():
            prefixes = listed(map(str, service.prefixes), len(service.prefixes))
            if users := [user for user in service.users if name in self._uses[user]]:
                text = f"{name} serves {listed(users, len(users))} at {prefixes}, and relays nothing between users."
                yield self._policy.declaration("services", (name,), text, State.APPLIED, (name, *users))
            for index, user in enumerate(service.users):
                if name not in self._uses[user]:
                    location, text = (name, "users", index), f"{name} serves {user}."
                    yield self._policy.declaration("services", location, text, State.UNMATCHED, (name, user))


def _joined(relation: Relation, more: dict[int, int]) -> Relation:
    senders = {receiver: mask | relation.senders.get(receiver, 0) for receiver, mask in more.items()}
    return Relation(relation.parties, relation.senders | senders)


def idle_entries(declarations: Iterable[Declaration]) -> Iterator[Finding]:
    """Warn of the entries that match nothing or have expired, once for each of the two."""
    idle: dict[State, list[Evidence]] = defaultdict(list)
    for entry in declarations:
        if entry.state in _WHY_IDLE:
            idle[entry.state].append(Evidence(entry.file, entry.file, None, entry.text, f"line {entry.line}"))
    for state, evidence in idle.items():
        what, remedy = _WHY_IDLE[state]
        message = f"Each of these entries of the policy {what}."
        yield Finding(Rule.CAVEAT, message, remedy, tuple(evidence), severity="warning")
