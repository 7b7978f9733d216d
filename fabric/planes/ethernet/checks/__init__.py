"""The checks on Ethernet: who reaches whom, whether each tenant is connected, and the blind spots."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from fabric.findings.declarations import Declaration
from fabric.findings.faults import Faults
from fabric.findings.finding import Finding
from fabric.findings.grounds import Assumption, Trust
from fabric.intent.design import Design, Tenant
from fabric.intent.inventory import Owner
from fabric.model.device import Source
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.own_vni import foreign_mac_routes
from fabric.planes.ethernet.analysis.reach import ETHERNET, EthernetReach
from fabric.planes.ethernet.checks import (
    assumptions,
    bgp_doubts,
    blindspots,
    double_tags,
    expect,
    rails,
    relays,
    services,
    wording,
)
from fabric.planes.ethernet.checks.audit import EthernetAudit
from fabric.planes.ethernet.checks.connectivity import Connectivity
from fabric.verifier.checks import Checks, Declared, Judgement
from fabric.verifier.paths import Paths


def paths_of(reach: EthernetReach) -> dict[str, Paths]:
    """Returns the paths of layer 2, IPv4 and IPv6. The routes that a party holds on layer 2 are MAC routes."""
    holds = reach.holds | {"l2": foreign_mac_routes(reach.network.segments, reach.speakers, reach.hearers)}
    found = {}
    for plane in ETHERNET:
        words = wording.BY_PLANE[plane]
        found[plane] = Paths(reach.delivers[plane], words, reach.intrudes[plane], holds[plane], reach.attached.sharing)
    return found


class EthernetChecks(Checks):
    """Judges the switches. `network` and `reach` are there for the planes that lie behind a switch port."""

    plane = PLANE
    network: EthernetFabric
    reach: EthernetReach

    def __init__(self, judgement: Judgement) -> None:
        super().__init__(judgement)
        if self.design:
            self.network = expect.network_of(self.design, self.devices)
            self.reach = expect.reach_in(self.design, self.network, self.parties, {})
        self.audit: EthernetAudit | None = None
        self._has_tenants = True

    def name_parties(self) -> None:
        others = self.parties.tenants
        self.audit = EthernetAudit(self.devices, self.parties, self.judgement.policy)
        self.network, self.reach = self.audit.network, self.audit.reach
        self._has_tenants = self.parties.tenants != others

    def paths(self) -> dict[str, Paths]:
        # With no device at all, a report still has the planes that every fabric has.
        return paths_of(self.reach) if self.devices or not self.judgement.devices else {}

    @cached_property
    def connectivity(self) -> Connectivity:
        """Which NICs are in their networks, and what keeps the others out. An audit has none."""
        assert self.design
        return Connectivity(self.design, self.network)

    def faults(self, design: Design) -> Faults:
        return self.connectivity.faults

    def outages(self, design: Design) -> Iterator[Finding]:
        return self.connectivity.outages()

    def findings(self) -> Iterator[Finding]:
        if self.design:
            yield from rails.findings(self.design, self.network)

    def common_findings(self) -> Iterator[Finding]:
        reach = self.reach
        yield from blindspots.stray_routes(reach)
        yield from blindspots.uninstalled_acls(self.devices)
        yield from blindspots.overlay_exits(reach)
        if self.audit:
            yield from self.audit.blind_spots()
        else:
            yield from blindspots.exits(reach)
            yield from bgp_doubts.forged_targets(reach)
            yield from bgp_doubts.unfiltered_joins(reach)
        yield from blindspots.shared_vnis(reach)
        yield from double_tags.native_vlans(reach)
        declared = relays.declared_lines(self.design, self.network) if self.design else set()
        yield from blindspots.caveats(reach, self.judgement.vouches, declared)
        if not self._has_tenants:
            yield from blindspots.no_tenant(self.devices)

    def excess(self) -> Iterable[Finding]:
        return self.audit.excess() if self.audit else ()

    def policy_entries(self) -> Iterable[Declaration]:
        return self.audit.declarations() if self.audit else ()

    def doubts(self) -> list[Finding]:
        return blindspots.meetings(self.reach)

    def vouchable(self) -> Iterator[Source]:
        return blindspots.vouchable(self.devices)

    def declarations(self, owner: Owner) -> Iterator[Declared]:
        return assumptions.declared(owner)

    def assumptions(self) -> Iterator[Assumption]:
        if self.design:
            yield from assumptions.of_intent(self.design, self.devices)
        elif self.devices:
            yield Assumption(Trust.WIRING)
        yield from assumptions.of_switches(self.devices)

    @cached_property
    def _service_ports(self) -> services.ServicePorts:
        assert self.design
        return services.ServicePorts(self.design, self.network)

    def cuts_off_service(self, finding: Finding) -> bool:
        return self._service_ports.cut_off_by(finding)

    def serves(self, user: Tenant, plane: str) -> bool:
        return services.serves(user, plane)
