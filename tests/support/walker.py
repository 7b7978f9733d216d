"""A second opinion: walk one packet at a time through the configs that fabctl renders.

It shares no code with the parser or the analysis, knows only the rendered lines, and is slow and plain.
"""

import ipaddress
import re
from functools import cache

ip_address, ip_interface, ip_network = map(cache, (ipaddress.ip_address, ipaddress.ip_interface, ipaddress.ip_network))
FAR_AWAY = {4: ip_address("203.0.113.9"), 6: ip_address("2001:db8::9")}


@cache
def _tree(text):
    root = {}
    stack = [(-1, root)]
    for line in text.splitlines():
        if line.strip() not in ("", "!"):
            depth = len(line) - len(line.lstrip())
            while stack[-1][0] >= depth:
                stack.pop()
            stack.append((depth, stack[-1][1].setdefault(line.strip(), {})))
    return root


def _all(section, pattern):
    matches = filter(None, map(re.compile(pattern).fullmatch, section))
    return [match.groups() if match.re.groups > 1 else match[1] for match in matches]


def _one(section, pattern, default=None):
    return [default, *_all(section, pattern)][-1]


class Walker:
    def __init__(self, configs):
        self.configs = {name: _tree(text) for name, text in configs.items()}
        self.table = cache(self._table)
        self.floods = cache(self._floods)
        self.route = cache(self._route)
        self.addresses = cache(self._addresses)
        self.vrf = cache(self._vrf)
        self.own_routes = cache(lambda device, vrf: list(self._own_routes(device, vrf)))

    def bgp(self, device, instance):
        config = self.configs[device]
        return next(body for line, body in config.items() if line.startswith("router bgp")).get(instance, {})

    def vni(self, device, what):
        return _one(self.configs[device].get("interface Vxlan1", {}), rf"vxlan {what} vni (\d+)")

    def place(self, device, port, tag):
        """The VLAN or routed interface that frames with this tag enter."""
        config = self.configs[device]
        lines = config.get(f"interface {port}")
        if lines is None or "shutdown" in lines:
            return None
        if "no switchport" in lines:
            tagged = (
                x
                for x in _all(config, rf"interface ({port}\.\d+)")
                if f"encapsulation dot1q vlan {tag}" in config[f"interface {x}"]
            )
            name = next(tagged, None) if tag else port
            return name and (device, name)
        if "switchport mode trunk" in lines:
            ranges = [
                part.split("-") for part in _one(lines, r"switchport trunk allowed vlan (\S+)", "1-4094").split(",")
            ]
            vlan = str(tag or _one(lines, r"switchport trunk native vlan (\S+)", "1"))
            allowed = vlan.isdigit() and any(int(part[0]) <= int(vlan) <= int(part[-1]) for part in ranges)
        else:
            vlan, allowed = _one(lines, r"switchport access vlan (\d+)", "1"), tag is None
        return (device, f"Vlan{vlan}") if allowed and (f"vlan {vlan}" in config or vlan == "1") else None

    def _floods(self, place):
        device, name = place
        vlan = f"vlan {name.removeprefix('Vlan')}"
        own, vni = self.bgp(device, vlan), self.vni(device, vlan)
        reached = {place}
        for other, config in self.configs.items() if vni and _one(own, r"rd (\S+)") else ():
            for number in _all(config.get("interface Vxlan1", {}), rf"vxlan vlan (\d+) vni {vni}"):
                theirs = self.bgp(other, f"vlan {number}")
                imports = set(_all(own, r"route-target (?:both|import) (\S+)"))
                if _one(theirs, r"rd (\S+)") and imports & set(_all(theirs, r"route-target (?:both|export) (\S+)")):
                    reached.add((other, f"Vlan{number}"))
        return reached

    def _addresses(self, device, name):
        lines = self.configs[device].get(f"interface {name}", {})
        routed = "no switchport" in lines or not re.fullmatch(r"(Ethernet|Port-Channel)\d+", name)
        found = _all(lines, r"ip(?:v6)? address (?:virtual )?(\S+/\d+)") if routed and "shutdown" not in lines else []
        return [ip_interface(text) for text in found]

    def _vrf(self, device, name):
        return _one(self.configs[device].get(f"interface {name}", {}), r"vrf (\S+)", "default")

    def _own_routes(self, device, vrf):
        config = self.configs[device]
        for name in (x for x in _all(config, r"interface (\S+)") if self.vrf(device, x) == vrf):
            yield from ((each.network, "connected", name, None) for each in self.addresses(device, name))
        for prefix, name, hop in _all(config, rf"ip(?:v6)? route vrf {vrf} (\S+) (\S+) (\S+)"):
            if any(ip_address(hop) in each.network for each in self.addresses(device, name)):
                yield ip_network(prefix, strict=False), "static", name, ip_address(hop)

    def permits(self, device, name, prefix):
        config = self.configs[device]
        clauses = sorted(_all(config, rf"route-map {name} (\w+) (\d+)"), key=lambda clause: int(clause[1]))
        for action, number in clauses:
            matches = _all(config[f"route-map {name} {action} {number}"], r"match (\S+) address prefix-list (\S+)")
            if all(self._listed(config, kind, wanted, prefix) for kind, wanted in matches):
                return action == "permit"
        return not clauses

    @staticmethod
    def _listed(config, kind, name, prefix):
        if (kind == "ip") != (prefix.version == 4):
            return False
        rules = _all(config.get(f"{kind} prefix-list {name}", {}), r"seq \d+ permit (\S+) le (\d+)")
        return not rules or any(
            prefix.subnet_of(ip_network(x, strict=False)) and prefix.prefixlen <= int(le) for x, le in rules
        )

    def _table(self, device, vrf):
        routes = list(self.own_routes(device, vrf))
        own = self.bgp(device, f"vrf {vrf}")
        imports = set(_all(own, r"route-target import evpn (\S+)")) if _one(own, r"rd (\S+)") else set()
        for other, config in self.configs.items() if self.vni(device, f"vrf {vrf}") else ():
            for name in _all(config, r"vrf instance (\S+)"):
                theirs = self.bgp(other, f"vrf {name}")
                exports = set(_all(theirs, r"route-target export evpn (\S+)"))
                if imports & exports and _one(theirs, r"rd (\S+)") and self.vni(other, f"vrf {name}"):
                    routes += (
                        (prefix, "bgp", other, name)
                        for prefix, kind, _, _ in self.own_routes(other, name)
                        if f"redistribute {kind}" in theirs
                        and (other, name) != (device, vrf)
                        and self.permits(other, _one(theirs, r"route-target export evpn route-map (\S+)"), prefix)
                        and self.permits(device, _one(own, r"route-target import evpn route-map (\S+)"), prefix)
                    )
        return routes

    def _route(self, device, vrf, address, hops=0):
        """Each (place, next hop) at which the packet may leave."""
        config = self.configs[device]
        enabled = f"{'ip routing' if address.version == 4 else 'ipv6 unicast-routing'} vrf {vrf}"
        if hops > 4 or enabled not in config or f"vrf instance {vrf}" not in config:
            return set()
        matching = [route for route in self.table(device, vrf) if address in route[0]]
        best = max(((route[0].prefixlen, route[1] != "bgp") for route in matching), default=None)
        found = set()
        for prefix, kind, where, detail in matching:
            if (prefix.prefixlen, kind != "bgp") == best:
                found |= (
                    self.route(where, detail, address, hops + 1)
                    if kind == "bgp"
                    else {((device, where), detail or address)}
                )
        return found


def who_reaches_whom(design, configs):
    """Every (sender, receiver, plane), between the ports of all NICs in all networks."""
    walker = Walker(configs)
    ends = {}
    for tenant in design.tenants.values():
        for network in tenant.networks:
            for member in network.members:
                for device, port in member.nic.carriers:
                    place = walker.place(device, port, network.vlans[device] if network.tagged else None)
                    addresses = {
                        ip_address(str(x)): ip_address(str(network.gateway(x))) for x in member.addresses.values()
                    }
                    if place:
                        ends[tenant.name, network.name, member.nic.label, device] = place, addresses
    targets = {address for _, addresses in ends.values() for address in addresses} | set(FAR_AWAY.values())
    reached = set()

    @cache
    def receivers(place, address=None):
        return [x for x, (there, own) in ends.items() if there in walker.floods(place) and address in (None, *own)]

    for sender, (place, addresses) in ends.items():
        reached |= {(sender, x, "l2") for x in receivers(place)}
        for gateway in (x for x in addresses.values() if x in {each.ip for each in walker.addresses(*place)}):
            for target in (x for x in targets if x.version == gateway.version):
                for out, hop in walker.route(place[0], walker.vrf(*place), target):
                    reached |= {(sender, x, f"ipv{target.version}") for x in receivers(out, hop)}
    return reached
