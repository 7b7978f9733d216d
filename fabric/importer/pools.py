"""The pools, which keep new IDs clear of those that the devices use and that the lock will not hold."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from fabric.importer.devices import vlans_in_use
from fabric.importer.draft import Draft, DraftOwner, Keys
from fabric.intent import schema
from fabric.model import facts as f
from fabric.model.device import Device
from fabric.model.infiniband import PartitionFact, key_text
from fabric.model.nvlink import Partition
from fabric.planes.ethernet.analysis.network import EthernetFabric


def note_use(draft: Draft, network: EthernetFabric, devices: list[Device]) -> None:
    """Record in the draft every ID and route target that the devices have."""
    draft.used, draft.targets = set(), set()
    for device in devices:
        for fact in device.facts:
            draft.used.update(_numbers(fact))
    for switch in network.switches.values():
        draft.used.update(("vlan", vlan) for vlan in vlans_in_use(switch))
        if switch.asn and switch.all(f.VtepSource):
            draft.used.add(("route_target_asn", switch.asn & 0xFFFF))
        draft.targets.update(target.value for target in switch.all(f.RouteTarget))


def of(draft: Draft) -> Keys:
    """Return the pools that differ from the usual. The IDs of an owner that is left out count as others'."""
    pinned: set[tuple[str, str]] = set()
    for owner in draft.holders:
        pinned.update(_pins(owner))
    foreign: dict[str, set[int]] = defaultdict(set, vlan={draft.settings["parking_vlan"]})
    for pool, number in draft.used:
        if (pool, _spelt(pool, number)) not in pinned:
            foreign[pool].add(number)
    stems = (target.rpartition(":")[0] for target in draft.targets if ("route_target", target) not in pinned)
    asns = foreign.pop("route_target_asn", set()) | {int(stem) for stem in stems if stem.isdigit()}
    usual, pools = schema.Pools(), {}
    for pool in sorted(foreign):
        left = _without(getattr(usual, pool), foreign[pool])
        if left and left != list(getattr(usual, pool)):
            pools[pool] = ",".join(_span(pool, numbers) for numbers in left)
    asn = next(asn for asn in range(usual.route_target_asn, 0, -1) if asn not in asns)
    if asn != usual.route_target_asn:
        pools["route_target_asn"] = str(asn)
    return pools


def _span(pool: str, numbers: range) -> str:
    first, last = _spelt(pool, numbers[0]), _spelt(pool, numbers[-1])
    return first if first == last else f"{first}-{last}"


def _pins(owner: DraftOwner) -> Iterator[tuple[str, str]]:
    for keys in (owner.keys, *owner.networks.values(), *owner.keys.get("groups", {}).values()):
        yield from ((key, str(value)) for key, value in keys.items() if isinstance(value, int | str))
    yield from ((key.kind.replace("-", "_"), value) for key, value in owner.held.items())


def _spelt(pool: str, number: int) -> str:
    return key_text(number) if pool == "pkey" else str(number)


def _numbers(fact: f.Fact) -> Iterator[tuple[str, int]]:
    match fact:
        case f.VlanVni() | f.VrfVni():
            yield "vni", fact.vni
        # An import of `*:7` takes any target that repeats the VNI 7.
        case f.RouteTarget() if fact.value.startswith("*:"):
            yield "vni", int(fact.value[2:])
        case f.RouteDistinguisher() if (number := fact.value.rpartition(":")[2]).isdigit():
            yield "rd", int(number)
        case f.Selector() | f.Tagged() | f.Enforced():
            yield "sgt", fact.tag
        case PartitionFact():
            yield "pkey", fact.key
        case Partition():
            yield "nvlink_partition", fact.partition


def _without(pool: Iterable[range], numbers: Collection[int]) -> list[range]:
    parts: list[range] = []
    for part in pool:
        edges = [part.start - 1, *sorted(number for number in numbers if number in part), part.stop]
        parts += (range(low + 1, high) for low, high in pairwise(edges))
    return [part for part in parts if part]
