"""Links between switches, proposed from the descriptions of ports that nothing else accounts for."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from fabric.importer.policy.descriptions import Named
from fabric.importer.policy.text import PolicyDraft, written
from fabric.model.device import Port
from fabric.model.text import natural
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.checks.audit.links import whole_port

# Every trunk may have it, so it says nothing of which two are cabled.
_DEFAULT_VLAN = 1


def propose_links(draft: PolicyDraft, network: EthernetFabric, named: Mapping[Port, Named]) -> bool:
    """Add the links that descriptions point to, and say whether there are any."""
    links = dict(_Pairing(network, named).links())
    for ends, why in links.items():
        draft.add("links", list(map(written, ends)), [why], active=True)
    linked = {end for ends in links for end in ends}
    for port in chain.from_iterable(unaccounted(network).values()):
        if port in named and port not in linked:
            draft.remark(f"No link for {port}, whose description names {named[port]}. Add it, or it is not followed.")
    return bool(links)


def unaccounted(network: EthernetFabric) -> dict[str, list[Port]]:
    """Return each switch's bonds and single ports that are up, and of which no link and no LLDP says anything."""
    found: dict[str, list[Port]] = {}
    for name, switch in network.switches.items():
        seen = {switch.bond_of.get(port, port) for port, _ in switch.device.neighbors}
        ports = (port for port in switch.port_vlans if port not in switch.bond_of and port not in seen)
        found[name] = [
            Port(name, port) for port in sorted(ports, key=natural) if Port(name, port) not in network.linked
        ]
    return found


def tags_taken(switch: SwitchIndex, port: str) -> set[int]:
    """Return the tags that a trunk takes, which include that of its native VLAN. Any other port has none."""
    port_vlans = switch.vlans_on(port)
    tags = {port_vlan.tag for port_vlan in port_vlans if port_vlan.tag}
    natives = {node.key for _, node, *_ in port_vlans if isinstance(node.key, int) and node.key != _DEFAULT_VLAN}
    return tags | natives if tags else tags


class _Pairing:
    def __init__(self, network: EthernetFabric, named: Mapping[Port, Named]) -> None:
        self._switches, self._free = network.switches, unaccounted(network)
        # By bond or single port: for each switch that its descriptions name, the bond or port there.
        self._names: dict[Port, dict[str, Port | None]] = defaultdict(dict)
        for port, (device, name) in named.items():
            far = self._names[whole_port(self._switches, port)]
            far[device] = whole_port(self._switches, Port(device, name)) if name else far.get(device)
        self._is_free = {port for ports in self._free.values() for port in ports}
        # By two switches: the ports of the first that name the second.
        self._toward: dict[tuple[str, str], list[Port]] = defaultdict(list)
        for ports in self._free.values():
            for port in ports:
                for device in self._names.get(port, ()):
                    self._toward[port.device, device].append(port)

    def links(self) -> Iterator[tuple[tuple[Port, Port], str]]:
        """Yield each link, with its evidence. A port that is no bond is in one link at most."""
        unanswered: dict[str, list[Port]] = defaultdict(list)
        taken: set[Port] = set()
        pairs: list[tuple[Port, Port, str]] = []
        for (_, far_device), ports in self._toward.items():
            pairs += self._by_port(ports, far_device)
        # A description that names a port outranks one that names only a switch. A bond may have further cables.
        exact = {end for pair in pairs for end in pair[:2] if end.name not in self._switches[end.device].members}
        for (device, far_device), ports in self._toward.items():
            answers = [port for port in self._toward.get((far_device, device), ()) if port not in exact]
            vague = [port for port in ports if not self._names[port][far_device] and port not in exact]
            if not answers:
                unanswered[far_device] += vague
            elif device < far_device:
                pairs += self._by_switch(vague, [port for port in answers if not self._names[port][device]])
        for far_device, ports in unanswered.items():
            pairs += self._by_elimination(ports, far_device, exact)
        for one, other, why in pairs:
            if taken.isdisjoint((one, other)):
                taken.update(end for end in (one, other) if end.name not in self._switches[end.device].members)
                yield (min(one, other), max(one, other)), why

    def _by_port(self, ports: list[Port], far_device: str) -> Iterator[tuple[Port, Port, str]]:
        for port in ports:
            far = self._names[port][far_device]
            if far is None or far not in self._is_free or self._is_routed(port) != self._is_routed(far):
                continue
            back = self._names.get(far)
            if not back:
                yield port, far, f"The description of {port} names {far}, whose own names no switch."
            elif port.device in back and back[port.device] in (None, port):
                yield port, far, f"The descriptions of {min(port, far)} and {max(port, far)} name each other."

    def _by_switch(self, ports: list[Port], answers: list[Port]) -> Iterator[tuple[Port, Port, str]]:
        """Which of several parallel cables is which does not matter if one side's ports are all alike."""
        if len(ports) == len(answers) and (self._are_alike(ports) or self._are_alike(answers)):
            for port, far in zip(ports, answers, strict=True):
                if self._is_routed(port) == self._is_routed(far):
                    yield port, far, f"The descriptions of {port} and {far} name each other's switch."

    def _by_elimination(self, ports: list[Port], far_device: str, exact: set[Port]) -> Iterator[tuple[Port, Port, str]]:
        """A switch whose ports name nobody, and that has just as many trunks as there are trunks that name it."""
        trunks = [port for port in self._free[far_device] if self._is_trunk(port) and not self._names.get(port)]
        trunks = [port for port in trunks if port not in exact]
        ports = list(filter(self._is_trunk, ports))
        # Between two leaves, one vague description is more likely to be stale than to mean a cable.
        if self._switches[far_device].vtep_interfaces:
            ports = [port for port in ports if not self._switches[port.device].vtep_interfaces]
        if len(trunks) == 1 and trunks[0].name in self._switches[far_device].members:
            trunks *= len(ports)
        fit = len(trunks) == len(ports) and all(self._tags(port) <= self._tags(trunks[0]) for port in ports)
        if fit and self._are_alike(trunks):
            for port, far in zip(ports, trunks, strict=True):
                yield port, far, f"The description of {port} names {far_device}, whose only free trunks are like {far}."

    def _is_routed(self, port: Port) -> bool:
        """Whether it is a routed port with no subinterface, which no switched port would be cabled to."""
        return not self._is_trunk(port) and port.name in self._switches[port.device].l3_interfaces

    def _is_trunk(self, port: Port) -> bool:
        return bool(self._tags(port))

    def _tags(self, port: Port) -> set[int]:
        return tags_taken(self._switches[port.device], port.name)

    def _are_alike(self, ports: list[Port]) -> bool:
        """Whether they carry the same VLANs on the same tags, or route in the same VRFs with no subnet of their own."""
        kinds = set()
        for port in ports:
            switch, carried = self._switches[port.device], list[object]()
            for tag, node, *_ in switch.port_vlans[port.name]:
                routed = switch.l3_interfaces.get(str(node.key)) if node.kind == "wire" else None
                carried.append((tag, routed.vrf, *routed.subnets()) if routed else (tag, node))
            kinds.add(tuple(carried))
        return len(kinds) == 1
