"""The tenant layer of a storage array, and which of an array's facts are whose."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from fabric import platforms
from fabric.compiler.base import Compiler, Difference, TwinConfigs, compare
from fabric.intent.design import Design
from fabric.intent.inventory import Inventory
from fabric.intent.lock import BOOT
from fabric.model import storage as s
from fabric.model.device import Device, Facts
from fabric.model.facts import Fact
from fabric.model.ip import Prefix
from fabric.model.storage import space_of
from fabric.planes.ethernet.intent import array_ports
from fabric.planes.storage import PLANE
from fabric.planes.storage.intent import storage
from fabric.planes.storage.intent.storage import StorageNetwork

_SYS, _NFS = ("sys",), ("nfs",)
_TWINS_AGGREGATE = "aggr1"


def _lan_of(vni: object) -> str:
    return f"fabctl_{vni}"


def compile_array(design: Design, array: str, now: Facts) -> dict[Fact, str]:
    """The facts that the intent asks of an array, each with its owner.

    They depend on what the array has `now`: its MTUs, aggregates, volumes and the tenants' own export policies.
    """
    layer: dict[Fact, str] = {}
    svms = {fact.svm: fact for fact in s.all_of(now, s.Svm)}
    mtus = {array_port.nic: array_port.mtu for array_port in s.all_of(now, s.ArrayPort) if not array_port.tag}
    own: dict[str, list[StorageNetwork]] = defaultdict(list)
    for storage_net in storage.networks(design):
        if storage_net.array != array:
            continue
        shared = svms[storage_net.svm].space if storage_net.svm in svms else s.DEFAULT_SPACE
        layer |= dict.fromkeys(
            _on_the_wire(storage_net, shared if storage_net.boots else space_of(storage_net.svm), mtus),
            storage_net.tenant,
        )
        if not storage_net.boots:
            own[storage_net.svm].append(storage_net)
    for svm, storage_nets in own.items():
        layer |= dict.fromkeys(_server(svm, storage_nets), storage_nets[0].tenant)
    layer |= _delegations(design.inventory, {svm: storage_nets[0].tenant for svm, storage_nets in own.items()}, now)
    for exports in s.all_of(now, s.Exports):
        if exports.svm in own and exports.policy not in (s.ROOT_POLICY, s.DATA_POLICY):
            tenant = own[exports.svm][0].tenant
            if rules := tuple(_limited(exports.rules, storage.prefixes(design.tenants[tenant]))):
                layer[replace(exports, rules=rules)] = tenant
    for key, name in design.lock.retiring:
        if (key.kind, key.name) == ("svm", array) and name in svms and name not in own:
            layer |= dict.fromkeys(_left_over(svms[name], now), key.owner)
    return layer


def _on_the_wire(storage_net: StorageNetwork, space: str, mtus: dict[str, int]) -> Iterator[Fact]:
    lan = _lan_of(storage_net.network.evpn.vni if storage_net.network.evpn else 0)
    yield s.BroadcastDomain(space, lan, min(mtus.get(member.nic.name, 1500) for member in storage_net.members))
    for member in storage_net.members:
        node, _, base = member.nic.name.partition("/")
        array_port = s.ArrayPort(node, base, storage_net.tag(member.nic), space, lan)
        yield array_port
        for family, address in member.addresses.items():
            name, policy = f"{lan}_{node}_{base}_v{family}", s.FILES if storage_net.boots else s.FILES_AND_ADMIN
            yield s.Lif(
                storage_net.svm, name, address, storage_net.network.subnet_length(address), *array_port.place, policy
            )


def _server(svm: str, storage_nets: list[StorageNetwork]) -> Iterator[Fact]:
    """No client can write to the root volume, which goes with the SVM."""
    yield from (s.Ipspace(space_of(svm)), s.Svm(svm, space_of(svm)), s.Admin(svm))
    clients = sorted(
        map(str, chain.from_iterable(storage_net.network.prefixes.values() for storage_net in storage_nets))
    )
    for policy, rw, root in ((s.ROOT_POLICY, s.NEVER, s.NO_ROOT), (s.DATA_POLICY, _SYS, _SYS)):
        yield s.Exports(svm, policy, tuple(s.ExportRule((client,), _SYS, rw, root, _NFS) for client in clients))


def _delegations(inventory: Inventory, tenants: dict[str, str], now: Facts) -> dict[Fact, str]:
    """Where the intent names no aggregates, an SVM keeps those that it has, so that new disks change no tenant."""
    ordinary = [aggregate.name for aggregate in s.all_of(now, s.Aggregate) if aggregate.ordinary]
    held: dict[str, list[str]] = defaultdict(list)
    for delegation in s.all_of(now, s.Delegation):
        held[delegation.svm].append(delegation.aggregate)
    layer: dict[Fact, str] = {}
    for svm, tenant in tenants.items():
        for name in storage.aggregates(inventory, tenant) or held[svm] or ordinary:
            layer[s.Delegation(svm, name)] = tenant
    return layer


def _limited(rules: Iterable[s.ExportRule], own: list[Prefix]) -> Iterator[s.ExportRule]:
    """Each of the tenant's hosts meets the rule that it met before, and no other client is admitted."""

    def narrowed(client: str) -> list[str]:
        # A name is not understood, so it stays for whoever vouches for it.
        if (prefix := s.client_prefix(client)) is None or s.is_inside(prefix, own):
            return [client]
        return [str(inner) for inner in own if prefix.covers(inner)]

    for rule in rules:
        if not rule.admits or all(narrowed(client) == [client] for client in rule.clients):
            yield rule
        elif inside := tuple(dict.fromkeys(chain.from_iterable(map(narrowed, rule.clients)))):
            yield replace(rule, clients=inside)


def _left_over(svm: s.Svm, now: Facts) -> list[Fact]:
    """One that has volumes stays. So does one that was stopped: whoever did that may know of data."""
    stopped, retired = s.Stopped(svm.svm), s.Retired(svm.svm)
    return [s.Ipspace(svm.space), svm, stopped, retired] if svm.volumes or stopped in now or retired in now else []


class ArrayClaims:
    """fabctl owns the SVMs that the lock on disk names, with their IPspaces, and all that is on their networks."""

    def __init__(self, design: Design, array: str, now: Facts) -> None:
        entries = [*design.stored.retiring, *design.stored.held.items()]
        users = {key.owner for key, _ in entries if key.kind == "svm" and key.name.removesuffix(BOOT) == array}
        self.svms = {value: key.owner for key, value in entries if (key.kind, key.name) == ("svm", array)}
        # Where another SVM lives too, as one that was renamed to keep it, its ports and domains are not fabctl's.
        shared = {svm.space for svm in s.all_of(now, s.Svm) if svm.space != space_of(svm.svm)}
        self._spaces = {space_of(svm): owner for svm, owner in self.svms.items() if space_of(svm) not in shared}
        self._lans = {_lan_of(value): key.owner for key, value in entries if key.kind == "vni" and key.owner in users}
        vlans = {}
        for key, value in entries:
            if key.kind == "vlan" and key.owner in users:
                vlans[key.name.split(" ")[1], int(value)] = key.owner
        leaves = {nic.name: nic.cables[0].device for nic in array_ports.ports(design.inventory, array)}
        self._port_owners: dict[tuple[str, str], set[str | None]] = {}
        for array_port in s.all_of(now, s.ArrayPort):
            if array_port.tag:
                vlan_owner = vlans.get((leaves.get(array_port.nic, ""), array_port.tag))
                self._port_owners[array_port.place] = self._of_lan(array_port.space, array_port.lan) | {vlan_owner}

    def _of_lan(self, space: str, name: str) -> set[str | None]:
        return {self._lans.get(name), self._spaces.get(space)}

    def of(self, fact: Fact) -> set[str]:
        """The owners that a fact concerns. A LIF on the wrong storage network concerns the owners of both."""
        found: set[str | None] = set()
        if isinstance(fact, s.Ipspace):
            found = {self._spaces.get(fact.name)}
        elif isinstance(fact, s.BroadcastDomain):
            found = self._of_lan(fact.space, fact.name)
        elif isinstance(fact, s.ArrayPort):
            found = self._port_owners.get(fact.place, set())
        elif isinstance(fact, s.SvmFact) and fact.svm:
            storage_net = self._port_owners.get(fact.home, set()) if isinstance(fact, s.Lif) else set()
            found = {self.svms.get(fact.svm), *storage_net}
        return set(filter(None, found))


def _base(inventory: Inventory, array: str) -> list[Fact]:
    """What is there before any tenant."""
    names = (nic.name.partition("/") for nic in array_ports.ports(inventory, array))
    cabled = (s.ArrayPort(node, port, mtu=9000) for node, _, port in names)
    boot = storage.arrays(inventory)[array].boot_svm
    named = [*storage.arrays(inventory)[array].aggregates]
    for tenant in storage.users(inventory, array):
        named += storage.aggregates(inventory, tenant)
    disks = map(s.Aggregate, dict.fromkeys([_TWINS_AGGREGATE, *named]))
    facts: list[Fact] = [s.Ipspace(s.DEFAULT_SPACE), *disks, *cabled]
    if boot:
        facts.append(s.Svm(boot, s.DEFAULT_SPACE))
    return facts


class StorageCompiler(Compiler):
    """Compiles the SVMs, interfaces and exports of each array."""

    plane = PLANE

    def render(self, design: Design) -> dict[str, str]:
        configs = {}
        for name, array in storage.arrays(design.inventory).items():
            base: Facts = dict.fromkeys(_base(design.inventory, name), ())
            configs[name] = platforms.controller(array.platform).render([*base, *compile_array(design, name, base)])
        return configs

    def day0(self, inventory: Inventory, everywhere: bool) -> dict[str, TwinConfigs]:
        boots = {}
        for name, array in storage.arrays(inventory).items():
            config = platforms.controller(array.platform).render(_base(inventory, name))
            boots[name] = TwinConfigs(config, config)
        return boots

    def differences(self, design: Design, devices: list[Device]) -> Iterator[Difference]:
        known = storage.arrays(design.inventory)
        for device in devices:
            if device.name in known and not device.gaps:
                yield from _differences(design, device)


def _differences(design: Design, device: Device) -> Iterator[Difference]:
    layer, claims = compile_array(design, device.name, device.facts), ArrayClaims(design, device.name, device.facts)
    return compare(device, layer, lambda fact: {layer[fact]} if fact in layer else claims.of(fact))
