"""Several Ethernet fabrics in one snapshot: the sets of switches that exchange no EVPN routes with each other."""

from collections import defaultdict

from fabric.analysis.search import UnionFind
from fabric.importer.draft import Draft, fresh_name
from fabric.model.text import listed, natural
from fabric.planes.ethernet.analysis.network import EthernetFabric


def name_them(draft: Draft, network: EthernetFabric) -> None:
    """Give each switch its `fabric`, if there are several and each has a spine.

    A leaf with no spine, or a VLAN that is on both sides, points to a fault in one fabric, which must stay in sight.
    """
    groups: UnionFind[str] = UnionFind()
    for name, switch in network.switches.items():
        groups.join(name, network.peers.evpn_group(switch))
    for link in network.links:
        groups.join(link.one.device, link.other.device)
    for row in draft.rows:
        if row.host in network.switches:
            groups.join(row.host, row.device)
    for owner in draft.owners.values():
        first: dict[str, str] = {}
        for key in owner.held:
            if key.kind == "vlan":
                vlan, device = key.name.split(" ")
                groups.join(device, first.setdefault(vlan, device))
    members: dict[str, list[str]] = defaultdict(list)
    for name in sorted(network.switches, key=natural):
        members[groups.find(name)].append(name)
    fabrics: dict[str, list[str]] = {}
    for switches in members.values():
        spines = [name for name in switches if draft.devices[name].get("role") == "spine"]
        if not spines or len(spines) == len(switches) or len(members) == 1:
            return
        fabrics[fresh_name(f"{spines[0]}-fabric", set(map(str.lower, fabrics)), "fabric")] = switches
    for fabric, switches in fabrics.items():
        for name in switches:
            draft.devices[name]["fabric"] = fabric
    if fabrics:
        message = f"{listed(fabrics)} exchange no EVPN routes, so `verify` expects no path from one to another."
        draft.note("assumed", message)
