"""What NetBox should hold of a design: route targets, VRFs, VLANs, prefixes and VNIs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from fabric.intent.design import Design, Evpn, Network, Tenant
from fabric.model.text import listed

TARGETS, VRFS, VLANS, PREFIXES = "ipam/route-targets", "ipam/vrfs", "ipam/vlans", "ipam/prefixes"
L2VPNS, TERMINATIONS = "vpn/l2vpns", "vpn/l2vpn-terminations"
# The entries of the lock that end up in NetBox.
_RECORDED = ("vrf", "vni", "route-target", "rd", "vlan", "tag", "prefix")
_NAME_LENGTH, _DESCRIPTION_LENGTH = 64, 200


class Reference(NamedTuple):
    """Stands for the id of another record, which NetBox may not have yet."""

    path: str
    label: str


@dataclass(frozen=True, slots=True)
class Record:
    """An object, with the fields that fabctl keeps."""

    path: str
    label: str
    owner: str
    fields: dict[str, Any]

    @property
    def reference(self) -> Reference:
        return Reference(self.path, self.label)


def unsettled(design: Design) -> set[str]:
    """Name the owners whose files and lock disagree. Until `fabctl push`, their IDs may still change."""
    owners = set(design.departed)
    for key, _ in design.lock.held.items() ^ design.stored.held.items():
        if key.kind in _RECORDED:
            owners.add(key.owner)
    return owners


def owner_of(description: str) -> str:
    """Read whose an object is from its description."""
    return description.partition(":")[0]


def of(tenant: Tenant, tag: str) -> Iterator[Record]:
    """Yield the records of a tenant or a service. `tag` makes unique what must be so in all of NetBox."""
    if not tenant.vrf:
        return
    vrf = Reference(VRFS, tenant.vrf)
    fields: dict[str, Any] = {"name": tenant.vrf, "rd": None, "import_targets": [], "export_targets": []}
    if tenant.evpn.vni:
        yield from _vni(tenant, f"{tenant.name}/vrf", f"L3 VNI of the VRF {tenant.vrf}", tenant.evpn, tag)
        fields |= _targets(tenant.evpn)
        # A number alone gives each switch a distinguisher of its own.
        fields["rd"] = tenant.evpn.distinguisher if ":" in tenant.evpn.distinguisher else None
    yield _record(*vrf, tenant, f"L3 VNI {tenant.evpn.vni}" if tenant.evpn.vni else "VRF", fields)
    for network in tenant.networks:
        yield from _network(tenant, network, vrf, tag)


def _network(tenant: Tenant, network: Network, vrf: Reference, tag: str) -> Iterator[Record]:
    name = f"{tenant.name}/{network.name}"
    if network.evpn:
        yield from _vni(tenant, name, f"L2 VNI of {network.name}", network.evpn, tag)
    # A network's VLAN ID may differ from switch to switch.
    switches: dict[int, list[str]] = {}
    for switch, vid in network.vlans.items():
        switches.setdefault(vid, []).append(switch)
    vlans = []
    for vid, names in switches.items():
        fields = {"name": name[:_NAME_LENGTH], "vid": vid}
        vlan = _record(VLANS, f"{name} {vid}", tenant, f"{network.name} on {listed(names)}", fields)
        vlans.append(vlan.reference)
        yield vlan
        if network.evpn:
            ends = {"l2vpn": Reference(L2VPNS, name), "assigned_object_id": vlan.reference}
            yield Record(TERMINATIONS, vlan.label, tenant.name, ends | {"assigned_object_type": "ipam.vlan"})
    for subnet in network.subnets():
        place = {"prefix": str(subnet), "vrf": vrf, "vlan": vlans[0] if len(vlans) == 1 else None}
        yield _record(PREFIXES, f"{subnet} in {tenant.vrf}", tenant, network.name, place)


def _vni(tenant: Tenant, name: str, what: str, evpn: Evpn, tag: str) -> Iterator[Record]:
    yield _record(TARGETS, evpn.target, tenant, what, {"name": evpn.target})
    # A slug has no character to spare as a separator, and `a-b/c` is not `a/b-c`.
    slug = f"{tag}-{hashlib.sha256(name.encode()).hexdigest()[:12]}"
    fields = {"name": f"{tag.removeprefix('fabctl-')}/{name}", "slug": slug, "type": "vxlan-evpn"}
    yield _record(L2VPNS, name, tenant, what, {**fields, "identifier": evpn.vni, **_targets(evpn)})


def _targets(evpn: Evpn) -> dict[str, Any]:
    return {direction: [Reference(TARGETS, evpn.target)] for direction in ("import_targets", "export_targets")}


def _record(path: str, label: str, tenant: Tenant, what: str, fields: dict[str, Any]) -> Record:
    description = f"{tenant.name}: {what}"[:_DESCRIPTION_LENGTH].strip()
    return Record(path, label, tenant.name, fields | {"description": description})
