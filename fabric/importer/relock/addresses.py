"""The prefixes and the addresses that devices show, and the SVMs, which are known by their addresses' VLANs."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from fabric.importer.relock.ethernet import SeenAddresses
from fabric.importer.relock.survey import RelockSurvey
from fabric.intent.cabling import Nic
from fabric.intent.design import GATEWAY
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
        for subnet in vlan.subnets:
            _see_prefix(survey, network, subnet)
    for array in of_kind(survey.devices, "array"):
        _of_an_array(survey, array, on_switch)
    for network, ports in ethernet.routed.items():
        _of_routed_ports(survey, network, ports, ethernet.named[network[0]])
        members[network].update((nic.label, nic) for nic, _ in ports)
    _of_guards(survey, ethernet, members)
    for owner, admitted in ethernet.admitted.items():
        for family in FAMILIES:
            _of_admitted(survey, owner, family, admitted)
    _of_imex_lists(survey, members)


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
    survey: RelockSurvey, network: NetworkKey, ports: list[tuple[Nic, f.Address]], named: set[Prefix]
) -> None:
    linked: dict[int, list[Ip]] = defaultdict(list)
    for nic, fact in ports:
        family = fact.address.family
        if fact.length == BITS[family] - 1:
            linked[family].append(fact.address)
            _see_address(survey, network, nic.label, Ip(family, fact.address.value ^ 1))
        else:
            _see_prefix(survey, network, fact.address.subnet(fact.length))
    for addresses in linked.values():
        _see_prefix_around(survey, network, addresses, named)


def _see_prefix_around(survey: RelockSurvey, network: NetworkKey, addresses: list[Ip], named: set[Prefix]) -> None:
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
    usual_ipv4 = 28 if network[1] == GATEWAY else 24
    usual = 64 if family == 6 else usual_ipv4
    longest = asked if isinstance(asked, int) and asked else usual
    if around := fitting(addresses[0].subnet(length) for length in range(longest, 0, -1)):
        _see_prefix(survey, network, around[0], guessed=around[0].length != asked)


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
    placed = {_prefix_of(survey, (owner, name), family) for name in layouts}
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
        prefix = _prefix_of(survey, network, family)
        if prefix and (address := next(filter(prefix.holds, left), None)):
            found.append((network, address))
            left.remove(address)
        elif not prefix and layout and layout.spec.subnet(family) is not None:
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
            prefix = _prefix_of(survey, network, min(addresses).family) if addresses else None
            if prefix and all(map(prefix.holds, addresses)):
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
