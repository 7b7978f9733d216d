"""The address plan as subnets and reservations for Kea. There is no pool, so only a known MAC gets a lease."""

import zlib
from collections.abc import Collection
from typing import Any

import netaddr

from fabric.deploy.scope import check_names
from fabric.errors import InputError, Problem
from fabric.intent import cabling
from fabric.intent.cabling import Nic
from fabric.intent.design import Design, Network, Tenant
from fabric.model.ip import Ip, Prefix

Row = dict[str, Any]


def config(design: Design, only: Collection[str], family: int) -> Row:
    """Return Kea's config for one family, with each network in which a NIC has a MAC. `only` names tenants."""
    check_names(design, only)
    single: list[Row] = []
    shared: list[Row] = []
    owners: dict[Prefix, str] = {}
    for tenant in design.tenants.values():
        if only and tenant.name not in only:
            continue
        for network in tenant.networks_named(None):
            subnets = _subnets(tenant, network, family)
            for prefix in subnets:
                _check_unique(owners, prefix, tenant.name)
            # A relay names one subnet of the link, and the host may be in another.
            if len(subnets) > 1 and not network.routed:
                shared.append({"name": f"{tenant.name}/{network.name}", f"subnet{family}": list(subnets.values())})
            else:
                single += subnets.values()
    return {f"Dhcp{family}": {f"subnet{family}": single, "shared-networks": shared}}


def _subnets(tenant: Tenant, network: Network, family: int) -> dict[Prefix, Row]:
    found: dict[Prefix, Row] = {}
    seen: dict[str, Nic] = {}
    for member in network.members:
        address, mac = member.addresses.get(family), _mac(member.nic)
        if address is None or mac is None:
            continue
        if (first := seen.setdefault(mac, member.nic)) is not member.nic:
            cause = f"{member.nic.label} has the MAC of {first.label}"
            raise InputError(Problem(cabling.FILE, member.nic.cables[0].line, cause, "correct the column `mac`"))
        prefix = address.subnet(network.subnet_length(address))
        subnet = found.setdefault(prefix, _subnet(tenant, network, address))
        place = {"ip-address": str(address)} if family == 4 else {"ip-addresses": [str(address)]}
        subnet["reservations"].append({"hw-address": mac, **place, "hostname": member.nic.host.replace("/", "-")})
    if network.routed or not found:
        return found
    for prefix in network.subnets(family):
        found.setdefault(prefix, _subnet(tenant, network, Ip(family, prefix.first)))
    return found


def _subnet(tenant: Tenant, network: Network, host: Ip) -> Row:
    """The subnet that has this address, with no reservation yet."""
    prefix = host.subnet(network.subnet_length(host))
    options = []
    if prefix.family == 4 and network.has_gateway:
        options.append({"name": "routers", "data": str(network.gateway(host))})
    if prefix.family == 4 and network.mtu:
        options.append({"name": "interface-mtu", "data": str(network.mtu)})
    return {
        # Kea keeps its leases by this number, so it depends on the prefix alone.
        "id": prefix.first if prefix.family == 4 else zlib.crc32(str(prefix).encode()) % (2**32 - 2) + 1,
        "subnet": str(prefix),
        "user-context": {"tenant": tenant.name, "network": network.name},
        "option-data": options,
        "reservations": [],
    }


def _mac(nic: Nic) -> str | None:
    """A bond has the MAC of its first row that gives one."""
    cable = next((cable for cable in nic.cables if cable.mac), None)
    if cable is None:
        return None
    if not netaddr.valid_mac(cable.mac):
        raise InputError(
            Problem(cabling.FILE, cable.line, f"{cable.mac!r} is not a MAC", "write it like 02:00:5e:10:00:01")
        )
    return str(netaddr.EUI(cable.mac, dialect=netaddr.mac_unix_expanded))


def _check_unique(owners: dict[Prefix, str], prefix: Prefix, tenant: str) -> None:
    if (first := owners.setdefault(prefix, tenant)) != tenant:
        cause = f"{first} and {tenant} both have {prefix}, and one server cannot tell them apart"
        raise InputError(Problem("--tenant", None, cause, "name only the tenants that one server is for"))
