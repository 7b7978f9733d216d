"""Whose each namespace, node, group and key of a cluster is: by the intent, or in an audit by labels."""

from collections import defaultdict
from collections.abc import Collection

from fabric.analysis.kubernetes import rights
from fabric.analysis.kubernetes.survey import SHARERS, Tenancy
from fabric.analysis.parties import NO_TENANTS, UNASSIGNED
from fabric.intent import custody, kubernetes
from fabric.intent.kubernetes import Directory
from fabric.model import cluster as k
from fabric.model.cluster import Cluster


class ByIntent:
    def __init__(self, directory: Directory) -> None:
        self._directory, design = directory, directory.design
        inventory = design.inventory
        self._owners = inventory.whole | {host: party or UNASSIGNED for host, party in inventory.set_apart.items()}
        self._groups = {group: seat.tenant for seat in kubernetes.seats(inventory) for group in seat.admins}
        self._pkeys = {tenant.pkey: [name] for name, tenant in design.tenants.items() if tenant.pkey}
        self._vlans: dict[int, set[str]] = defaultdict(set)
        self._on_host: dict[str, set[tuple[int, str]]] = defaultdict(set)
        for name, network in ((name, x) for name, tenant in design.tenants.items() for x in tenant.networks):
            for vlan in network.vlans.values():
                self._vlans[vlan].add(name)
            for cable in (
                x for each in network.members if each.nic.host not in inventory.whole for x in each.nic.cables
            ):
                self._on_host[cable.host].add((network.vlans.get(cable.device, 0), name))
        self._cut = design.lock.quarantined
        holders = custody.Custody(design.written, design.stored).holders if self._cut else {}
        self._had = design.written.whole | {host: self._party(x.tenants[0]) for host, x in holders.items() if x.tenants}

    def _party(self, owner: str) -> str:
        return owner if owner in self._directory.design.tenants else UNASSIGNED

    def of(self, name: str, cluster: Cluster) -> Tenancy:
        directory = self._directory
        seats, server, hosts = directory.seats[name], directory.servers[name], directory.hosts_of(cluster.nodes)
        named = {home: owner for home, x in cluster.namespaces.items() if (owner := x.made_for) is not None}
        shared, sharers = set(directory.shared_nodes(name)), {x.tenant for x in seats if x.grain == "namespace"}
        on_shared_nodes = {each for host in shared for each in self._on_host[host]}

        def with_vlan(party: str, vlan: int) -> Collection[str]:
            """An ID is unique on one switch only, and a tenant's own ports carry no other's VLAN."""
            if party not in self._vlans[vlan]:
                return self._vlans[vlan]
            return {party, *(x for tag, x in on_shared_nodes if tag == vlan and party in sharers)}

        nodes, stranded = {}, {}
        for node, host in hosts.items():
            owner = SHARERS if host in shared else self._owners.get(host)
            # The control plane may run on cabled hosts that no tenant has had.
            if owner or not cluster.nodes[node].control_plane or host in directory.used:
                nodes[node] = owner or UNASSIGNED
            if host in self._cut and (had := self._had.get(host, SHARERS * (host in server.shared_nodes))):
                stranded[node] = had
        return Tenancy(
            namespaces={home: self._party(owner) for home, owner in (named | directory.locked[name]).items()},
            nodes=nodes,
            groups=self._groups,
            vlans=with_vlan,
            pkeys=self._pkeys,
            sharers=sharers,
            privileged={seat.tenant for seat in seats if seat.privileged},
            operators=server.operators,
            sole=next((seat.tenant for seat in seats if seat.grain == "cluster"), None),
            exclusive=directory.design.inventory.settings.posture == "gpu-cloud",
            stranded=stranded,
        )


def by_labels(cluster: Cluster) -> Tenancy:
    """With no intent, a tenant is a namespace's label, with the pool of that name and the groups bound there."""
    labels = {name: x.labels[k.TENANT] for name, x in cluster.namespaces.items() if x.is_marked}
    homes = {name: f"namespace:{name}" if label in NO_TENANTS else label for name, label in labels.items()}
    pools = homes | {k.SHARED: SHARERS, k.PARKED: UNASSIGNED}
    nodes = {name: pools[node.pool] for name, node in cluster.nodes.items() if node.pool in pools}
    groups: dict[str, str] = {}
    for binding in cluster.bindings:
        home = binding.name.removeprefix(k.PREFIX)
        if binding.kind == "Group" and home in homes and home != binding.name and not rights.is_built_in(binding):
            groups.setdefault(binding.subject, homes[home])
    vlans, pkeys = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    for (home, _), attachment in cluster.attachments.items():
        for table, ids in ((vlans, attachment.vlans), (pkeys, attachment.pkeys)) if home in homes else ():
            for each in ids:
                table[each].add(homes[home])
    tenants = set(homes.values())
    whole = {groups.get(x.subject) for x in cluster.bindings if x.name.startswith(k.PREFIX) and not x.namespace}
    sole = min(tenants) if len(tenants) == 1 and tenants <= whole else None
    owning = set(nodes.values())
    return Tenancy(homes, nodes, groups, lambda _, vlan: vlans[vlan], pkeys, tenants - owning, owning, sole=sole)
