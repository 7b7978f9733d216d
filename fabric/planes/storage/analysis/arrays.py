"""Storage arrays: who reaches whose SVM (storage virtual machine).

An SVM answers on LIFs (logical interfaces), each on a port and VLAN of the array, and a LIF may fail over to any port
of its broadcast domain. Whoever gets frames to such a port is taken to have the SVM's data.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import permutations
from typing import NamedTuple

from fabric.analysis.flows import Flows
from fabric.analysis.parties import STRANGER, UNASSIGNED, Occupant, Parties
from fabric.analysis.search import Hop, Path, ReachabilitySearch
from fabric.model import storage as s
from fabric.model.device import Device, Port
from fabric.model.facts import Fact
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.switch import L2Node, PortVlan
from fabric.planes.storage.analysis.boot import BootSvm, Clients


class LifPort(NamedTuple):
    """A port on which an interface answers, or would after a failover."""

    lif: s.Lif
    array_port: s.ArrayPort


def lif_ports(device: Device) -> Iterator[LifPort]:
    """Yield each LIF with each port that it is on or may fail over to.

    A LIF that is down, or whose SVM is stopped, counts too: its administrator can bring it up.
    """
    array_ports = {array_port.place: array_port for array_port in s.all_of(device.facts, s.ArrayPort)}
    lans: dict[tuple[str, str], list[s.ArrayPort]] = defaultdict(list)
    for array_port in array_ports.values():
        if array_port.lan:
            lans[array_port.space, array_port.lan].append(array_port)
    for lif in s.all_of(device.facts, s.Lif):
        own = [array_ports[place] for place in (lif.home, lif.at) if place and place in array_ports]
        spare: list[s.ArrayPort] = []
        for array_port in own:
            spare += lans.get((array_port.space, array_port.lan), ())
        yield from (LifPort(lif, array_port) for array_port in dict.fromkeys((*own, *spare)))


def ipspace_users(device: Device) -> dict[str, dict[str, Fact]]:
    """Return each IPspace's SVMs, and the cluster if that has a LIF there. They share one IP stack."""
    found: dict[str, dict[str, Fact]] = defaultdict(dict)
    for svm in s.all_of(device.facts, s.Svm):
        found[svm.space][svm.svm] = svm
    spaces = {
        array_port.place: array_port.space for array_port in s.all_of(device.facts, s.ArrayPort) if array_port.space
    }
    for lif in s.all_of(device.facts, s.Lif):
        if not lif.svm and lif.home in spaces:
            found[spaces[lif.home]].setdefault("the cluster", lif)
    return found


def beside(device: Device, svm: str) -> dict[str, Fact]:
    """Return the other SVMs in an SVM's IPspace, and the cluster if that has a LIF there."""
    sharing = next((found for found in ipspace_users(device).values() if svm in found), {})
    return {name: fact for name, fact in sharing.items() if name != svm}


def vlans_on(network: EthernetFabric, port: Port) -> list[PortVlan]:
    """Return the VLANs and subinterfaces that a switch port really carries."""
    switch = network.switches.get(port.device)
    return switch.vlans_on(port.name) if switch else []


def lif_vlans(
    network: EthernetFabric, device: Device, cables: Iterable[tuple[str, Port]]
) -> Iterator[tuple[LifPort, PortVlan]]:
    """Yield each LIF's port with each VLAN that leads to it. `cables` pairs the array's ports with switch ports."""
    port_vlans: dict[tuple[str, int], list[PortVlan]] = defaultdict(list)
    for nic, port in cables:
        for port_vlan in vlans_on(network, port):
            port_vlans[nic, port_vlan.tag or 0].append(port_vlan)
    for lif_port in lif_ports(device):
        for port_vlan in port_vlans.get((lif_port.array_port.nic, lif_port.array_port.tag), ()):
            yield lif_port, port_vlan


def add_intruders(
    flows: Flows, reach: EthernetReach, device: Device, lif_port: LifPort, port_vlan: PortVlan, owner: str
) -> None:
    """Add a flow to the SVM's owner from every party whose frames get into its storage VLAN."""

    def path(sender: int, _: int) -> Path:
        seeds = [(at.node, sender, at.hop) for at in reach.attached.all if at.party == sender]
        hops = ReachabilitySearch[L2Node, Hop](seeds, reach.network.segments.forward).trace(port_vlan.node, sender)
        return (
            *hops,
            Hop(f"the port to {device.name}", port_vlan.sources),
            *through(device, lif_port, f"a storage network of {owner}"),
        )

    flows.add(reach.speakers(port_vlan.node), reach.parties.bit[owner], path)


def through(device: Device, lif_port: LifPort, label: str) -> Path:
    """Return the last hops of a path to an SVM: the array's port, and the LIF."""
    note = (
        "listens there" if lif_port.array_port.place in (lif_port.lif.home, lif_port.lif.at) else "may fail over to it"
    )
    return Hop(label, device.facts[lif_port.array_port]), Hop(
        f"{lif_port.lif.svm or 'the cluster'} {note}", device.facts[lif_port.lif]
    )


def _add(flows: Flows, parties: Parties, sender: str, receiver: str, path: Path) -> None:
    flows.add(parties.bit[sender], parties.bit[receiver], lambda *_: path)


def add_array(
    flows: Flows,
    parties: Parties,
    device: Device,
    occupants: Callable[[s.ArrayPort], Collection[Occupant]],
    owners: Mapping[str, str],
    boot: BootSvm | None = None,
) -> None:
    """Add a flow between all parties that reach one SVM, and from each of them to its owner.

    Export rules are not relied on, since hosts forge addresses. An SVM that `owners` leaves out is no tenant's, and
    so is the cluster itself.
    """
    users: dict[str, dict[str, Path]] = defaultdict(dict)
    booting: dict[str, Path] = {}
    for lif_port in lif_ports(device):
        agreed = (
            boot and lif_port.lif.svm == boot.svm and (lif_port.array_port.nic, lif_port.array_port.tag) in boot.tags
        )
        for party, label, *_ in occupants(lif_port.array_port):
            found = booting if agreed and not lif_port.lif.manages else users[lif_port.lif.svm]
            found.setdefault(party, through(device, lif_port, label))
    svms = {fact.svm: lines for fact, lines in device.facts.items() if isinstance(fact, s.Svm)}
    for svm, paths in users.items():
        owner = owners.get(svm, UNASSIGNED)
        for one, other in permutations(paths, 2):
            # What is no tenant's has ports of its own elsewhere.
            if owner != UNASSIGNED or STRANGER not in (one, other):
                _add(flows, parties, one, other, (*paths[one], *reversed(paths[other])))
        whose = Hop(f"the SVM of {'no tenant' if owner == UNASSIGNED else owner}", svms.get(svm, ()))
        for party, path in paths.items():
            _add(flows, parties, party, owner, (*path, whose))
    if boot:
        Clients(parties, device, boot, booting).add_flows(flows)
