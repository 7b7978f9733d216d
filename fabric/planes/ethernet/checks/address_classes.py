"""Classes of addresses that the switches treat alike, so that `groups` checks each pair of them once."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from fabric.intent.design import Design, Network, Tenant
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import parse_ip
from fabric.model.packets import Interval
from fabric.planes.ethernet.analysis import headers
from fabric.planes.ethernet.analysis.enforcement import PortEndpoint, PortPolicy

# The two ends of what a default route must cover.
_FAR_AWAY = {4: ("1.0.0.0", "223.255.255.255"), 6: ("2000::", "3fff:ffff::")}


class AddressRange(NamedTuple):
    """One range of addresses, with the port that it is behind. A service or the outside has no port of the tenant's."""

    addresses: Interval
    label: str
    endpoint: PortEndpoint | None


@dataclass(slots=True)
class AddressClass:
    """Addresses of one group and network whose ports are alike. `on_link` ones cannot be routed."""

    group: str
    network: Network | None
    on_link: bool
    port_policy: PortPolicy
    ranges: list[AddressRange] = field(default_factory=list)
    # Behind a gateway: the networks that it serves. None is all.
    served: tuple[str, ...] | None = None

    def first_in(self, interval: Interval) -> AddressRange | None:
        """The first of the ranges that overlaps the interval."""
        index = bisect_left(self.ranges, interval[0], key=lambda address_range: address_range.addresses[1])
        if index < len(self.ranges) and p.overlap(self.ranges[index].addresses, interval):
            return self.ranges[index]
        return None

    @property
    def hull(self) -> Interval:
        """The one interval from its first address to its last."""
        return self.ranges[0].addresses[0], self.ranges[-1].addresses[1]


def outside_classes(design: Design, tenant: Tenant, family: int) -> Iterator[AddressClass]:
    """Yields a class for each partner and for the outside. They admit all: only the tenant's ports are checked."""
    admits = PortPolicy((headers.whole(family),), (headers.whole(family),))
    for partner in tenant.partners:
        ranges = []
        for network in design.tenants[partner.name].networks_named(partner.theirs):
            for member in network.members:
                if family in member.addresses:
                    address = member.addresses[family].value
                    ranges.append(AddressRange((address, address), member.nic.label, None))
        if ranges:
            yield AddressClass(partner.name, None, False, admits, sorted(ranges))
    for gateway in tenant.gateways:
        label = "the gateway" if gateway.announce is None else gateway.name
        ranges = [AddressRange((value, value), label, None) for value in behind(tenant, gateway, family)]
        if ranges:
            yield AddressClass(tenant.name, None, False, admits, ranges, gateway.announce)


def behind(tenant: Tenant, gateway: Network, family: int) -> list[int]:
    """Picks addresses that stand for what lies behind a gateway. Nothing is sent to them."""
    rivals = tenant.source_prefixes(family)
    rivals += tenant.partner_prefixes(family)
    accepted = list(chain.from_iterable(other.accepted(family) for other in tenant.gateways))
    found = set()
    for prefix in gateway.accepted(family):
        longer = [own for own in accepted if own.length > prefix.length]
        ends = [prefix.first, prefix.last] if prefix.length else [parse_ip(far).value for far in _FAR_AWAY[family]]
        # Another route of the VRF may take an address, with every right.
        found |= {value for value in ends if not any(own.first <= value <= own.last for own in (*rivals, *longer))}
    return sorted(found)


def on_link_addresses(network: Network, family: int, direction: f.Direction) -> list[Interval]:
    """The link-local, multicast and broadcast addresses that a host on a VLAN has besides its own."""
    if network.routed:
        return []
    spans = []
    if family == 6:
        spans.append(headers.span(p.LINK_LOCAL))
    if direction == "out":
        spans.append(headers.span(p.MULTICAST[family]))
    if direction == "out" and family == 4:
        spans.append((p.BROADCAST.last, p.BROADCAST.last))
        spans += ((subnet.last, subnet.last) for subnet in network.subnets(4))
    return spans
