"""Whether one port's frames, IPv4 packets and IPv6 packets get to another port, and if not, where they stop."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, product

from fabric.analysis.search import Hop, Path
from fabric.explain.answers import Answer
from fabric.explain.hosts import AskedHost
from fabric.findings.finding import quote_path
from fabric.findings.rules import Verdict
from fabric.intent.design import Design
from fabric.model.ip import Ip
from fabric.planes.ethernet.analysis import headers
from fabric.planes.ethernet.analysis.enforcement import Enforcement
from fabric.planes.ethernet.analysis.network import EthernetFabric as Fabric
from fabric.planes.ethernet.analysis.switch import L3Interface
from fabric.planes.ethernet.analysis.tables import Exit, VrfRib
from fabric.planes.ethernet.checks import address_classes
from fabric.planes.ethernet.checks.attachment import NicAttachments
from fabric.planes.ethernet.explain import traffic
from fabric.planes.ethernet.explain.nics import NicInNetwork, nics_in_networks
from fabric.planes.ethernet.explain.paths import PacketPath, PathSearch
from fabric.planes.ethernet.explain.traffic import IntendedTraffic, PassingTraffic

_FAMILY = {"l2": None, "ipv4": 4, "ipv6": 6}


class EthernetAnswers:
    """Answers for the Ethernet ports of two hosts. `nic_ends` has each host's NICs, once for each of their networks."""

    def __init__(self, design: Design, fabric: Fabric, ends: tuple[AskedHost, AskedHost]) -> None:
        self._fabric, self._filters = fabric, Enforcement(fabric.tables)
        self.nic_ends = {host.label: nics_in_networks(design, fabric, host) for host in ends}
        nic_ends, backward = list(chain.from_iterable(self.nic_ends.values())), fabric.segments.reversed_edges()
        self._may = {nic_end: PathSearch(fabric, backward, nic_end, sure=False) for nic_end in nic_ends}
        self._must = {nic_end: PathSearch(fabric, backward, nic_end, sure=True) for nic_end in nic_ends}
        attachment = NicAttachments(fabric, {})
        tenants = {nic_end.tenant.name: nic_end.tenant for nic_end in nic_ends if nic_end.tenant}
        self._gateways: set[tuple[int, str, int]] = set()
        for tenant in tenants.values():
            for end in attachment.check(tenant):
                self._gateways.update((id(end.network), end.member.nic.label, family) for family in end.l3_interfaces)

    def answers(self, plane: str, sender: AskedHost, receiver: AskedHost) -> Iterator[Answer]:
        """Yield an answer for each pair of the sender's and the receiver's ports."""
        family = _FAMILY[plane]
        for one, other in product(self.nic_ends[sender.label], self.nic_ends[receiver.label]):
            intended = traffic.intended_traffic(one, other, family)
            yield self._packets(one, other, family, intended) if family else self._frames(one, other, intended)

    def _frames(self, one: NicInNetwork, other: NicInNetwork, intended: IntendedTraffic) -> Answer:
        near, far = self._may[one], self._may[other]
        if path := near.bridged(far):
            sure = bool(self._must[one].bridged(self._must[other])) and self._carried(one, other)
            return _can(one, other, intended, "They share a segment.", path, sure)
        reason = self._unplugged(one, other) or "No VLAN, VNI or link joins their segments."
        return _cannot(one, other, intended, reason, near.port_lines() + far.port_lines())

    def _carried(self, one: NicInNetwork, other: NicInNetwork) -> bool:
        """Whether the switches of both ports surely exchange EVPN routes, and have no outage in their VRFs or VLANs.

        The analysis takes all EVPN speakers to hear each other, which a path that must work cannot.
        """
        cabled_vlans = [*one.cabled_vlans, *other.cabled_vlans]
        switches = {cabled_vlan.switch for cabled_vlan in cabled_vlans}
        vrfs = {l3_interface.vrf for l3_interface in (*self._must[one].l3_interfaces, *self._must[other].l3_interfaces)}
        vlans = {cabled_vlan.port_vlan.node.key for cabled_vlan in cabled_vlans}
        outages = chain.from_iterable(switch.device.outages for switch in switches)
        dropping = any(outage.place in vrfs or outage.place in vlans for outage in outages)
        return len({self._fabric.peers.evpn_group(switch) for switch in switches}) == 1 and not dropping

    def _packets(self, one: NicInNetwork, other: NicInNetwork, family: int, intended: IntendedTraffic) -> Answer:
        near, far, address = self._may[one], self._may[other], other.addresses.get(family)
        related = traffic.past_ports(one, other)
        if (one.tenant is other.tenant or intended.allowed) and self._are_in_two_fabrics(one, other):
            reason = "Their switches exchange no EVPN routes, and no link joins their fabrics."
            return _cannot(one, other, intended, reason, near.port_lines() + far.port_lines())
        if behind := _behind(one, other, family):
            return self._to_gateway(one, other, behind, intended)
        if path := near.bridged(far):
            sure, route = bool(self._must[one].bridged(self._must[other])), None
            reason = "They share a segment, which carries both families."
        elif route := near.routed(far, family, address, related):
            surely = self._must[one].routed(self._must[other], family, address, related)
            sure = bool(surely) and (id(one.network), one.nic.label, family) in self._gateways
            route = surely or route
            path, reason = route.path, "Routes lead there."
            if self._has_vlan_acl(route, family):
                sure, reason = False, "Routes lead there, through the ACL of a VLAN interface, which may drop some."
        elif not intended.allowed and (route := near.routed(far, family, None, related)):
            # This is how `verify` sees it too: a host can take any address of its segment.
            first, last = (Ip(family, value) for value in route.destinations)
            span = f"{first}" if first == last else f"{first} to {last}"
            return _can(
                one, other, intended, f"Packets for {span} get to its segment, and it can take them.", route.path
            )
        else:
            return self._no_route(one, other, family, intended)
        answer = _can(one, other, intended, reason, path, sure and self._carried(one, other))
        if not related or one.is_gateway or other.is_gateway:
            return answer
        passing = traffic.passing(
            self._filters, one, other, family, route is None, [*near.l3_interfaces, *far.l3_interfaces]
        )
        return _filtered(answer, passing, intended, family)

    def _are_in_two_fabrics(self, one: NicInNetwork, other: NicInNetwork) -> bool:
        """Whether the switches bear out that the two are in different fabrics.

        The analysis takes all EVPN speakers to hear each other. That is the safe side between tenants, and only there.
        """
        if not (one.tenant and one.cabled_vlans and other.cabled_vlans and traffic.in_different_fabrics(one, other)):
            return False
        fabric_of, group_of = one.tenant.fabrics.get, self._fabric.peers.evpn_group
        near, far = ({group_of(vlan.switch) for vlan in end.cabled_vlans} for end in (one, other))
        crossing = (link for link in self._fabric.links if fabric_of(link.one.device) != fabric_of(link.other.device))
        return near.isdisjoint(far) and not any(crossing)

    def _to_gateway(
        self, one: NicInNetwork, other: NicInNetwork, behind: list[Ip], intended: IntendedTraffic
    ) -> Answer:
        """A named gateway stands for what lies behind it, so the answer is the worst for any such address."""
        near, far, family = self._may[one], self._may[other], behind[0].family
        assert other.network
        link = self._must[one].routed(self._must[other], family, other.addresses.get(family), True)
        sure = bool(link) and (id(one.network), one.nic.label, family) in self._gateways and self._carried(one, other)
        reason = "Routes lead there, while the gateway announces them." if other.network.bgp else "Routes lead there."
        answers = []
        for address in behind:
            if path := near.routed_out(far, address):
                passing = traffic.passing_out(self._filters, one, other, address)
                answers.append(_filtered(_can(one, other, intended, reason, path, sure), passing, intended, family))
                continue
            why = self._unplugged(one, other) or f"No route for {address} leads over this link."
            answers.append(_cannot(one, other, intended, why, near.port_lines() + far.port_lines()))
        return min(answers, key=lambda answer: (answer.verdict != "fail", answer.verdict == "pass"))

    def _no_route(self, one: NicInNetwork, other: NicInNetwork, family: int, intended: IntendedTraffic) -> Answer:
        near, far, address = self._may[one], self._may[other], other.addresses.get(family)
        there = (
            *far.port_lines(),
            *(
                Hop(f"which is in VRF {l3_interface.vrf}", l3_interface.sources)
                for l3_interface in far.l3_interfaces[:1]
            ),
        )
        if reason := self._unplugged(one, other):
            return _cannot(one, other, intended, reason, near.port_lines() + far.port_lines())
        if not (near.l3_interfaces and far.l3_interfaces):
            reason = (
                f"They share no segment, and nothing routes for the {'receiver' if near.l3_interfaces else 'sender'}."
            )
            return _cannot(one, other, intended, reason, near.port_lines() + far.port_lines())
        at, path = near.astray(family, address, traffic.past_ports(one, other))
        if isinstance(at, VrfRib):
            reason = f"VRF {at.vrf} has no IPv{family} route to it."
            if family not in at.forwards:
                reason = f"VRF {at.vrf} does not route IPv{family}."
            path += (Hop("and no further", (at.switch.device.absence(f"nothing forwards {address or 'to it'}"),)),)
        elif isinstance(at, L3Interface):
            reason = f"In VRF {at.vrf}, its address leads somewhere else."
        elif isinstance(at, Exit):
            reason = "No route inside the fabric leads there. Its address is sent to a router outside."
        else:
            reason, path = (
                "An ACL drops every packet for it.",
                near.port_lines() + self._bindings(near.l3_interfaces, family),
            )
        answer = _cannot(one, other, intended, reason, path + there)
        # For two tenants, `verify` says whether their exits may meet.
        if isinstance(at, Exit) and one.tenant is other.tenant:
            return replace(answer, answer="unproven", verdict="fail" if intended.needed else "unproven")
        return answer

    def _bindings(self, l3_interfaces: list[L3Interface], family: int) -> Path:
        found = (
            (l3_interface, self._fabric.tables.of(l3_interface).acls.bindings.get((l3_interface.name, family, "in")))
            for l3_interface in l3_interfaces[:2]
        )
        return tuple(Hop("the ACL", l3_interface.switch.cite(binding)) for l3_interface, binding in found)

    def _has_vlan_acl(self, route: PacketPath, family: int) -> bool:
        """Whether the path enters or leaves by an SVI that has an ACL.

        Of such an ACL, the analysis knows only which destinations it stops altogether.
        """
        ends = (
            (l3_interface, way)
            for l3_interface, way in ((route.first, "in"), (route.last, "out"))
            if l3_interface.node.kind == "vlan"
        )
        return any(
            (l3_interface.name, family, way) in self._fabric.tables.of(l3_interface).acls.bindings
            for l3_interface, way in ends
        )

    def _unplugged(self, one: NicInNetwork, other: NicInNetwork) -> str | None:
        for who, nic_end, plugged in (
            ("sender", one, one.cabled_vlans),
            ("receiver", other, other.cabled_vlans or other.taps),
        ):
            if not plugged:
                switches = (self._fabric.switches.get(cable.device) for cable in nic_end.nic.cables)
                if any(switch is None or switch.device.gaps for switch in switches):
                    return f"The {who}'s switch was not read whole."
                return f"The {who}'s port is shut down, or does not carry the network."
        return None


def _behind(one: NicInNetwork, other: NicInNetwork, family: int) -> list[Ip]:
    """The addresses that stand for what lies behind `other`, if it is a named gateway of the sender's tenant."""
    tenant, gateway = other.tenant, other.network
    if (
        not (tenant and gateway and one.network)
        or one.tenant is not tenant
        or one.is_gateway
        or gateway.announce is None
    ):
        return []
    if not one.network.has_gateway or family not in one.addresses:
        return []
    return [Ip(family, value) for value in address_classes.behind(tenant, gateway, family)]


def _can(
    one: NicInNetwork, other: NicInNetwork, intended: IntendedTraffic, reason: str, path: Path, sure: bool = False
) -> Answer:
    verdict: Verdict = "pass"
    if not intended.allowed:
        verdict = "fail"
    elif intended.needed and not sure:
        verdict = "unproven"
    return Answer(((one.label, other.label),), "can", reason, intended.text, verdict, quote_path(path), sure=sure)


def _cannot(one: NicInNetwork, other: NicInNetwork, intended: IntendedTraffic, reason: str, path: Path) -> Answer:
    verdict: Verdict = "fail" if intended.needed else "pass"
    return Answer(((one.label, other.label),), "cannot", reason, intended.text, verdict, quote_path(path))


def _filtered(answer: Answer, passing: PassingTraffic, intended: IntendedTraffic, family: int) -> Answer:
    """Narrow an answer that found a path to the packets that the ports' filters let pass."""
    may, needed = passing.may, intended.allowed if intended.needed else []
    open_to_all = not traffic.beyond([headers.whole(family)], may, family)
    verdict: Verdict = "pass"
    sure = answer.sure and not traffic.beyond(may, passing.must, family)
    if traffic.beyond(may, intended.allowed, family) or traffic.beyond(needed, may, family):
        verdict = "fail"
    elif needed and not (answer.sure and not traffic.beyond(needed, passing.must, family)):
        verdict = "unproven"
    if open_to_all and verdict == "pass":
        return replace(answer, verdict=verdict, sure=sure)
    answer = replace(answer, verdict=verdict, sure=sure, evidence=answer.evidence + quote_path(passing.lines))
    answer = replace(answer, filtered=not open_to_all)
    if not traffic.beyond(may, [], family):
        reason = "There is a path, and the filters on their ports stop the traffic."
        return replace(answer, answer="cannot", reason=reason, sure=False)
    return answer if open_to_all else replace(answer, only=tuple(traffic.describe(may, family)))
