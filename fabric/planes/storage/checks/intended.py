"""Storage arrays against the intent: whose each tag is, who is not served, and what is open or routed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import netaddr

from fabric.analysis.flows import Flows
from fabric.analysis.parties import STRANGER, UNASSIGNED, Occupant
from fabric.findings.faults import Detail, Fault, Faults, within
from fabric.findings.finding import MOST_EVIDENCE, Finding, quote
from fabric.findings.rules import Rule
from fabric.intent.design import Design
from fabric.model import storage as s
from fabric.model.device import Device, Port, of_kind
from fabric.model.facts import Fact, Hostname
from fabric.model.ip import Prefix
from fabric.model.packets import LINK_LOCAL
from fabric.model.storage import STORAGE
from fabric.model.text import counted, listed
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.intent import array_ports
from fabric.planes.storage.analysis.arrays import add_array, add_intruders, beside, ipspace_users, lif_vlans
from fabric.planes.storage.analysis.boot import BootClient, BootSvm, find_senders
from fabric.planes.storage.intent import storage
from fabric.planes.storage.intent.storage import StorageNetwork


def judge(design: Design, arrays: Iterable[Device], reach: EthernetReach, flows: Flows) -> Faults:
    """Adds who reaches whose SVM to `flows`, and returns what each tenant lacks or has too open on the arrays."""
    found = Faults()
    for device in arrays:
        array = IntendedArray(design, device, reach.network)
        add_array(flows, reach.parties, device, array.occupants, array.owners, array.boot)
        for lif_port, wire in lif_vlans(reach.network, device, array_ports.cables(design.inventory, device.name)):
            for storage_net in array.networks_at(lif_port.array_port):
                add_intruders(flows, reach, device, lif_port, wire, storage_net.tenant)
        found |= dict(array.faults())
    return found


class IntendedArray:
    """One array, with what the intent says of its tags and SVMs."""

    def __init__(self, design: Design, device: Device, network: EthernetFabric) -> None:
        self._design, self._device = design, device
        self._storage_nets = [
            storage_net for storage_net in storage.networks(design) if storage_net.array == device.name
        ]
        self._cabled = {nic.name for nic in array_ports.ports(design.inventory, device.name)}
        self._on: dict[tuple[str, int], list[StorageNetwork]] = defaultdict(list)
        for storage_net in self._storage_nets:
            for nic in (member.nic for member in storage_net.members):
                for tag in {storage_net.network.vlans[cable.device] for cable in nic.cables}:
                    self._on[nic.name, tag].append(storage_net)
        # What was left over is no one's, though a later tenant may ask for its name.
        self.owners: dict[str, str] = {}
        for storage_net in self._storage_nets:
            if not storage_net.boots and s.Retired(storage_net.svm) not in device.facts:
                self.owners[storage_net.svm] = storage_net.tenant
        booting = [storage_net for storage_net in self._storage_nets if storage_net.boots]
        tags = {
            place for place, storage_nets in self._on.items() if all(storage_net.boots for storage_net in storage_nets)
        }
        prefixes = {storage_net.tenant: list(storage_net.network.prefixes.values()) for storage_net in booting}
        self._senders = self._find_senders(network, booting[0].svm) if booting else {}
        self.boot = BootSvm(booting[0].svm, tags, prefixes, self._senders) if booting else None
        self._about: dict[str, list[s.SvmFact]] = defaultdict(list)
        for fact in s.all_of(device.facts, s.SvmFact):
            self._about[fact.svm].append(fact)
        self._spaces = {svm.svm: svm.space for svm in s.all_of(device.facts, s.Svm)}
        self._by_ipspace = ipspace_users(device)

    def _find_senders(self, network: EthernetFabric, svm: str) -> dict[str, list[BootClient]]:
        """Each tenant's host ports that get frames to the SVM, whether or not the intent lets them boot from it."""
        inventory, device = self._design.inventory, self._device
        ways_in = lif_vlans(network, device, array_ports.cables(inventory, device.name))
        ends = {wire.node for lif_port, wire in ways_in if lif_port.lif.svm == svm}
        families = {lif.address.family for lif in s.all_of(device.facts, s.Lif) if lif.svm == svm}
        ports: list[tuple[str, str, Port]] = []
        for nic in inventory.cabling.nics():
            if tenant := inventory.holders.get(nic.label):
                ports += ((tenant, nic.label, cable.end) for cable in nic.cables)
        return find_senders(network, ports, ends, sorted(families))

    def networks_at(self, array_port: s.ArrayPort) -> list[StorageNetwork]:
        """The storage networks that the intent puts on this port and tag."""
        return self._on.get((array_port.nic, array_port.tag), [])

    def occupants(self, array_port: s.ArrayPort) -> list[Occupant]:
        """Says who is behind a port of the array: its networks' tenants, no tenant, or a stranger if it is uncabled."""
        if storage_nets := self.networks_at(array_port):
            return [
                Occupant(storage_net.tenant, f"the storage network {storage_net.network.name} of {storage_net.tenant}")
                for storage_net in storage_nets
            ]
        if array_port.nic in self._cabled:
            return [Occupant(UNASSIGNED, "the storage network of no tenant")]
        return [Occupant(STRANGER, f"{array_port.nic} is not in the cabling")]

    def faults(self) -> Iterator[tuple[Fault, Detail]]:
        """Yields what each storage network's SVM fails to serve, and what it exports or routes too widely."""
        device = self._device
        array_ports = {array_port.place: array_port for array_port in s.all_of(device.facts, s.ArrayPort)}
        for storage_net in self._storage_nets:
            # What was not read whole is reported as that, and not as lacking things.
            if not device.gaps:
                for what in self._unserved(storage_net, array_ports):
                    yield within(storage_net.tenant, STORAGE, what), Detail((device.absence(what),))
            for what, fact in (*self._forbidden(storage_net), *self._duplicate_subnets(storage_net, array_ports)):
                yield within(storage_net.tenant, STORAGE, what, Rule.POLICY), Detail(device.facts[fact])
            if storage_net.boots:
                yield from self._routers(storage_net)

    def _routers(self, storage_net: StorageNetwork) -> Iterator[tuple[Fault, Detail]]:
        """What an SVM learns from router advertisements is not read. It could lead other clients' answers here."""
        why = (
            "" if self._design.tenants[storage_net.tenant].policy.guarded else " (take `guards: false` out of its file)"
        )
        for sender in self._senders.get(storage_net.tenant, ()):
            if passing := sender.as_a_router():
                svm = f"{storage_net.svm} on {storage_net.array}"
                what = f"{sender.label} has no guard against posing as a router to {svm}{why}"
                yield within(storage_net.tenant, STORAGE, what, Rule.POLICY), Detail(sender.lines(passing[0]))

    def _unserved(self, storage_net: StorageNetwork, array_ports: dict[tuple[str, str], s.ArrayPort]) -> Iterator[str]:
        facts, about, name = (
            self._device.facts,
            self._about[storage_net.svm],
            f"{storage_net.svm} on {storage_net.array}",
        )
        serving = any(svm.serving for svm in s.all_of(about, s.Svm))
        if not serving or s.Stopped(storage_net.svm) in facts or s.Retired(storage_net.svm) in facts:
            yield f"{name} does not serve NFS"
        listening = set()
        for lif in s.all_of(about, s.Lif):
            if lif.enabled and lif.files and lif.home in array_ports:
                home = array_ports[lif.home]
                listening.add((lif.address, lif.length, home.nic, home.tag))
        for member in storage_net.members:
            for address in member.addresses.values():
                length = storage_net.network.subnet_length(address)
                if (address, length, member.nic.name, storage_net.tag(member.nic)) not in listening:
                    yield f"{name} does not listen at {address} on {storage_net.network.name}"
        # The exports of the SVM that all boot from are the operator's.
        if storage_net.boots:
            return
        if s.Admin(storage_net.svm) not in facts:
            yield f"{name} has no administrator"
        if s.VolumesUnread() not in facts and not any(s.all_of(about, s.Delegation)):
            yield f"{name} has no aggregate, so its tenant can create no volume"
        rules = {fact.policy: fact.rules for fact in s.all_of(about, s.Exports)}
        for policy, writes in ((s.ROOT_POLICY, False), (s.DATA_POLICY, True)):
            for prefix in storage_net.network.prefixes.values():
                held = rules.get(policy, ())
                if s.lets_in(held, prefix, writes):
                    continue
                if s.lets_in((rule for rule in held if not rule.names), prefix, writes):
                    yield f"the export policy {policy} of {name} denies clients by name, which may be in {prefix}"
                else:
                    yield f"the export policy {policy} of {name} keeps {prefix} out"

    def _duplicate_subnets(
        self, storage_net: StorageNetwork, array_ports: dict[tuple[str, str], s.ArrayPort]
    ) -> Iterator[tuple[str, s.Lif]]:
        """The SVM that all boot from tells its clients apart by address, and answers by address."""
        if not storage_net.boots:
            return
        for own in storage_net.network.prefixes.values():
            for lif in s.all_of(self._about[storage_net.svm], s.Lif):
                if own.holds(lif.address) or lif.address.subnet(lif.length).covers(own):
                    there = self.networks_at(array_ports[lif.home]) if lif.home in array_ports else []
                    if all(other is not storage_net for other in there):
                        yield (
                            f"{storage_net.svm} on {storage_net.array} has addresses of {own} on another VLAN too",
                            lif,
                        )

    def _forbidden(self, storage_net: StorageNetwork) -> Iterator[tuple[str, Fact]]:
        about, name = self._about[storage_net.svm], f"{storage_net.svm} on {storage_net.array}"
        own = storage.prefixes(self._design.tenants[storage_net.tenant])
        for fact in s.all_of(about, s.Exports):
            if storage_net.boots:
                # The operator writes to the boot SVM from networks that the intent does not have.
                beyond = open_to_everyone(fact)
            else:
                beyond = [str(prefix) for prefix in admitted(fact) if not s.is_inside(prefix, own)]
            for clients in beyond:
                yield f"the export policy {fact.policy} of {name} is open to {clients}", fact
        on_storage_net = (*storage_net.network.prefixes.values(), LINK_LOCAL)
        for route in s.all_of(about, s.SvmRoute):
            if not storage_net.boots or any(prefix.holds(route.gateway) for prefix in on_storage_net):
                way = f"{route.destination} via {route.gateway}"
                yield f"storage networks must stay unrouted, and {name} routes {way}", route
        for other, stated in self._by_ipspace[self._spaces.get(storage_net.svm, "")].items():
            if other != storage_net.svm and not storage_net.boots:
                yield f"{name} shares its IPspace with {other}", stated


def admitted(exports: s.Exports) -> list[Prefix]:
    """The prefixes of the clients that some rule of an export policy lets in."""
    prefixes: list[Prefix] = []
    for rule in exports.rules:
        if rule.admits:
            prefixes += rule.prefixes
    return prefixes


def open_to_everyone(exports: s.Exports) -> list[str]:
    """Lists 0.0.0.0/0 and ::/0, where an export policy admits them, whole or in parts."""
    merged = netaddr.cidr_merge([str(prefix) for prefix in admitted(exports)])
    return [str(prefix) for prefix in merged if prefix.prefixlen == 0]


def findings(design: Design, devices: Collection[Device]) -> Iterator[Finding]:
    """Reports what is wrong with an array, and no push mends."""
    yield from left_over(devices)
    yield from _unread(devices)
    yield from _miscabled(design, devices)
    for device in of_kind(devices, "array"):
        yield from _crowded_boot_svm(design, device)
        yield from _unknown_caches(design, device)


def _unknown_caches(design: Design, device: Device) -> Iterator[Finding]:
    """Reports the boot SVM's volumes that may be caches. On a tenant's own SVM a cache joins no one."""
    shared = {
        storage_net.svm
        for storage_net in storage.networks(design)
        if storage_net.boots and storage_net.array == device.name
    }
    for svm in s.all_of(device.facts, s.Svm):
        if svm.svm in shared and svm.maybe_cached and s.VolumesUnread() not in device.facts:
            message = f"{device.name} does not say which volumes of {svm.svm} are FlexCache caches or origins."
            remedy = "bring these volumes online, and read the array with an account that may read everything"
            lines = [device.absence(f"volume {name} has no known flexcache_endpoint_type") for name in svm.maybe_cached]
            yield Finding(Rule.UNREADABLE, message, remedy, quote(lines[:MOST_EVIDENCE]), STORAGE)


def _crowded_boot_svm(design: Design, device: Device) -> Iterator[Finding]:
    """Reports a boot SVM that shares its IPspace.

    Only a new SVM mends this. As a fault it would block every push until then, those that add guards too.
    """
    booting = [
        storage_net
        for storage_net in storage.networks(design)
        if storage_net.boots and storage_net.array == device.name
    ]
    if not booting or not (others := beside(device, booting[0].svm)):
        return
    what = f"{booting[0].svm} on {device.name} shares its IPspace with {listed(others)}"
    remedy = "create an SVM in an IPspace of its own, copy the volumes, and name it as boot_svm"
    evidence = quote([device.facts[fact][0] for fact in others.values()][:MOST_EVIDENCE], what)
    for tenant in dict.fromkeys(storage_net.tenant for storage_net in booting):
        yield Finding(Rule.POLICY, f"{tenant}: {what}.", remedy, evidence, STORAGE, tenant, tenant)


def _miscabled(design: Design, devices: Collection[Device]) -> Iterator[Finding]:
    """Array ports that see another switch port than the cabling has. There, a tag may be another tenant's."""
    arrays, switches = [array for array in of_kind(devices, "array") if array.neighbors], design.inventory.switches
    if not arrays:
        return
    names = {name.lower(): name for name in switches}
    for switch in devices:
        if switch.name in switches:
            names |= {fact.name.lower(): switch.name for fact in s.all_of(switch.facts, Hostname)}
    for device in arrays:
        cables = set(array_ports.cables(design.inventory, device.name))
        cabled, lines = {nic for nic, _ in cables}, []
        for nic, seen in device.neighbors:
            name = names.get(seen.device.lower()) or names.get(seen.device.lower().partition(".")[0])
            if name is None or (port := switches[name].port(seen.name)) is None:
                continue
            if nic in cabled and (nic, Port(name, port.interface)) not in cables:
                lines.append(device.absence(f"port {nic} sees {port.interface} of {name}"))
        if lines:
            message = f"{device.name} is not cabled as cabling.csv says, so its tags may be other tenants' VLANs."
            remedy = "check the cables, then correct them or cabling.csv"
            yield Finding(Rule.MISCABLED, message, remedy, quote(lines[:MOST_EVIDENCE]), STORAGE)


def _unread(devices: Iterable[Device]) -> Iterator[Finding]:
    """Arrays whose records lack what the verdict needs."""
    for device in of_kind(devices, "array"):
        if lines := device.facts.get(s.VolumesUnread()):
            message = f"The snapshot of {device.name} has neither its aggregates nor which volumes are caches."
            yield Finding(Rule.UNREADABLE, message, "collect it again with this release", quote(lines), STORAGE)


def left_over(devices: Iterable[Device]) -> Iterator[Finding]:
    """Warns of the SVMs that are kept after their tenants have gone."""
    for device in of_kind(devices, "array"):
        if svms := [svm for svm in s.all_of(device.facts, s.Svm) if s.Retired(svm.svm) in device.facts]:
            message = f"{device.name} keeps {counted(len(svms), 'SVM')} that no tenant has any more."
            remedy = "save or delete the volumes, and then delete the SVM and its IPspace; fabctl does not"
            lines = quote(device.facts[svm][0] for svm in svms[:MOST_EVIDENCE])
            yield Finding(Rule.LEFT_OVER, message, remedy, lines, STORAGE, severity="warning")
