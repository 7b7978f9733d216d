"""DHCP relays that go from a relay VLAN, as fabctl's do. Any other relay is not fabctl's, and no push touches it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain

from fabric.importer.draft import Draft, DraftOwner, prefixes_of
from fabric.importer.edge_ports import EdgePort
from fabric.importer.own_filters import OwnFilters
from fabric.importer.pins import Pins
from fabric.importer.segments import Segment
from fabric.importer.tenant_prefixes import USUAL_LENGTH
from fabric.intent.design import RELAY_NETWORK
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.device import Port
from fabric.model.ip import BITS, FAMILIES, Ip, Prefix
from fabric.planes.ethernet.analysis.switch import L3Interface, SwitchIndex


class Relays:
    """Finds each owner's relay VLAN, which is then in `vlans`, and writes the keys of the networks that use one."""

    def __init__(self, switches: Mapping[str, SwitchIndex], segments: list[Segment], edges: list[EdgePort]) -> None:
        self._relays: dict[Port, list[f.DhcpRelay]] = defaultdict(list)
        self._used_at_home: set[Port] = set()
        for name, switch in switches.items():
            for relay in switch.all(f.DhcpRelay):
                self._relays[Port(name, relay.interface)].append(relay)
                client = switch.l3_interfaces.get(relay.interface)
                if relay.via and client and client.vrf == relay.server_vrf:
                    self._used_at_home.add(Port(name, relay.via))
        with_hosts = set[Segment]().union(*(edge.segments for edge in edges))
        self.vlans: dict[DraftOwner, Segment] = {}
        self._owner_of: dict[Port, DraftOwner] = {}
        for segment in segments:
            owner = segment.owner
            if owner and owner not in self.vlans and segment not in with_hosts and self._is_relay_vlan(owner, segment):
                self.vlans[owner] = segment
                self._owner_of |= dict.fromkeys(map(_port, segment.l3_interfaces), owner)

    def _is_relay_vlan(self, owner: DraftOwner, segment: Segment) -> bool:
        kinds: set[str] = set()
        for svi in segment.l3_interfaces:
            kinds.update(fact.kind for fact in svi.addresses)
        if kinds != {"own"} or not segment.vni or segment.name not in ("", _label(owner)):
            return False
        if self._used_at_home.intersection(map(_port, segment.l3_interfaces)):
            return True
        # A DHCP service has the VLAN before anyone relays to it, but only if fabctl has made it.
        return owner.is_service and owner.has_own_filters

    def add(self, draft: Draft, pins: Pins, filters: OwnFilters) -> None:
        """Hold the relay VLANs' IDs and addresses, and write `dhcp` and `dhcp_relay`."""
        for owner, segment in self.vlans.items():
            guards = (filters.guard(owner.name, Port(row.device, row.bond or row.port)) for row in owner.rows[:1])
            _hold(owner, segment, pins, [rule.destination for rule in chain.from_iterable(guards)])
            if owner.is_service:
                owner.keys["dhcp"] = True
        for owner in draft.owners.values():
            for name, keys in owner.networks.items():
                far, servers = self._servers(owner.l3_interfaces[name])
                if far is owner or (far and far.is_service):
                    families = {prefix.family for prefix in prefixes_of(keys)}
                    by_name = far is not owner and _are_its_hosts(far, servers, families)
                    keys["dhcp_relay"] = [far.name] if by_name else list(map(str, servers))
                    owner.relays_to[name] = far.name

    def _servers(self, l3_interfaces: Iterable[L3Interface]) -> tuple[DraftOwner | None, list[Ip]]:
        found: dict[DraftOwner, set[Ip]] = defaultdict(set)
        for port in map(_port, l3_interfaces):
            for relay in self._relays.get(port, ()):
                if owner := self._owner_of.get(Port(port.device, relay.via or "")):
                    found[owner].add(relay.server)
        return next(((owner, sorted(servers)) for owner, servers in found.items()), (None, []))


def _port(l3_interface: L3Interface) -> Port:
    return Port(l3_interface.switch.name, l3_interface.name)


def _label(owner: DraftOwner) -> str:
    return f"{owner.name}-{RELAY_NETWORK}"


def _hold(owner: DraftOwner, segment: Segment, pins: Pins, named: list[Prefix]) -> None:
    """No key pins a relay VLAN, so only the lock has it."""
    places = [(device, f.Subject("vlan", str(vlan))) for device, vlan in segment.vlans.items()]
    owner.hold_ids(RELAY_NETWORK, pins.of(places))
    for device, vlan in segment.vlans.items():
        owner.held[Key(owner.name, "vlan", f"{RELAY_NETWORK} {device}")] = str(vlan)
    for svi in segment.l3_interfaces:
        for _, fact in svi.subnets():
            subnet = _subnet_of(fact, named)
            family = f"ipv{subnet.family}"
            first = owner.held.setdefault(Key(owner.name, "prefix", f"{RELAY_NETWORK} {family}"), str(subnet))
            if first != str(subnet):
                owner.held[Key(owner.name, "prefix", f"{RELAY_NETWORK} {subnet} {family}")] = str(subnet)
            owner.held[Key(owner.name, "address", f"{RELAY_NETWORK} {svi.switch.name} {family}")] = str(fact.address)
    owner.l3_interfaces[RELAY_NETWORK] = segment.l3_interfaces


def _subnet_of(own: f.Address, named: list[Prefix]) -> Prefix:
    """A Linux leaf has its address with no subnet. Then a guard may name that, or it has the usual length."""
    family = own.address.family
    if own.length < BITS[family]:
        return own.address.subnet(own.length)
    lengths = (prefix.length for prefix in named if prefix.length and prefix.holds(own.address))
    return own.address.subnet(max(lengths, default=USUAL_LENGTH[family]))


def _are_its_hosts(service: DraftOwner, servers: list[Ip], families: set[int]) -> bool:
    """Whether the servers are the one host of a service's one network. If so, its addresses are pinned.

    With several hosts, no config says which has which address.
    """
    labels = {f"{row.host}:{row.nic}" for row in service.rows}
    if len(labels) != 1 or len(service.networks) != 1:
        return False
    (label,), (keys,) = labels, service.networks.values()
    prefixes = prefixes_of(keys)
    served = [family for family in FAMILIES if family in families and keys[f"ipv{family}"] != "none"]
    if [server.family for server in servers] != served:
        return False
    if not all(any(prefix.holds(server) for prefix in prefixes) for server in servers):
        return False
    pinned = keys.setdefault("addresses", {}).setdefault(label, [])
    addresses = list(dict.fromkeys((*pinned, *map(str, servers))))
    if len({":" in address for address in addresses}) < len(addresses):
        return False
    pinned[:] = addresses
    return True
