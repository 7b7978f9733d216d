"""The prefixes and the addresses that devices show, and the SVMs, which are known by their addresses' VLANs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import product

from fabric.importer.relock.ethernet import SeenAddresses
from fabric.importer.relock.survey import RelockSurvey
from fabric.importer.relock.vlans import LiveVlan
from fabric.intent.cabling import GATEWAY_ROLE, Nic
from fabric.intent.design import GATEWAY, RELAY_NETWORK
from fabric.intent.lock import BOOT, Key
from fabric.model import facts as f
from fabric.model.device import Device, of_kind
from fabric.model.ip import BITS, FAMILIES, Ip, Prefix, parse_ip, parse_prefix
from fabric.model.server import ImexPeer
from fabric.model.storage import ArrayPort, Lif
from fabric.planes.ethernet.intent import array_ports, groups
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.storage.intent import storage

# An owner and one of its networks.
NetworkKey = tuple[str, str]


def read(survey: RelockSurvey, ethernet: SeenAddresses) -> None:
    """Add to the survey the prefixes and addresses that arrays, switches, guards and IMEX lists show."""
    members: dict[NetworkKey, dict[str, Nic]] = defaultdict(dict)
    on_switch: dict[tuple[str, int], NetworkKey] = {}
    for vlan in ethernet.vlans:
        network = on_switch[vlan.switch, vlan.number] = vlan.owner or "", vlan.network or ""
        members[network].update((nic.label, nic) for nic, _, _ in vlan.members)
    _of_svis(survey, ethernet)
    for array in of_kind(survey.devices, "array"):
        _of_an_array(survey, array, on_switch)
    for network, ports in ethernet.routed.items():
        _of_routed_ports(survey, network, ports, ethernet)
        members[network].update((nic.label, nic) for nic, _ in ports)
    _of_guards(survey, ethernet, members)
    for owner, admitted in ethernet.admitted.items():
        for family in FAMILIES:
            _of_admitted(survey, owner, family, admitted)
    _of_imex_lists(survey, members)
    _of_relays(survey, ethernet)


def _of_svis(survey: RelockSurvey, ethernet: SeenAddresses) -> None:
    segments: dict[NetworkKey, list[LiveVlan]] = defaultdict(list)
    for vlan in ethernet.vlans:
        segments[vlan.owner or "", vlan.network or ""].append(vlan)
    for (network, vlans), family in product(segments.items(), FAMILIES):
        own: list[tuple[str, Ip]] = []
        for vlan in vlans:
            own += ((vlan.switch, address) for address in vlan.own if address.family == family)
            if subnets := [subnet for subnet in vlan.subnets if subnet.family == family]:
                first, *further = _first_first(survey, network, subnets)
                _see_prefix(survey, network, first)
                for subnet in further:
                    if _has_gained(survey, network, subnet, vlans):
                        _see_further(survey, network, subnet)
        # A Linux leaf has its own address with no subnet.
        if own and network[1] == RELAY_NETWORK and not _prefix_of(survey, network, family):
            _see_prefix_around(survey, network, [address for _, address in own], ethernet.reached[network[0]])
        layout = _layout(survey, network)
        if network[1] == RELAY_NETWORK or (layout and layout.bgp) or any(vlan.peering for vlan in vlans):
            _of_leaves(survey, network, family, own)


def _of_leaves(survey: RelockSurvey, network: NetworkKey, family: int, own: list[tuple[str, Ip]]) -> None:
    """Where hosts peer with their leaves, a leaf has an address in each subnet."""
    prefixes = _prefixes_of(survey, network, family)
    for (leaf, address), prefix in product(own, prefixes):
        if prefix.holds(address):
            is_only = prefix == prefixes[0] or network[1] == RELAY_NETWORK
            _see_address(survey, network, leaf if is_only else f"{leaf} {prefix}", address)


def _first_first(survey: RelockSurvey, network: NetworkKey, prefixes: list[Prefix]) -> list[Prefix]:
    """A network's first prefix is the one that its file pins, or an old lock has. Else a switch lists it first."""
    family, layout = prefixes[0].family, _layout(survey, network)
    pinned = layout.spec.subnet(family) if layout else None
    more = layout.more_prefixes if layout else ()
    locked = survey.expected.get(Key(network[0], "prefix", f"{network[1]} ipv{family}"), ())
    return sorted(prefixes, key=lambda prefix: (prefix != pinned, str(prefix) not in locked, prefix in more))


def _has_gained(survey: RelockSurvey, network: NetworkKey, subnet: Prefix, vlans: list[LiveVlan]) -> bool:
    """Whether a secondary subnet is fabctl's, and not one that someone has added by hand."""
    layout, owner = _layout(survey, network), survey.inventory.owners.get(network[0])
    if _further_key(network, subnet) in survey.expected or (layout and subnet in layout.more_prefixes):
        return True
    if survey.complete or (owner and owner.spec.unmanaged):
        return False
    return all(subnet in vlan.subnets for vlan in vlans if vlan.vrf)


def _further_key(network: NetworkKey, prefix: Prefix) -> Key:
    return Key(network[0], "prefix", f"{network[1]} {prefix} ipv{prefix.family}")


def _see_further(survey: RelockSurvey, network: NetworkKey, prefix: Prefix, guessed: bool = False) -> None:
    survey.see(*_further_key(network, prefix), prefix, guessed)
    survey.further[network].add(prefix)


def _prefixes_of(survey: RelockSurvey, network: NetworkKey, family: int) -> list[Prefix]:
    first = _prefix_of(survey, network, family)
    further = (prefix for prefix in survey.further[network] if prefix.family == family and prefix != first)
    return [first, *sorted(further)] if first else []


def _of_relays(survey: RelockSurvey, ethernet: SeenAddresses) -> None:
    """A relay to a service by its name has the addresses of that one's hosts, and does not say which is whose."""
    named: set[str] = set()
    for layouts in survey.layouts.values():
        for client in layouts.values():
            named.update(server for server in client.dhcp_servers if isinstance(server, str))
    for service, family in product(sorted(named & ethernet.servers.keys()), FAMILIES):
        layout = next((layout for layout in survey.layouts[service].values() if layout.kind == "data"), None)
        prefixes = _prefixes_of(survey, (service, layout.name), family) if layout else []
        servers = [server for server in ethernet.servers[service] if any(prefix.holds(server) for prefix in prefixes)]
        if layout and servers:
            live = [nic.label for nic in layout.nics if service in survey.users.get(nic.host, ())]
            _deal_out(survey, (service, layout.name), live, sorted(servers))


def _see_prefix(survey: RelockSurvey, network: NetworkKey, prefix: Prefix, guessed: bool = False) -> None:
    survey.see(network[0], "prefix", f"{network[1]} ipv{prefix.family}", prefix, guessed)


def _address_key(network: NetworkKey, label: str, family: int) -> Key:
    return Key(network[0], "address", f"{network[1]} {label} ipv{family}")


def _see_address(survey: RelockSurvey, network: NetworkKey, label: str, address: Ip, guessed: bool = False) -> None:
    survey.see(*_address_key(network, label, address.family), address, guessed)


def _prefix_of(survey: RelockSurvey, network: NetworkKey, family: int) -> Prefix | None:
    value = survey.value(Key(network[0], "prefix", f"{network[1]} ipv{family}"))
    return parse_prefix(value) if value else None


def _layout(survey: RelockSurvey, network: NetworkKey) -> Layout | None:
    return survey.layouts.get(network[0], {}).get(network[1])


def _of_an_array(survey: RelockSurvey, array: Device, on_switch: dict[tuple[str, int], NetworkKey]) -> None:
    nics = {nic.name: nic for nic in array_ports.ports(survey.inventory, array.name)}
    ports = {fact.place: fact for fact in array.facts if isinstance(fact, ArrayPort) and fact.nic in nics}
    boot_svm = storage.arrays(survey.inventory)[array.name].boot_svm
    for lif in array.facts:
        if not (isinstance(lif, Lif) and (port := ports.get((lif.node, lif.port)))):
            continue
        nic = nics[port.nic]
        if network := on_switch.get((nic.cables[0].device, port.tag)):
            name = array.name + BOOT if lif.svm == boot_svm else array.name
            survey.see(network[0], "svm", name, lif.svm)
            _see_prefix(survey, network, lif.address.subnet(lif.length))
            _see_address(survey, network, nic.label, lif.address)


def _of_routed_ports(
    survey: RelockSurvey, network: NetworkKey, ports: list[tuple[Nic, f.Address]], ethernet: SeenAddresses
) -> None:
    linked: dict[int, list[Ip]] = defaultdict(list)
    for nic, fact in ports:
        family = fact.address.family
        if fact.length == BITS[family] - 1:
            linked[family].append(fact.address)
            _see_address(survey, network, nic.label, Ip(family, fact.address.value ^ 1))
        else:
            _see_prefix(survey, network, fact.address.subnet(fact.length))
    # Only its own ACL has the prefix of a gateway's links.
    named = (ethernet.reached if ports[0][0].role == GATEWAY_ROLE else ethernet.named)[network[0]]
    layout = _layout(survey, network)
    if layout:
        named = named - {prefix for prefix in layout.accept if prefix.length}
    for family, addresses in linked.items():
        grown = _grown_prefixes(survey, network, addresses, named)
        if grown:
            first, *further = _first_first(survey, network, grown)
            _see_prefix(survey, network, first)
            for prefix in further:
                _see_further(survey, network, prefix)
        else:
            _see_prefix_around(survey, network, addresses, named, _of_others(ethernet, network, family))


def _grown_prefixes(survey: RelockSurvey, network: NetworkKey, addresses: list[Ip], named: set[Prefix]) -> list[Prefix]:
    """The prefixes of a routed network that has several, where filters, old locks or its file name them."""
    layout, known = _layout(survey, network), set(named)
    if layout:
        pinned = layout.spec.subnet(addresses[0].family)
        known.update(layout.more_prefixes, [pinned] if isinstance(pinned, Prefix) else ())
    for key, value in survey.old_entries:
        if key.kind == "prefix" and (key.owner, key.name.split(" ")[0]) == network:
            known.add(parse_prefix(value))
    longest_first = sorted((prefix for prefix in known if prefix.length), key=lambda prefix: -prefix.length)
    if any(all(map(prefix.holds, addresses)) for prefix in longest_first):
        return []
    found = {next((prefix for prefix in longest_first if prefix.holds(address)), None) for address in addresses}
    return [] if None in found else sorted(filter(None, found))


def _of_others(ethernet: SeenAddresses, network: NetworkKey, family: int) -> list[Ip]:
    """An address of each other network that the switches show."""
    found: list[Ip] = []
    for vlan in ethernet.vlans:
        found += (*vlan.own, *vlan.gateways)
    for other, ports in ethernet.routed.items():
        if other != network:
            found += (fact.address for _, fact in ports)
    return [address for address in found if address.family == family]


def _see_prefix_around(
    survey: RelockSurvey, network: NetworkKey, addresses: list[Ip], named: set[Prefix], others: Collection[Ip] = ()
) -> None:
    """A filter may name the prefix. Else an old lock or the file does, or it is the usual length that has them all."""
    family, layout = addresses[0].family, _layout(survey, network)

    def fitting(prefixes: Iterable[Prefix]) -> list[Prefix]:
        return [prefix for prefix in prefixes if prefix.length and all(map(prefix.holds, addresses))]

    asked = layout.spec.subnet(family) if layout else None
    locked = map(parse_prefix, survey.expected.get(Key(network[0], "prefix", f"{network[1]} ipv{family}"), ()))
    shown = sorted(fitting(named), key=lambda prefix: -prefix.length)
    written = fitting([*locked, asked] if isinstance(asked, Prefix) else locked)
    if known := (written + shown if survey.current else shown + written):
        _see_prefix(survey, network, known[0])
        return
    usual_ipv4 = 28 if (layout.kind if layout else network[1]) == GATEWAY else 24
    usual = 64 if family == 6 else usual_ipv4
    longest = asked if isinstance(asked, int) and asked else usual
    around = fitting(addresses[0].subnet(length) for length in range(longest, 0, -1))
    if around and (around[0].length == longest or not any(map(around[0].holds, others))):
        _see_prefix(survey, network, around[0], guessed=around[0].length != asked)
    elif around:
        # Other networks lie between its addresses, so it has grown.
        first, *further = sorted({address.subnet(longest) for address in addresses})
        _see_prefix(survey, network, first, guessed=True)
        for prefix in further:
            _see_further(survey, network, prefix, guessed=True)


def _of_guards(survey: RelockSurvey, ethernet: SeenAddresses, members: dict[NetworkKey, dict[str, Nic]]) -> None:
    """A guard has the host's address in each network of the port. Those of unrouted networks go by their order."""
    networks: dict[tuple[str, str], list[NetworkKey]] = defaultdict(list)
    for owner, layouts in survey.layouts.items():
        for name in layouts:
            for label in members.get((owner, name), ()):
                networks[owner, label].append((owner, name))
    unrouted: dict[tuple[NetworkKey, int], list[Ip]] = defaultdict(list)
    for (owner, label), sources in ethernet.sources.items():
        for family in FAMILIES:
            left = [address for address in dict.fromkeys(sources) if address.family == family]
            for network, address in _matched(survey, networks[owner, label], left):
                _see_address(survey, network, label, address)
                if _prefix_of(survey, network, family) is None:
                    unrouted[network, family].append(address)
    for (network, _), addresses in unrouted.items():
        _see_prefix_around(survey, network, addresses, ethernet.named[network[0]])


def _of_admitted(survey: RelockSurvey, owner: str, family: int, admitted: set[Prefix]) -> None:
    """A guard that goes by prefix has those of unrouted networks too, and does not say which is whose."""
    layouts = survey.layouts.get(owner, {})
    placed: set[Prefix] = set()
    for name, layout in layouts.items():
        placed.update(_prefixes_of(survey, (owner, name), family), layout.accept)
    if owner in survey.inventory.owners:
        placed.update(groups.spec_of(survey.inventory.owners[owner]).sources)
    left = sorted(prefix for prefix in admitted if prefix.family == family and prefix not in placed)
    unplaced = []
    for name, layout in layouts.items():
        asked = layout.spec.subnet(family)
        if layout.kind != "storage" or asked is None or _prefix_of(survey, (owner, name), family):
            continue
        locked = map(parse_prefix, survey.expected.get(Key(owner, "prefix", f"{name} ipv{family}"), ()))
        prefixes = (prefix for prefix in (asked, *locked) if isinstance(prefix, Prefix))
        if known := next((prefix for prefix in prefixes if prefix in left), None):
            _see_prefix(survey, (owner, name), known)
            left.remove(known)
        elif not isinstance(asked, Prefix):
            unplaced.append(name)
    for name, prefix in zip(unplaced, left, strict=False):
        _see_prefix(survey, (owner, name), prefix, guessed=len(unplaced) > 1 or len(left) > 1)


def _matched(survey: RelockSurvey, networks: list[NetworkKey], addresses: list[Ip]) -> list[tuple[NetworkKey, Ip]]:
    """Pair a NIC's addresses with its networks: by prefix where that is known, and else in order."""
    if not addresses:
        return []
    found, unplaced, left = [], [], list(addresses)
    for network in networks:
        family, layout = addresses[0].family, _layout(survey, network)
        prefixes = _prefixes_of(survey, network, family)
        if inside := [address for address in left if any(prefix.holds(address) for prefix in prefixes)]:
            found.append((network, inside[0]))
            left.remove(inside[0])
        elif not prefixes and layout and layout.spec.subnet(family) is not None:
            unplaced.append(network)
    return [*found, *zip(unplaced, left, strict=False)]


def _of_imex_lists(survey: RelockSurvey, members: dict[NetworkKey, dict[str, Nic]]) -> None:
    """A list has the addresses of a tenant's trays, and does not say which is whose."""
    peers: dict[str, set[Ip]] = defaultdict(set)
    for server in of_kind(survey.devices, "server"):
        for fact in server.facts:
            if isinstance(fact, ImexPeer):
                # A list may have names instead.
                with suppress(ValueError):
                    peers[server.name].add(parse_ip(fact.address))
    for network, nics in members.items():
        layout = _layout(survey, network)
        if layout is None:
            continue
        lists: dict[frozenset[Ip], dict[str, str]] = defaultdict(dict)
        for nic in layout.nics:
            if nic.label in nics and nic.host in peers:
                lists[frozenset(peers[nic.host])].setdefault(nic.host, nic.label)
        for addresses, labels in lists.items():
            prefixes = _prefixes_of(survey, network, min(addresses).family) if addresses else []
            if prefixes and all(any(prefix.holds(address) for prefix in prefixes) for address in addresses):
                _deal_out(survey, network, list(labels.values()), sorted(addresses))


def _deal_out(survey: RelockSurvey, network: NetworkKey, labels: list[str], addresses: list[Ip]) -> None:
    """Give each NIC the address that it is known or expected to have, and the rest in order."""
    free = {str(address): address for address in addresses}
    lacking = []
    for label in labels:
        key = _address_key(network, label, addresses[0].family)
        known = survey.value(key) or next((value for value in survey.expected.get(key, ()) if value in free), None)
        if known is None:
            lacking.append(label)
        elif known in free:
            _see_address(survey, network, label, free.pop(known))
    for label, address in zip(lacking, free.values(), strict=False):
        _see_address(survey, network, label, address, guessed=len(lacking) > 1)
