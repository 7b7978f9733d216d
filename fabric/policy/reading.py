"""Reading `policy.yaml`, with every error at its line."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from fabric import yamlfile
from fabric.analysis.parties import UNDERLAY
from fabric.errors import InputError, Problem, suggest
from fabric.files import read_text
from fabric.findings.declarations import Declaration, Kind, State
from fabric.intent.checking import check
from fabric.planes import registry
from fabric.policy.schema import FORMAT, PolicyFile
from fabric.yamlfile import Document, Location


@dataclass(frozen=True, slots=True)
class Policy:
    """A valid policy, with the line of each entry, and the day by which its acceptances expire."""

    spec: PolicyFile
    document: Document
    today: date = field(default_factory=lambda: datetime.now(UTC).date())

    @property
    def owners(self) -> dict[str, str]:
        """For each VRF, VNI or partition under `tenants`, whose it is."""
        found: dict[str, str] = {}
        for owner, names in self.spec.tenants.items():
            found |= dict.fromkeys(names, owner)
        return found

    def declaration(
        self, kind: Kind, location: Location, text: str, state: State, tenants: tuple[str, ...] = ()
    ) -> Declaration:
        """Make a report's line for the entry at a place below the key `kind`."""
        return Declaration(kind, text, state, self.document.file, self.document.line(kind, *location), tenants)


def nothing_declared() -> Policy:
    """Return the policy of an audit that was given none."""
    return Policy(PolicyFile.model_construct(format=FORMAT), Document(""))


def load(path: Path) -> Policy:
    """Read and check a policy file, or raise InputError."""
    return read(read_text(path), str(path))


def read(text: str, file: str) -> Policy:
    """Check the text of a policy, or raise InputError."""
    problems: list[Problem] = []
    document = yamlfile.read(text, file, problems)
    spec = check(PolicyFile, document, problems)
    if spec is None:
        raise InputError(*problems)
    policy = Policy(spec, document)
    problems += (*_two_owners(policy), *_parts_of_tenants(policy), *_check_services(policy), *_check_accepted(policy))
    if problems:
        raise InputError(*problems)
    return policy


def _two_owners(policy: Policy) -> Iterator[Problem]:
    tenants = policy.spec.tenants
    owners = {owner: owner for owner in tenants}
    for owner, names in tenants.items():
        for index, name in enumerate(names):
            if (first := owners.setdefault(name, owner)) != owner:
                cause = f"{name} is given to {owner}, and is {'a tenant itself' if first == name else f'{first} too'}"
                yield policy.document.problem(("tenants", owner, index), cause, "give it one owner")


def _parts_of_tenants(policy: Policy) -> Iterator[Problem]:
    """A tenant's VRFs are judged as one, so what is declared for one of them would hold for all."""
    named: list[tuple[Location, str]] = []
    for name, service in policy.spec.services.items():
        named.append((("services", name), name))
        named += ((("services", name, "users", index), user) for index, user in enumerate(service.users))
    for index, entry in enumerate(policy.spec.accepted):
        named += (("accepted", index, "from"), entry.sender), (("accepted", index, "to"), entry.receiver)
    owners = policy.owners
    for location, name in named:
        if (owner := owners.get(name, name)) != name:
            remedy = f"write {owner}, which means all of that tenant; or take {name} out of it"
            yield policy.document.problem(location, f"{name} is a part of the tenant {owner}", remedy)


def _check_services(policy: Policy) -> Iterator[Problem]:
    for name, service in policy.spec.services.items():
        if name in service.users:
            yield policy.document.problem(("services", name, "users"), f"{name} uses itself", "take it off the list")


def _check_accepted(policy: Policy) -> Iterator[Problem]:
    planes = list(registry.installed().traffic)
    for index, entry in enumerate(policy.spec.accepted):
        if entry.plane and entry.plane not in planes:
            remedy = suggest(entry.plane, planes, f"use one of: {', '.join(planes)}")
            yield policy.document.problem(("accepted", index, "plane"), f"there is no plane {entry.plane!r}", remedy)
        if entry.rule == "underlay" and entry.receiver != UNDERLAY:
            cause = "the rule `underlay` is about a path to the default VRF"
            yield policy.document.problem(("accepted", index, "to"), cause, f"write `to: {UNDERLAY}`")
