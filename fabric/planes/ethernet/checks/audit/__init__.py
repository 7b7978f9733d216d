"""Ethernet with no intent: names say who the tenants are, and the policy says what they share."""

from collections.abc import Iterator
from functools import cached_property

from fabric.analysis.parties import Parties
from fabric.findings.declarations import Declaration
from fabric.findings.finding import Finding
from fabric.model.device import Device
from fabric.planes.ethernet.analysis.attachments import by_vrf_names
from fabric.planes.ethernet.analysis.destinations import Destinations
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.checks import bgp_doubts, blindspots
from fabric.planes.ethernet.checks.audit import excess, unplaced
from fabric.planes.ethernet.checks.audit.gateways import Gateways
from fabric.planes.ethernet.checks.audit.links import DeclaredLinks
from fabric.planes.ethernet.checks.audit.shared_ports import SharedPorts
from fabric.policy.reading import Policy


class EthernetAudit:
    """The switches of an audit, under its policy. The tenants that they name are added to `parties`."""

    def __init__(self, switches: list[Device], parties: Parties, policy: Policy) -> None:
        self.policy = policy
        self.links = DeclaredLinks(switches, policy)
        self.network = EthernetFabric(switches, self.links.followed)
        self.reach = Destinations(self.network, by_vrf_names(self.network, parties))

    @cached_property
    def shared_ports(self) -> SharedPorts:
        return SharedPorts(self.reach, self.policy)

    @cached_property
    def gateways(self) -> Gateways:
        return Gateways(self.reach, self.policy)

    def blind_spots(self) -> Iterator[Finding]:
        """Report the exits, ports and imports where tenants may meet, and that the policy does not account for."""
        yield from self.links.findings()
        yield from blindspots.exits(self.reach, self.gateways.trusted)
        yield from self.shared_ports.findings()
        yield from unplaced.findings(self.reach)
        yield from bgp_doubts.forged_targets(self.reach, self.gateways.trusted_not_to_forge)
        # Each pair needs a finding of its own, or accepting the first few would hide the rest.
        each = any(entry.rule == "open-join" for entry in self.policy.spec.accepted)
        yield from bgp_doubts.unfiltered_joins(self.reach, excess.users_of(self.reach.parties, self.policy), each)

    def excess(self) -> Iterator[Finding]:
        """Report what services and their users share beyond the policy."""
        return excess.findings(self.reach, self.policy)

    def declarations(self) -> Iterator[Declaration]:
        """List the policy's gateways, hypervisors and links."""
        yield from self.gateways.declarations(self.shared_ports)
        yield from self.shared_ports.declarations()
        yield from self.links.declarations
