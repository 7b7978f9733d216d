"""BMCs, and the provider's own networks. No port is moved: a BMC goes to whoever has its VLAN."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping

from fabric.importer.draft import SPARE_ROLE, Draft, DraftOwner
from fabric.importer.edge_ports import EdgePort
from fabric.importer.own_filters import OwnFilters
from fabric.importer.segments import Segment
from fabric.intent import schema, values
from fabric.intent.cabling import Cabling
from fabric.intent.lock import Key
from fabric.intent.provider import PROVIDER, STAGING
from fabric.model.device import Port
from fabric.model.text import listed
from fabric.planes.ethernet.intent.groups import OWN

_ROLES = schema.Provider().roles
_NIC_OF_A_BMC = re.compile(r"(?:ilo|idrac|bmc|ipmi)[0-9]?", re.IGNORECASE)


def part_from_servers(
    draft: Draft, edges: list[EdgePort], given: Cabling, owners: Mapping[str, DraftOwner]
) -> dict[str, str]:
    """Make each BMC that is not in its server's tenant a host of its own. Returns the server of each such host."""
    declared = {nic.label for nic in given.nics() if nic.role in _ROLES}
    bmcs = [edge for edge in edges if edge.label in declared or _NIC_OF_A_BMC.fullmatch(edge.nic)]
    tenants: dict[str, set[DraftOwner]] = defaultdict(set)
    for edge in set(edges).difference(bmcs):
        tenants[edge.host] |= _owners(edge, owners)
    # A VLAN with no VRF becomes the tenant's of its hosts, if they have just one.
    users: dict[Segment, set[DraftOwner]] = defaultdict(set)
    for edge in bmcs:
        for segment in edge.segments:
            users[segment] |= tenants.get(edge.host, set())
    servers, taken = {}, {*draft.devices, *(edge.host for edge in edges)}
    for edge in bmcs:
        own = _owners(edge, owners)
        is_apart = own.isdisjoint(tenants.get(edge.host, ()))
        if not own:
            is_apart = any(len(users[segment]) > 1 for segment in edge.segments)
        is_the_providers = [owner.vrf for owner in own] == [PROVIDER]
        if not is_apart or not (edge.host in tenants or is_the_providers):
            continue
        name = f"{edge.host}-{re.sub(r'[^A-Za-z0-9]', '-', edge.nic)}"
        while name in taken:
            name += "-host"
        taken.add(name)
        servers[name], edge.host = edge.host, name
        for segment in edge.segments:
            if is_the_providers and segment.name.removeprefix(f"{PROVIDER}-") not in _ROLES:
                segment.name = _ROLES[0]
    return servers


def _owners(edge: EdgePort, owners: Mapping[str, DraftOwner]) -> set[DraftOwner]:
    found = {segment.owner for segment in edge.segments if segment.owner}
    return found | {owners[l3_interface.vrf] for l3_interface in edge.l3_interfaces}


def add(draft: Draft) -> None:
    """Put the VRF `provider` into provider.yaml if it has BMCs, and give those back to their servers."""
    owner, servers = draft.owners.get(PROVIDER), draft.servers
    if owner and not owner.is_service and owner.keys.keys() <= {*schema.Provider.model_fields, "guards", "sgt"}:
        pinned = {name for name, keys in owner.networks.items() if "addresses" in keys}
        roles = {row.role for row in owner.rows if row.host in servers}
        if roles and not pinned and owner.keys.get("guards") is not True:
            _make_provider(owner, roles, servers)
    for other in draft.owners.values():
        if apart := {row.host for row in other.rows if row.host in servers}:
            draft.note("assumed", f"These BMCs are hosts of their own, in {other.name}: {listed(apart)}.", other.lines)


def _make_provider(owner: DraftOwner, roles: Collection[str], servers: Mapping[str, str]) -> None:
    owner.is_provider = True
    owner.keys.pop("guards", None)
    _hold_tag(owner)
    owner.keys["hosts"] = [row.host for row in owner.rows if row.role not in roles]
    if not set(roles) <= set(_ROLES):
        owner.keys["roles"] = [*_ROLES, *sorted(set(roles) - set(_ROLES))]
    for keys in owner.networks.values():
        if keys.get("kind") == "data" and not keys.get("uses"):
            del keys["kind"]
    owner.rows = [row._replace(host=servers.get(row.host, row.host)) for row in owner.rows]


def _hold_tag(owner: DraftOwner) -> None:
    if tag := owner.keys.pop("sgt", None):
        owner.held[Key(owner.name, "sgt", OWN)] = str(tag)


def add_staging(draft: Draft, filters: OwnFilters) -> None:
    """Take the VRF `staging` for the provider's, if each host in it has a VLAN of its own and fabctl's guards."""
    owner = draft.owners.get(STAGING)
    if not (owner and _is_staging(owner, filters)):
        return
    del draft.owners[STAGING]
    _hold_tag(owner)
    owner.hold_ids("vrf", owner.keys)
    service = owner.keys["uses"][0]
    settings = {"service": service}
    for name, keys in owner.networks.items():
        host = next(row.host for row in owner.rows if row.role == name.lower())
        owner.hold_ids(host, keys)
        for key in [key for key in owner.held if key.kind == "vlan" and key.name.startswith(f"{name} ")]:
            owner.held[key._replace(name=f"{host} {key.name.split(' ')[1]}")] = owner.held.pop(key)
        for family in ("ipv4", "ipv6"):
            if keys[family] != "none":
                owner.held[Key(STAGING, "prefix", f"{host} {family}")] = keys[family]
        if keys.get("dhcp_relay", [service]) != [service]:
            settings["dhcp_relay"] = keys["dhcp_relay"]
    owner.keys, owner.networks = settings, {}
    # A host boots from its first NIC.
    owner.rows = [row._replace(role=SPARE_ROLE) for row in owner.rows]
    draft.rows[:0] = owner.rows
    draft.staging = owner
    hosts = listed({row.host for row in owner.rows})
    draft.note("assumed", f"In staging, and so taken to be not sanitised: {hosts}.", owner.lines)


def _is_staging(owner: DraftOwner, filters: OwnFilters) -> bool:
    if owner.keys.get("guards") != values.BY_PREFIX or len(owner.keys.get("uses", ())) != 1:
        return False
    nics = {(row.host, row.nic): row.role for row in owner.rows}
    one_each = len(nics) == len({host for host, _ in nics}) == len(owner.networks)
    if not one_each or set(nics.values()) != set(map(str.lower, owner.networks)) or "gateways" in owner.keys:
        return False
    # Only there may a host not send from its own prefix to wherever it likes.
    for row in owner.rows:
        port = Port(row.device, row.bond or row.port)
        sources = filters.admitted(owner.name, [port])
        for rule in filters.guard(owner.name, port):
            if rule.permit and rule.widest.source in sources and not rule.destination.length:
                return False
    return True
