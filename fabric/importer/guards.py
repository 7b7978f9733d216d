"""Guards, groups and rules, where a tenant's ports have the ACLs that fabctl writes. Others' ACLs stay unmanaged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations, product

from fabric.importer.draft import Draft, DraftOwner, Keys, accepts, prefixes_of
from fabric.importer.edge_ports import EdgePort
from fabric.importer.pins import Pins
from fabric.importer.tenant_prefixes import USUAL_LENGTH, TenantPrefixes
from fabric.intent import schema, values
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model import packets as p
from fabric.model.ip import BITS, EVERYTHING, FAMILIES, Ip, Prefix, parse_prefix
from fabric.model.packets import Flow, Interval
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.compile.filters import filter_name
from fabric.planes.ethernet.intent import groups

# A group by its tag, or a service by its name.
Party = int | str


class Guards:
    """Reads fabctl's own ACLs and contracts back into each tenant's `guards`, `groups` and `allow`."""

    def __init__(self, switches: Mapping[str, SwitchIndex], pins: Pins, spaces: Mapping[str, TenantPrefixes]) -> None:
        self._switches, self._pins, self._spaces = switches, pins, spaces
        self._bound: dict[tuple[str, str, int, f.Direction], str] = {}
        self._permitted: dict[tuple[str, str], list[Flow]] = defaultdict(list)
        for name, switch in switches.items():
            for binding in switch.all(f.AclBinding):
                self._bound[name, binding.interface, binding.family, binding.direction] = binding.name
            for rule in sorted(switch.all(f.AclRule), key=lambda rule: rule.sequence):
                if rule.permit and rule.flow:
                    self._permitted[name, rule.name].append(rule.flow)

    def _flows(self, edge: EdgePort, direction: f.Direction) -> Iterator[Flow]:
        device, port = edge.carriers[0]
        for family in FAMILIES:
            yield from self._permitted[device, self._bound.get((device, port, family, direction), "")]

    def _tag(self, owner: DraftOwner, edge: EdgePort) -> int | None:
        name, start = self._bound.get((*edge.carriers[0], 4, "in"), ""), filter_name(owner.name, "")
        tag = name.removeprefix(start).partition(".")[0]
        return int(tag) if name.startswith(start) and accepts(values.sgt, tag) else None

    def add(self, owner: DraftOwner, edges: list[EdgePort]) -> None:
        """Add the owner's keys, if all its NICs have fabctl's guards and each host has one SGT."""
        labels = {(row.host, row.nic) for row in owner.rows}
        tags = {edge: tag for edge in edges if (edge.host, edge.nic) in labels and (tag := self._tag(owner, edge))}
        hosts = {edge.host: tag for edge, tag in tags.items()}
        if not tags or len(tags) < len(labels):
            return
        if owner.is_service:
            if ports := _service_ports(self._flows(next(iter(tags)), "in")):
                owner.keys |= {"ports": ports} | self._pins.take("sgt", min(tags.values()))
            return
        if any(hosts[edge.host] != tag for edge, tag in tags.items()):
            return
        sources = {edge: list(dict.fromkeys(_own_addresses(self._flows(edge, "in")))) for edge in tags}
        if not any(sources.values()):
            admitted: set[Prefix] = set()
            for edge in tags:
                admitted.update(flow.source for flow in self._flows(edge, "in") if _is_own_prefix(flow))
            _pin_prefixes(owner, sorted(admitted), self._spaces[owner.name])
            owner.keys |= {"guards": values.BY_PREFIX} | self._pins.take("sgt", min(tags.values()))
            return
        _pin_addresses(owner, sources, self._spaces[owner.name])
        by_address: dict[Ip, int] = {}
        for edge, tag in tags.items():
            by_address |= dict.fromkeys(sources[edge], tag)
        flows = self._between(owner, tags, by_address)
        names = {tag: f"sgt{tag}" for tag in _in_order(set(tags.values()), flows)}
        names = names if len(names) > 1 else dict.fromkeys(names, owner.name)
        owner.keys["guards"] = True
        for tag, name in names.items():
            keys = owner.keys
            if name != owner.name:
                keys = owner.keys.setdefault("groups", {}).setdefault(name, {})
                keys["hosts"] = [host for host in hosts if hosts[host] == tag]
            keys |= self._pins.take("sgt", tag)
        if rules := list(_rules(owner, names, flows)):
            owner.keys["allow"] = rules
        self._hold_spare_tags(owner, names)

    def _between(
        self, owner: DraftOwner, tags: dict[EdgePort, int], by_address: dict[Ip, int]
    ) -> dict[tuple[Party, Party], list[Flow]]:
        """What each group may send to each other party, in the order of the ACLs."""
        found: dict[tuple[Party, Party], list[Flow]] = defaultdict(list)
        served: dict[Prefix, str] = {}
        for name in owner.keys.get("uses", ()):
            served |= dict.fromkeys(self._spaces[name].known, name)
        for edge, tag in tags.items():
            for flow in self._flows(edge, "in"):
                if not flow.destination.length:
                    continue
                ends = (Ip(flow.family, flow.destination.first), Ip(flow.family, flow.destination.last))
                if receiver := served.get(flow.destination) or by_address.get(ends[0]) or by_address.get(ends[1]):
                    found[tag, receiver].append(flow)
            for flow in self._flows(edge, "out"):
                found[flow.tag or 0, tag].append(flow)
        for switch in self._switches.values():
            for contract in switch.all(f.Contract):
                if contract.vrf == owner.vrf and contract.flow and contract.permit:
                    found[contract.sender or 0, contract.receiver or 0].append(contract.flow)
        return found

    def _hold_spare_tags(self, owner: DraftOwner, names: Mapping[int, str]) -> None:
        """Contracts have three tags that are no group's."""
        for switch in self._switches.values():
            spare = {}
            for enforced in switch.all(f.Enforced):
                if enforced.vrf == owner.vrf:
                    spare[groups.UNKNOWN] = enforced.tag
            for selector in switch.all(f.Selector):
                if selector.vrf == owner.vrf and selector.tag not in names:
                    spare[groups.IDLE if selector.prefix.length else groups.OUTSIDE] = selector.tag
            for name, tag in spare.items():
                if accepts(values.sgt, tag) and self._pins.take("sgt", tag):
                    owner.held[Key(owner.name, "sgt", name)] = str(tag)


def leave_off(draft: Draft) -> None:
    """Write `guards: false` for tenants that would get guards by default and have none, so no push adds them."""
    for owner in draft.owners.values():
        trusted = owner.keys.get("uses") or ("gateway" in owner.keys and owner.rows)
        # Only guards enforce these, so `verify` must miss them where they are gone.
        has_ports = any("ports" in draft.owners[service].keys for service in owner.services)
        needs_them = has_ports or "peers" in owner.keys or "gateways" in owner.keys
        if trusted and not needs_them and "guards" not in owner.keys:
            owner.keys["guards"] = False
            message = (
                "These tenants use a service or a gateway, and their hosts can forge their source. To end that, "
                "remove `guards: false` from their files, and push."
            )
            draft.note("assumed", message, owner.lines[:1])


def _own_addresses(flows: Iterable[Flow]) -> Iterator[Ip]:
    """The single addresses that may send something. Those of storage networks are in the order of the networks."""
    for flow in flows:
        if flow.source.length == BITS[flow.family] and flow.source != p.UNSPECIFIED[flow.family]:
            yield Ip(flow.family, flow.source.first)


def _is_own_prefix(flow: Flow) -> bool:
    return flow.protocol is None and flow.source.length > 0 and flow.source != p.LINK_LOCAL


def _service_ports(flows: Iterable[Flow]) -> Keys:
    """A service's guard lets only the answers from its ports go anywhere."""
    found: dict[str, dict[str | bool, None]] = defaultdict(dict)
    for flow in flows:
        is_own = 0 < flow.source.length < BITS[flow.family] and flow.source != p.LINK_LOCAL
        if not is_own or flow.destination.length or not (allowed := _allowed(flow)):
            continue
        key = allowed[1]
        found[key][True if key == "ping" else _ports_text(flow.source_ports)] = None
        if key == "udp":
            found["reply_ports"][_ports_text(flow.ports)] = None
    if list(found.get("reply_ports", ())) == [_ports_text(p.EPHEMERAL)]:
        del found["reply_ports"]
    return {key: [int(port) if str(port).isdigit() else port for port in ports] for key, ports in found.items()}


def _pin_prefixes(owner: DraftOwner, admitted: list[Prefix], space: TenantPrefixes) -> None:
    """Only the guards show the length of a routed network's prefix, and the prefix of a storage network."""
    placed: set[str] = set()
    for keys in owner.networks.values():
        placed.update(keys.get("more_prefixes", ()), keys.get("host_bgp", {}).get("accept", ()))
    for prefix in admitted:
        if str(prefix) in placed:
            continue
        key = f"ipv{prefix.family}"
        known = [(keys, parse_prefix(keys[key])) for keys in owner.networks.values() if keys[key] != "none"]
        meeting = [keys for keys, own in known if own.covers(prefix) or prefix.covers(own)]
        storage = [keys for keys in owner.networks.values() if _lacks_storage_prefix(keys, prefix.family)]
        pool = schema.Pools().addresses(prefix.family)
        if meeting:
            if len(meeting) == 1 and meeting[0].get("attach") == "routed" and "first_hop" not in meeting[0]:
                meeting[0][key] = str(prefix)
                space.take([prefix])
        elif storage and space.is_free(prefix):
            storage[0][key] = str(prefix)
            space.take([prefix])
        elif not (pool.covers(prefix) or prefix.covers(pool)):
            owner.keys.setdefault("sources", []).append(str(prefix))


def _lacks_storage_prefix(network: Keys, family: int) -> bool:
    return network.get("kind") == "storage" and network[f"ipv{family}"] == "none"


def _holds(network: Keys, address: Ip) -> bool:
    return any(prefix.holds(address) for prefix in prefixes_of(network))


def _pin_addresses(owner: DraftOwner, sources: dict[EdgePort, list[Ip]], space: TenantPrefixes) -> None:
    for edge, addresses in sources.items():
        networks = [owner.networks[segment.name] for segment in edge.segments]
        if not networks:
            continue
        for address in addresses:
            keys = next((network for network in networks if _holds(network, address)), None)
            # No switch has an address in a storage network, so only the guards show its prefix.
            storage = (network for network in networks if _lacks_storage_prefix(network, address.family))
            prefix = address.subnet(USUAL_LENGTH[address.family])
            if keys is None and space.is_free(prefix) and (keys := next(storage, None)):
                keys[f"ipv{address.family}"] = str(prefix)
                space.take([prefix])
            if keys:
                keys.setdefault("addresses", {}).setdefault(edge.label, []).append(str(address))
    # The rules follow the order of the networks, and so did their prefixes when they were allocated.
    for family in FAMILIES:
        if all(keys[f"ipv{family}"] != "none" for keys in owner.networks.values()):
            owner.networks = dict(
                sorted(owner.networks.items(), key=lambda item: parse_prefix(item[1][f"ipv{family}"]))
            )


def _in_order(tags: set[int], flows: dict[tuple[Party, Party], list[Flow]]) -> list[int]:
    """As the ACLs have them. The hosts that were in no group have the lowest tag, and come last."""
    lowest, *others = sorted(tags)
    seen: dict[tuple[bool, Party], list[Party]] = defaultdict(list)
    for (sender, receiver), between in flows.items():
        if sender not in tags or receiver not in tags:
            continue
        if between[0].tag is not None:
            seen[True, receiver].append(sender)
        elif between[0].destination.length:
            seen[False, sender].append(receiver)
    return [*others, lowest] if any(lowest in order[1:] for order in seen.values()) else [lowest, *others]


def _rules(owner: DraftOwner, names: dict[int, str], flows: dict[tuple[Party, Party], list[Flow]]) -> Iterator[Keys]:
    """One direction shows the rules of both, as it has the replies of the other."""
    parties: dict[Party, str] = {name: name for name in owner.keys.get("uses", ())}
    parties.update(names.items())
    pairs: list[tuple[Party, Party]] = [*combinations(names, 2), *product(names, owner.keys.get("uses", ()))]
    for one, other in pairs:
        forth, back = _any_address(flows.get((one, other), ())), _any_address(flows.get((other, one), ()))
        rules: list[Keys] = []
        for flow in forth:
            if flow.protocol == p.UDP and isinstance(other, int):
                is_reply, keys = _udp_rule(flow, forth, back)
            elif allowed := _allowed(flow):
                is_reply, keys = allowed[0], {allowed[1]: allowed[2]}
            else:
                continue
            sender, receiver = (other, one) if is_reply else (one, other)
            if (rule := {"from": parties[sender], "to": parties[receiver], **keys}) not in rules:
                rules.append(rule)
        yield from rules


def _any_address(flows: Iterable[Flow]) -> list[Flow]:
    anywhere = (flow._replace(source=EVERYTHING[flow.family], destination=EVERYTHING[flow.family]) for flow in flows)
    return list(dict.fromkeys(anywhere))


def _udp_rule(flow: Flow, forth: list[Flow], back: list[Flow]) -> tuple[bool, Keys]:
    """Whether it is a reply, and the keys of its rule."""
    is_reply = _is_udp_reply(flow, back)
    ports = flow.source_ports if is_reply else flow.ports
    requests, answers = (back, forth) if is_reply else (forth, back)
    replies = (other for other in answers if other.protocol == p.UDP and _is_udp_reply(other, requests))
    targets = list(dict.fromkeys(other.ports for other in replies if other.source_ports == ports))
    keys: Keys = {"udp": _ports_text(ports)}
    # No rule lets replies go to every port.
    if targets not in ([], [p.EPHEMERAL], [p.ANY_PORT]):
        keys["reply_ports"] = [_ports_text(target) for target in targets]
    return is_reply, keys


def _is_udp_reply(flow: Flow, opposite: list[Flow]) -> bool:
    """The replies of `udp: all` look like requests, but that nothing answers them."""
    if flow.source_ports != p.ANY_PORT:
        return True
    udp = [(other.source_ports, other.ports) for other in opposite if other.protocol == p.UDP]
    return (p.ANY_PORT, p.ANY_PORT) in udp and all(source_ports != flow.ports for source_ports, _ in udp)


def _ports_text(ports: Interval) -> str:
    first, last = ports
    if ports == p.ANY_PORT:
        return "all"
    return str(first) if first == last else f"{max(first, 1)}-{last}"


def _allowed(flow: Flow) -> tuple[bool, str, str | bool] | None:
    """Whether it is a reply, and the key and value of the rule that it comes from."""
    if flow.protocol == p.ICMP[flow.family] and flow.ports[0] == flow.ports[1] in p.ECHO[flow.family]:
        return flow.ports[0] == p.ECHO[flow.family][1], "ping", True
    if flow.protocol not in (p.TCP, p.UDP):
        return None
    is_reply = flow.replies or flow.source_ports != p.ANY_PORT
    text = _ports_text(flow.source_ports if is_reply else flow.ports)
    return is_reply, "tcp" if flow.protocol == p.TCP else "udp", text
