"""Edge ports in which several tenants meet. An audit cannot know what is plugged in there, unless it is told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from fabric.analysis.parties import STRANGER
from fabric.findings.declarations import Declaration, applied_if
from fabric.findings.finding import MANY, MOST_EVIDENCE, Finding, quote
from fabric.findings.rules import Rule
from fabric.model.device import Port, Source
from fabric.model.text import counted, listed
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.switch import L2Node, PortVlan
from fabric.planes.ethernet.checks.audit.links import whole_port
from fabric.policy.reading import Policy


class Cause(NamedTuple):
    """Why tenants meet at some ports, and the step that settles it."""

    why: str
    step: str


TRUNK = Cause(
    "Whatever is plugged in decides whether they stay apart.",
    "say what each port leads to, in a policy: `fabctl audit --suggest-policy FILE` drafts it, and --policy reads it",
)
ONE_TAG = Cause(
    "One bond or port has them on the same tag, so no host can tell them apart.",
    "give each tag one VLAN on all members of the bond, on every switch",
)
ONE_NEIGHBOUR = Cause(
    "LLDP sees one device in ports of each.",
    "if that device keeps them apart, list its ports under `hypervisors` in the policy",
)
SPARE_VLAN = Cause("Their trunks have a VLAN in common that is no tenant's.", "take that VLAN off the trunks")


class Meeting(NamedTuple):
    """Ports that one outside device may join, with the parties on them and the lines that put those there."""

    cause: Cause
    ports: list[Port]
    parties: int
    sources: list[Source]


class SharedPorts:
    """The places where tenants meet at the edge, less those that the policy trusts to keep tags apart."""

    def __init__(self, reach: EthernetReach, policy: Policy) -> None:
        self._reach, self._network, self._policy = reach, reach.network, policy
        declared = chain(policy.spec.hypervisors, *(gateway.at for gateway in policy.spec.gateways))
        self._trusted = set(map(self._whole, declared))

    def _whole(self, port: Port) -> Port:
        return whole_port(self._network.switches, port)

    @cached_property
    def _meetings(self) -> list[Meeting]:
        found = [self._meeting(cause, ports) for cause, ports in self._places()]
        return [meeting for meeting in found if meeting]

    @cached_property
    def open(self) -> list[Meeting]:
        """The meetings that the policy does not settle."""
        found: list[Meeting | None] = []
        for meeting in self._meetings:
            others = [port for port in meeting.ports if self._whole(port) not in self._trusted]
            if meeting.cause == SPARE_VLAN:
                # A trusted host keeps that VLAN from its tenants, so it joins nobody.
                found.append(self._meeting(SPARE_VLAN, others) if len(others) > 1 else None)
            elif meeting.cause == ONE_TAG or self._edge_vlans(others):
                found.append(meeting)
        trunks: set[Port] = set()
        for trunk in found:
            if trunk and trunk.cause == TRUNK:
                trunks.update(trunk.ports)
        # Where each port is reported as a trunk, one step settles both.
        return [
            meeting
            for meeting in found
            if meeting and (meeting.cause in (TRUNK, ONE_TAG) or not trunks.issuperset(meeting.ports))
        ]

    @cached_property
    def parties_at(self) -> dict[Port, int]:
        """For each bond or port where tenants meet, who those are."""
        found: dict[Port, int] = defaultdict(int)
        for meeting in self._meetings:
            for port in meeting.ports:
                if meeting.cause != ONE_TAG and self._edge_vlans([port]):
                    found[self._whole(port)] |= meeting.parties
        return dict(found)

    def _places(self) -> Iterator[tuple[Cause, list[Port]]]:
        network = self._network
        # A VLAN that is no tenant's still joins the hosts that are in it.
        ownerless: dict[L2Node, list[Port]] = defaultdict(list)
        for name, switch in network.switches.items():
            for port, port_vlans in switch.port_vlans.items():
                is_trunk = len(port_vlans) > 1
                # One cable reaches the VLANs of its bond too.
                if is_trunk or port in switch.bond_of:
                    yield TRUNK, [Port(name, port)]
                for port_vlan in port_vlans:
                    if is_trunk and not self._reach.speakers(port_vlan.node):
                        ownerless[network.segments.segment(port_vlan.node)].append(Port(name, port))
        # Ports that have many ownerless VLANs in common are one place.
        for cause, groups in (
            (ONE_NEIGHBOUR, list(network.outsiders.values())),
            (TRUNK, network.shared_bonds),
            (SPARE_VLAN, list(map(list, dict.fromkeys(map(tuple, ownerless.values()))))),
        ):
            yield from ((cause, ports) for ports in groups if len(ports) > 1)

    def _meeting(self, cause: Cause, ports: list[Port]) -> Meeting | None:
        stranger, everyone = self._reach.parties.bit[STRANGER], 0
        port_vlans = self._edge_vlans(ports)
        by_tag: dict[int | None, set[int]] = defaultdict(set)
        for port_vlan in port_vlans:
            if parties := self._reach.speakers(port_vlan.node) & ~stranger:
                by_tag[port_vlan.tag].add(parties)
                everyone |= parties
        if len(set(chain.from_iterable(by_tag.values()))) < 2:
            return None
        if cause == TRUNK and any(len(masks) > 1 for masks in by_tag.values()):
            cause = ONE_TAG
        sources = chain.from_iterable(port_vlan.sources for port_vlan in port_vlans)
        return Meeting(cause, ports, everyone, list(dict.fromkeys(sources)))

    def _edge_vlans(self, ports: Iterable[Port]) -> list[PortVlan]:
        """The VLANs of these ports and their bonds, but for links between switches."""
        found: list[PortVlan] = []
        for port in ports:
            switch = self._network.switches[port.device]
            for carrier in switch.carriers(port.name):
                if Port(port.device, carrier) not in self._network.linked:
                    found += switch.port_vlans[carrier]
        return found

    def findings(self) -> Iterator[Finding]:
        """Report the open meetings, once for each set of parties and cause."""
        alike: dict[tuple[int, Cause], list[Meeting]] = defaultdict(list)
        for meeting in self.open:
            alike[meeting.parties, meeting.cause].append(meeting)
        for (parties, cause), meetings in alike.items():
            names = self._reach.parties.names(parties)
            sources = dict.fromkeys(chain.from_iterable(meeting.sources for meeting in meetings))
            ports = set(map(self._whole, chain.from_iterable(meeting.ports for meeting in meetings)))
            yield Finding(
                Rule.SHARED_PORT,
                f"{listed(names)} meet at the edge, in {counted(len(ports), 'port')}. {cause.why}",
                cause.step,
                quote(islice(sources, MOST_EVIDENCE)),
                sender=names[0] if len(names) == 2 else MANY,
                receiver=names[1] if len(names) == 2 else MANY,
                senders=tuple(names),
                receivers=tuple(names),
            )

    def declarations(self) -> Iterator[Declaration]:
        """List the hypervisors, each with the tenants that it is trusted with."""
        for index, port in enumerate(self._policy.spec.hypervisors):
            names = self._reach.parties.names(self.parties_at.get(self._whole(port), 0))
            text = f"The host in {port} keeps {listed(names) or 'tags'} apart."
            yield self._policy.declaration("hypervisors", (index,), text, applied_if(names), tuple(names))
