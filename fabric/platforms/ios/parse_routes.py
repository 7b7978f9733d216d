"""Static routes, and the three ways in which one leaves its VRF: `global`, an interface, and a VASI pair."""

from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import Ip, Prefix, parse_ip
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.reader import Fields, Reader, family_of
from fabric.platforms.common.static_routes import RouteSyntax
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_interfaces import Interfaces

_EGRESS = "nexthop-vrf"
_ROUTES = RouteSyntax(names.canonical, egress=_EGRESS, labels=("tag", "name"))
_NEVER_INSTALLED = 255


def classful(text: str) -> Prefix:
    """Returns the class A, B or C network that a `network` statement with no mask means."""
    address: Ip = parse_ip(text)
    if not address.value:
        return address.subnet(0)
    first_octet = address.value >> 24
    if first_octet < 128:
        return address.subnet(8)
    return address.subnet(16 if first_octet < 192 else 24)


class StaticRoutes:
    """Reads `ip route` and `ipv6 route` lines into facts."""

    def __init__(self, reader: Reader, interfaces: Interfaces) -> None:
        self.reader, self._interfaces = reader, interfaces
        self._routes: list[tuple[f.StaticRoute, Source]] = []

    def read(self, fields: Fields, source: Source, line: Line) -> None:
        """Reads one route. It waits for `finish`, as its interface may come later."""
        written, vrf = fields["rest"].split(), f.DEFAULT_VRF
        if written[0] == "vrf" and written[1:]:
            vrf, written = names.vrf(written[1]), written[2:]
        words: list[str] = []
        for word in written:
            is_value = bool(words) and words[-1] in ("name", _EGRESS)
            if word == "global" and not is_value:
                words += (_EGRESS, f.DEFAULT_VRF)
            elif word != "permanent" or is_value:
                words.append(word)
        route = _ROUTES.read(vrf, family_of(fields), iter(words))
        self._routes.append((replace(route, tracked=route.tracked or route.distance >= _NEVER_INSTALLED), source))

    def finish(self) -> None:
        """States the routes. Call it once the interfaces are stated."""
        interfaces = self._interfaces
        pairs = [fact for fact in self.reader.device.facts if isinstance(fact, f.Interface) and self._across(fact)]
        for route, source in self._routes:
            ways_out = [route.interface] if route.interface else []
            if pairs and route.next_hop and not ways_out:
                ways_out = interfaces.toward(route.egress_vrf or route.vrf, route.next_hop)
            if crossing := [pair for pair in pairs if pair.interface in ways_out]:
                route = replace(route, next_hop=None, interface=None, egress_vrf=self._across(crossing[0]))
            elif route.interface and route.next_hop and interfaces.vrf_of(route.interface) != route.vrf:
                route = replace(route, egress_vrf=interfaces.vrf_of(route.interface))
            self.reader.add(route, source)
        for pair in pairs:
            # Whatever is sent to the pair's own subnet comes out at its other end, where NAT may have such an address.
            for subnet in interfaces.subnets(pair.interface):
                onward = f.StaticRoute(interfaces.vrf_of(pair.interface), subnet, egress_vrf=self._across(pair))
                self.reader.add(onward, *self.reader.device.facts[pair])

    def _across(self, interface: f.Interface) -> str | None:
        """Returns the VRF at the other end of a VASI interface, if both ends are up."""
        other = names.other_end(interface.interface)
        if other and self._interfaces.is_up(interface.interface) and self._interfaces.is_up(other):
            return self._interfaces.vrf_of(other)
        return None
