"""OSPF, EIGRP, RIP and IS-IS: where they seek neighbours, and what they hold of their own."""

from dataclasses import dataclass, field
from functools import partial

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import EVERYTHING, FAMILIES, Prefix, parse_ip, parse_masked, parse_prefix
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.igp import IgpReader
from fabric.platforms.common.reader import Fields, Reader
from fabric.platforms.ios import names
from fabric.platforms.ios.parse_routes import classful


@dataclass(slots=True)
class _Instance:
    """A `router` section, or one of its address families, which is taken to inherit no `passive-interface`."""

    protocol: str
    name: str | None
    vrf: str
    families: tuple[int, ...]
    header: Source
    level: str = "level-1-2"
    passive: dict[str, bool] = field(default_factory=dict)
    networks: list[tuple[Prefix, Source]] = field(default_factory=list)
    originated: list[tuple[Prefix, Source]] = field(default_factory=list)

    def is_silent(self, interface: str) -> bool:
        # A passive RIP port still listens.
        return self.protocol != "rip" and self.passive.get(interface, self.passive.get("default", False))


class Igps(IgpReader):
    """Reads the `router` sections of IGPs. Their lines on interfaces are read as on other platforms."""

    def __init__(self, reader: Reader) -> None:
        super().__init__(reader, names.expand, implicit_vrfs=True)
        self._instances: list[_Instance] = []

    def read(self, fields: Fields, header: Source, line: Line) -> None:
        """Reads a `router` section."""
        protocol, vrf = fields["protocol"], names.vrf(fields["vrf"]) if "vrf" in fields else f.DEFAULT_VRF
        families: tuple[int, ...] = FAMILIES if protocol in ("ospfv3", "isis") else (4,)
        if "ip" in fields:
            protocol, families = protocol.replace("ospf", "ospfv3"), (6,)
        self._open(_Instance(protocol, fields.get("instance"), vrf, families, header), line)

    def _open(self, instance: _Instance, line: Line) -> None:
        self._instances.append(instance)
        self.reader.visit(line.children, partial(self._read_line, instance, None), instance.header)

    def _read_line(
        self, instance: _Instance, port: str | None, rule: str, fields: Fields, source: Source, line: Line
    ) -> None:
        match rule:
            case "family" if instance.protocol != "isis":
                vrf, version = names.vrf(fields["vrf"]) if "vrf" in fields else f.DEFAULT_VRF, int(fields["version"])
                inner = _Instance(instance.protocol, instance.name, vrf, (version,), source)
                # Named EIGRP runs IPv6 on every interface of the VRF.
                if (instance.protocol, version) == ("eigrp", 6):
                    inner.networks.append((EVERYTHING[6], source))
                self._open(inner, line)
            case "family" | "topology":
                self.reader.visit(line.children, partial(self._read_line, instance, None), source)
            case "port":
                self.reader.visit(line.children, partial(self._read_line, instance, _port(fields["name"])), source)
            case "vrf":
                instance.vrf = names.vrf(fields["name"])
            case "passive":
                instance.passive[port or _port(fields["name"])] = not fields["no"]
            case "network":
                instance.networks.append((_covered(fields), source))
            case "level":
                instance.level = fields["level"]
            case "default_route":
                instance.originated += ((EVERYTHING[family], source) for family in instance.families)
            case "summary" if "not-advertise" not in fields["options"].split():
                text = fields["prefix"]
                prefix = parse_masked(text, fields["mask"]) if "mask" in fields else parse_prefix(text)
                instance.originated.append((prefix, source))

    def finish(self) -> None:
        """States the adjacencies and the IGPs' own routes. Call it once interfaces, BGP and routes are stated."""
        facts, add = list(self.reader.device.facts), self.reader.add
        vrfs = {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
        exporting = {
            fact.instance.name for fact in facts if isinstance(fact, f.Redistribute) and fact.protocol == "igp"
        }
        prefixes = _prefixes(facts)
        for interface in (fact for fact in facts if isinstance(fact, f.Interface)):
            name = interface.interface
            vrf, port = vrfs.get(name, f.DEFAULT_VRF), self._ports[name]
            for prefix, source in port.summaries:
                add(f.IgpOriginate(vrf, prefix), source)
            for instance, source in self._running_on(name, vrf, prefixes.get(port.lender or name, [])):
                if interface.kind != "loopback" and not instance.is_silent(name):
                    add(f.IgpAdjacency(name), source)
                # `redistribute` takes the subnets that an IGP runs on along with its routes.
                if vrf in exporting and f.Shutdown(name) not in self.reader.device.facts:
                    for subnet in _subnets(prefixes.get(name, []), instance.families):
                        add(f.IgpOriginate(vrf, subnet), source)
        for instance in self._instances:
            self._state_own_routes(instance, facts)

    def _state_own_routes(self, instance: _Instance, facts: list[f.Fact]) -> None:
        own = list(instance.originated)
        # A router of both levels sets the attached bit, from which level 1 routers make a default route.
        if instance.protocol == "isis" and instance.level == "level-1-2":
            own += ((EVERYTHING[family], instance.header) for family in FAMILIES)
        # EIGRP and RIP take a static route to an interface for a connected one.
        if instance.protocol in ("eigrp", "rip"):
            for route in facts:
                if isinstance(route, f.StaticRoute) and route.vrf == instance.vrf and not route.next_hop:
                    own += ((route.prefix, line) for network, line in instance.networks if network.covers(route.prefix))
        for prefix, source in own:
            self.reader.add(f.IgpOriginate(instance.vrf, prefix), source)

    def _running_on(self, name: str, vrf: str, addresses: list[f.Fact]) -> list[tuple[_Instance, Source]]:
        """Returns the instances that run on an interface, each with the line that makes it so."""
        found: list[tuple[_Instance, Source]] = []
        own = [instance for instance in self._instances if instance.vrf == vrf]
        for (protocol, number), source in self._ports[name].instances.items():
            named = [instance for instance in own if (instance.protocol, instance.name) == (protocol, number)]
            found += ((instance, source) for instance in named or [_Instance(protocol, number, vrf, FAMILIES, source)])
        for instance in own:
            for network, source in instance.networks:
                if any(_may_lie_in(network, address) for address in addresses):
                    found.append((instance, source))
            # IS-IS announces a passive interface that it does not run on.
            if instance.protocol == "isis" and instance.is_silent(name):
                found.append((instance, instance.header))
        return found


def _port(name: str) -> str:
    return name if name == "default" else names.canonical(name)


def _covered(fields: Fields) -> Prefix:
    """Returns the prefix of a `network` statement. IOS takes a netmask for its wildcard; one with holes is widened."""
    if "wildcard" not in fields:
        return classful(fields["prefix"])
    return parse_ip(fields["prefix"]).subnet(32 - parse_ip(fields["wildcard"]).value.bit_length())


def _prefixes(facts: list[f.Fact]) -> dict[str, list[f.Fact]]:
    """Returns the facts that give each interface an address."""
    found: dict[str, list[f.Fact]] = {}
    for fact in facts:
        if isinstance(fact, f.Address | f.LearnedAddress | f.IpEnabled):
            found.setdefault(fact.interface, []).append(fact)
    return found


def _may_lie_in(network: Prefix, address: f.Fact) -> bool:
    if isinstance(address, f.Address):
        return network.holds(address.address)
    return isinstance(address, f.LearnedAddress | f.IpEnabled) and address.family == network.family


def _subnets(addresses: list[f.Fact], families: tuple[int, ...]) -> list[Prefix]:
    found = []
    for fact in addresses:
        if isinstance(fact, f.LearnedAddress) and fact.family in families:
            found.append(EVERYTHING[fact.family])
        elif isinstance(fact, f.Address) and fact.kind == "own" and not fact.address.link_local:
            found += [fact.address.subnet(fact.length)] if fact.address.family in families else []
    return found
