"""Whose each namespace, node, group and key of a cluster is: by the intent, or in an audit by labels."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import chain

from fabric.analysis.parties import NO_TENANTS, UNASSIGNED
from fabric.intent import custody
from fabric.intent.adapters import Hca
from fabric.intent.cabling import Nic
from fabric.intent.design import Network
from fabric.model import cluster as k
from fabric.model.cluster import Cluster
from fabric.model.ip import Prefix
from fabric.planes.kubernetes.analysis.survey import SHARERS, Tenancy
from fabric.planes.kubernetes.intent import kubernetes
from fabric.planes.kubernetes.intent.kubernetes import Clusters


class ByIntent:
    """Works out from a design who owns what in each of its clusters."""

    def __init__(self, directory: Clusters) -> None:
        self._directory, design = directory, directory.design
        inventory = design.inventory
        self._owners = inventory.whole | {host: party or UNASSIGNED for host, party in inventory.set_apart.items()}
        self._groups: dict[str, str] = {}
        for cluster_tenant in kubernetes.cluster_tenants(inventory):
            self._groups |= dict.fromkeys(cluster_tenant.admins, cluster_tenant.tenant)
        self._pkeys = {tenant.pkey: [name] for name, tenant in design.tenants.items() if tenant.pkey}
        self._vlans: dict[int, set[str]] = defaultdict(set)
        self._on_host: dict[str, set[tuple[int, str]]] = defaultdict(set)
        self._prefixes: dict[str, list[Prefix]] = defaultdict(list)
        self._networks_of_host: dict[str, list[tuple[str, Collection[Prefix]]]] = defaultdict(list)
        for name, tenant in design.tenants.items():
            for network in tenant.networks:
                self._add_network(name, network)
        self._services = {name: tuple(tenant.services) for name, tenant in design.tenants.items()}
        self._quarantined = design.lock.quarantined
        holders = custody.Custody(design.written, design.stored).holders if self._quarantined else {}
        self._had = dict(design.written.whole)
        for host, holder in holders.items():
            if holder.tenants:
                self._had[host] = self._party(holder.tenants[0])

    def _add_network(self, tenant: str, network: Network) -> None:
        for vlan in network.vlans.values():
            self._vlans[vlan].add(tenant)
        self._prefixes[tenant] += network.subnets()
        whole = self._directory.design.inventory.whole
        on_shared_hosts = [member.nic for member in network.members if member.nic.host not in whole]
        for nic in on_shared_hosts:
            for cable in nic.cables:
                self._on_host[cable.host].add((network.vlans.get(cable.device, 0), tenant))
        for host in {nic.host for nic in on_shared_hosts}:
            self._networks_of_host[host].append((tenant, network.subnets()))

    def _party(self, owner: str) -> str:
        return owner if owner in self._directory.design.tenants else UNASSIGNED

    def _named_devices(self, cluster: str) -> dict[str, set[str]]:
        found: dict[str, set[str]] = defaultdict(set)
        inventory = self._directory.design.inventory
        for cluster_tenant in self._directory.cluster_tenants[cluster]:
            if cluster_tenant.grain == "namespace":
                for name in (
                    f"{k.CDI_KIND}={cluster_tenant.tenant}",
                    *kubernetes.own_resources(inventory, cluster_tenant),
                ):
                    found[name].add(cluster_tenant.tenant)
        return dict(found)

    def _pooled_devices(self, host: str, prefix: str) -> dict[str, set[str]]:
        """Whose devices each of the usual resources of a shared node may hand out."""
        found: dict[str, set[str]] = defaultdict(set)
        inventory = self._directory.design.inventory
        ports: list[Nic | Hca] = [*inventory.cabling.hosts.get(host, ()), *inventory.cabling.adapters.get(host, ())]
        for port in ports:
            found[k.nic_resource(prefix, port.role)].add(inventory.holders.get(port.label, UNASSIGNED))
        shares, server = inventory.shares.get(host, []), inventory.servers.get(host)
        for share in shares:
            for profile in share.profiles:
                found[f"nvidia.com/mig-{profile.replace('+', '.')}"].add(share.tenant)
        whole = {share.tenant for share in shares if not share.profiles}
        given = set(chain.from_iterable(share.gpus for share in shares))
        if server is None or len(given) < server.gpus:
            whole.add(UNASSIGNED)
        # Where every GPU is sliced, the plugin may offer the slices under this name.
        found[k.ANY_GPU] = whole or {share.tenant for share in shares}
        return dict(found)

    def _on_shared_nodes(self, hosts: Collection[str]) -> dict[str, set[Prefix]]:
        found: dict[str, set[Prefix]] = defaultdict(set)
        for host in hosts:
            for tenant, prefixes in self._networks_of_host[host]:
                found[tenant].update(prefixes)
        return found

    def of(self, name: str, cluster: Cluster) -> Tenancy:
        """Says whose each namespace, node, group and device of one cluster is."""
        directory = self._directory
        cluster_tenants, server, hosts = (
            directory.cluster_tenants[name],
            directory.servers[name],
            directory.hosts_of(cluster.nodes),
        )
        named = {}
        for home, namespace in cluster.namespaces.items():
            if namespace.made_for is not None:
                named[home] = namespace.made_for
        shared = set(directory.shared_nodes(name))
        sharers = {cluster_tenant.tenant for cluster_tenant in cluster_tenants if cluster_tenant.grain == "namespace"}
        on_shared_nodes = set(chain.from_iterable(self._on_host[host] for host in shared))

        def with_vlan(party: str, vlan: int) -> Collection[str]:
            """An ID is unique on one switch only, and a tenant's own ports carry no other's VLAN."""
            if party not in self._vlans[vlan]:
                return self._vlans[vlan]
            if party not in sharers:
                return {party}
            return {party, *(tenant for tag, tenant in on_shared_nodes if tag == vlan)}

        nodes, stranded = {}, {}
        for node, host in hosts.items():
            owner = SHARERS if host in shared else self._owners.get(host)
            # The control plane may run on cabled hosts that no tenant has had.
            if owner or not cluster.nodes[node].control_plane or host in directory.used:
                nodes[node] = owner or UNASSIGNED
            if host in self._quarantined:
                had = self._had.get(host, SHARERS if host in server.shared_nodes else "")
                if had:
                    stranded[node] = had
        sharing = {node: host for node, host in hosts.items() if host in server.shared_nodes}
        return Tenancy(
            namespaces={home: self._party(owner) for home, owner in (named | directory.locked[name]).items()},
            nodes=nodes,
            groups=self._groups,
            vlans=with_vlan,
            pkeys=self._pkeys,
            sharers=sharers,
            privileged={cluster_tenant.tenant for cluster_tenant in cluster_tenants if cluster_tenant.privileged},
            operators=server.operators,
            sole=next(
                (cluster_tenant.tenant for cluster_tenant in cluster_tenants if cluster_tenant.grain == "cluster"), None
            ),
            exclusive=directory.design.inventory.settings.posture == "gpu-cloud",
            stranded=stranded,
            named_devices=self._named_devices(name),
            pooled_devices={node: self._pooled_devices(host, server.resource_prefix) for node, host in sharing.items()},
            unread_nodes=[node for node, host in sharing.items() if host not in directory.design.inventory.servers],
            prefixes=self._prefixes,
            on_shared_nodes=self._on_shared_nodes(server.shared_nodes),
            services=self._services,
        )


def by_labels(cluster: Cluster) -> Tenancy:
    """Says who owns what in an audit: a tenant is a namespace's label, with that pool and the groups bound there."""
    labels = {name: namespace.labels[k.TENANT] for name, namespace in cluster.namespaces.items() if namespace.is_marked}
    homes = {name: f"namespace:{name}" if label in NO_TENANTS else label for name, label in labels.items()}
    pools = homes | {k.SHARED: SHARERS, k.PARKED: UNASSIGNED}
    nodes = {name: pools[node.pool] for name, node in cluster.nodes.items() if node.pool in pools}
    groups: dict[str, str] = {}
    for binding in cluster.bindings:
        home = binding.name.removeprefix(k.PREFIX)
        is_reserved = binding.subject.startswith(("system:", "kubeadm:"))
        if binding.kind == "Group" and home in homes and home != binding.name and not is_reserved:
            groups.setdefault(binding.subject, homes[home])
    vlans, pkeys = defaultdict[int, set[str]](set), defaultdict[int, set[str]](set)
    for (home, _), attachment in cluster.attachments.items():
        if home not in homes:
            continue
        for vlan in attachment.vlans:
            vlans[vlan].add(homes[home])
        for pkey in attachment.pkeys:
            pkeys[pkey].add(homes[home])
    tenants = set(homes.values())
    whole = set()
    for binding in cluster.bindings:
        if binding.name.startswith(k.PREFIX) and not binding.namespace:
            whole.add(groups.get(binding.subject))
    sole = min(tenants) if len(tenants) == 1 and tenants <= whole else None
    owning = set(nodes.values())
    tenancy = Tenancy(homes, nodes, groups, lambda _, vlan: vlans[vlan], pkeys, tenants - owning, owning, sole=sole)
    return replace(tenancy, named_devices=_devices_by_names(cluster, tenants))


def _devices_by_names(cluster: Cluster, tenants: Collection[str]) -> dict[str, set[str]]:
    """A device is the tenant's whose name it ends in."""
    found: dict[str, set[str]] = defaultdict(set)
    endings = {tenant.replace("-", "_"): tenant for tenant in tenants}
    for tenant in tenants:
        found[k.gpu_resource(tenant)] = found[f"{k.CDI_KIND}={tenant}"] = {tenant}
    allowed: set[str] = set()
    for guard in cluster.guards:
        allowed.update(guard.clauses.get("resources", "").split())
    for name in allowed - found.keys():
        words = name.split("_")
        suffixes = ("_".join(words[start:]) for start in range(1, len(words)))
        if longest := next((suffix for suffix in suffixes if suffix in endings), None):
            found[name].add(endings[longest])
    return dict(found)
