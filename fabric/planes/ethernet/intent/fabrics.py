"""The Ethernet fabrics of an inventory: sets of switches that exchange EVPN routes with each other and no others."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from fabric.analysis.search import UnionFind
from fabric.errors import Problem
from fabric.intent.design import RELAY
from fabric.intent.inventory import Inventory, Owner
from fabric.model.text import listed, natural
from fabric.planes.ethernet.intent.layout import Layout


def find(inventory: Inventory, layouts: Iterable[Layout], problems: list[Problem]) -> dict[str, str]:
    """Return the fabric of each switch, or nothing where all are in one.

    Switches are of one fabric if the cabling links them, or if they have the same `fabric`. The cabling need not list
    every link, so switches with no name are also joined by any network that they share, and those with no spine to
    each other. A fabric with no name is called after its first spine.
    """
    groups = _cabled_together(inventory)
    names = _given_names(inventory, groups, problems)
    unnamed = {name for name in inventory.switches if groups.find(name) not in names}
    for layout in layouts:
        _join(groups, [device for device in layout.devices if device in unnamed])
    spines = [name for name in unnamed if inventory.switches[name].role == "spine"]
    spines += (name for name in _read_only_spines(inventory) if groups.find(name) not in names)
    spines.sort(key=natural)
    with_spine = {groups.find(spine) for spine in spines}
    loose = sorted((name for name in unnamed if groups.find(name) not in with_spine), key=natural)
    if loose and len(with_spine) + len(set(names.values())) > 1 and names:
        cause = f"{listed(loose)} has no link to a spine in the cabling, so its fabric is not known"
        problems.append(
            inventory.document.problem(("devices", loose[0]), cause, "list an uplink, or give it `fabric:`")
        )
    elif loose and names and not spines:
        names |= {groups.find(name): next(iter(names.values())) for name in loose}
    elif loose:
        _join(groups, [*loose, *spines])
    for name in (*spines, *loose):
        names.setdefault(groups.find(name), name)
    fabrics = {name: names[groups.find(name)] for name in inventory.switches}
    return fabrics if len(set(fabrics.values())) > 1 else {}


def _join(groups: UnionFind[str], switches: list[str]) -> None:
    for name in switches[1:]:
        groups.join(switches[0], name)


def _read_only_spines(inventory: Inventory) -> set[str]:
    return {name for name, switch in inventory.read_only.items() if switch.keys.role == "spine"}


def _cabled_together(inventory: Inventory) -> UnionFind[str]:
    groups: UnionFind[str] = UnionFind()
    # A border router may have links to several fabrics.
    borders = inventory.read_only.keys() - _read_only_spines(inventory)
    for near, far in inventory.cabling.links:
        if borders.isdisjoint((near.device, far.device)):
            groups.join(near.device, far.device)
    for name, switch in inventory.switches.items():
        if switch.mlag_peer and switch.mlag_peer in inventory.switches:
            groups.join(name, switch.mlag_peer)
    return groups


def _given_names(inventory: Inventory, groups: UnionFind[str], problems: list[Problem]) -> dict[str, str]:
    """The name of each group of switches in which one has the key `fabric`."""
    first: dict[str, str] = {}
    for name, switch in inventory.switches.items():
        if "fabric" not in switch.keys.model_fields_set:
            continue
        other = inventory.switches[first.setdefault(groups.find(name), name)]
        if other.keys.fabric != switch.keys.fabric:
            cause = (
                f"{name} is in the fabric {switch.keys.fabric}, and is cabled to {other.name} of {other.keys.fabric}"
            )
            remedy = "give both one name, or correct the links in cabling.csv"
            problems.append(inventory.document.problem(("devices", name, "fabric"), cause, remedy))
    return {group: inventory.switches[name].keys.fabric for group, name in first.items()}


def of(fabrics: Mapping[str, str], layouts: Iterable[Layout]) -> set[str]:
    """Return the fabrics that these networks are in. Where there is only one, its name is empty."""
    found: set[str] = set()
    for layout in layouts:
        found.update(fabrics.get(device, "") for device in layout.devices)
    return found


def check(fabrics: Mapping[str, str], owner: Owner, layouts: list[Layout]) -> Iterator[Problem]:
    """Report each bridged network that has switches in two fabrics. It could not be one segment."""
    if not fabrics:
        return
    for layout in layouts:
        switches: dict[str, list[str]] = defaultdict(list)
        for device in layout.devices:
            switches[fabrics[device]].append(device)
        if len(switches) > 1 and not layout.routed and layout.kind != RELAY:
            told = " and ".join(f"{listed(names, 2)} of {fabric}" for fabric, names in switches.items())
            remedy = "give the NICs of each fabric a role of their own, or set `attach: routed`"
            yield owner.document.problem(layout.location, f"{layout.name} is bridged, and is on {told}", remedy)
