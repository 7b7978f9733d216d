"""What the core asks of each plane's checks, and the judgement that their answers add up to."""

from collections.abc import Iterable, Mapping
from functools import cached_property

from fabric.analysis.parties import parties_named
from fabric.findings.declarations import Declaration
from fabric.findings.faults import Faults
from fabric.findings.finding import Finding
from fabric.findings.grounds import Assumption, Trust
from fabric.intent.design import Design, Tenant
from fabric.intent.inventory import Owner
from fabric.model.device import Device, Source
from fabric.planes.base import PlanePart
from fabric.planes.registry import PlaneParts
from fabric.policy.owners import OwnedParties
from fabric.policy.reading import Policy, nothing_declared
from fabric.verifier import isolation
from fabric.verifier.paths import Paths, Reach

# The kind of trust, what it is about, and the key of the owner's file that declares it.
Declared = tuple[Trust, tuple[str, ...], str]


class Checks(PlanePart):
    """One plane's checks on the devices as they were read. They never see the compiler's output.

    `design` is None in an audit, where names on the devices say who the tenants are.
    """

    module = "checks"

    def __init__(self, judgement: "Judgement") -> None:
        self.judgement, self.design, self.parties = judgement, judgement.design, judgement.parties
        self.devices = self.plane.devices(judgement.devices)

    def name_parties(self) -> None:
        """In an audit, add to `parties` the tenants that the devices name. This comes before any `paths`."""

    def paths(self) -> dict[str, Paths]:
        """Work out who reaches whom, for each kind of traffic that the devices have a say in."""
        raise NotImplementedError

    def faults(self, design: Design) -> Faults:
        """Find what the intent asks for and does not hold. A push must add none for a bystander."""
        return {}

    def outages(self, design: Design) -> Iterable[Finding]:
        """Report what cuts a tenant off, and has a cure that is no push."""
        return ()

    def findings(self) -> Iterable[Finding]:
        """Report what else is wrong or unknown. A report for some tenants leaves out the failures of others."""
        return ()

    def common_findings(self) -> Iterable[Finding]:
        """Report what belongs in the report of every tenant, whomever it names."""
        return ()

    def by_cause(self, paths: list[Finding]) -> list[Finding]:
        """Return the findings for the paths of all planes, less those that a finding of this plane stands for."""
        return paths

    def doubts(self) -> Iterable[Finding]:
        """Report where parties may meet though no path is shown. A push must add none."""
        return ()

    def vouchable(self) -> Iterable[Source]:
        """Yield the lines that an operator may vouch for, other than those that are not understood."""
        return ()

    def declarations(self, owner: Owner) -> Iterable[Declared]:
        """Yield what an owner's file declares, and no device can show."""
        return ()

    def assumptions(self) -> Iterable[Assumption]:
        """Yield what else the verdict takes on trust."""
        return ()

    def excess(self) -> Iterable[Finding]:
        """In an audit, report what the policy's services share beyond it. A plane with routed traffic must."""
        return ()

    def policy_entries(self) -> Iterable[Declaration]:
        """In an audit, list the entries of the policy that this plane applies, and what came of each."""
        return ()

    def cuts_off_service(self, finding: Finding) -> bool:
        """Say whether a fault or drift of the service that it names costs the service's users."""
        return False

    def serves(self, user: Tenant, plane: str) -> bool:
        """Say whether a tenant reaches its services by this kind of traffic."""
        return False


class Judgement:
    """What reachability alone says about some devices: who reaches whom, and what the intent lacks.

    `reported` adds what devices say of themselves and may lag, as a GPU's clique does until a reset.
    """

    def __init__(
        self,
        design: Design | None,
        devices: Iterable[Device],
        vouches: Mapping[str, str],
        reported: bool,
        policy: Policy | None = None,
    ) -> None:
        self.design, self.devices, self.vouches, self.reported = design, list(devices), vouches, reported
        self.policy = policy or nothing_declared()
        self.parties = parties_named(design.tenants) if design else OwnedParties(self.policy.owners)
        self.checks = PlaneParts(Checks, self)
        if design is None:
            for checks in self.checks:
                checks.name_parties()
        self.reach = Reach(self.parties, {})
        for checks in self.checks:
            self.reach.planes.update(checks.paths())
        self.matrices = isolation.matrices(self.reach, design.sharing if design else ())

    @cached_property
    def faults(self) -> Faults:
        """What the intent asks for and does not hold, on all planes."""
        found: Faults = {}
        if self.design:
            for checks in self.checks:
                found |= checks.faults(self.design)
        return found

    @cached_property
    def doubts(self) -> list[Finding]:
        """Where parties may meet though no path is shown, on all planes."""
        found: list[Finding] = []
        for checks in self.checks:
            found += checks.doubts()
        return found


def judge(design: Design, devices: Iterable[Device]) -> Judgement:
    """Judge devices as a push does: by their configs and controllers, and not by what may lag behind those."""
    return Judgement(design, devices, design.inventory.vouches, reported=False)
