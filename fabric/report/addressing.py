"""The address plan as a table. Every cell starts with a letter or digit, so none is a formula."""

from collections.abc import Collection

from fabric.deploy.scope import check_names
from fabric.intent.design import Design
from fabric.model.ip import FAMILIES

HEADER = ("tenant", "network", "host", "nic", "tag", "ipv4", "gateway4", "ipv6", "gateway6")


def rows(design: Design, only: Collection[str]) -> list[tuple[str, ...]]:
    check_names(design, only)
    table: list[tuple[str, ...]] = [HEADER]
    for tenant in (tenant for tenant in design.tenants.values() if not only or tenant.name in only):
        for network in tenant.networks:
            for member in network.members:
                nic = member.nic
                cells = [str(network.vlans[nic.cables[0].device]) if network.tagged else ""]
                for family in FAMILIES:
                    address = member.addresses.get(family)
                    cells.append(f"{address}/{network.subnet_length(family)}" if address else "")
                    cells.append(str(network.gateway(address)) if address and network.has_gateway else "")
                table.append((tenant.name, network.name, nic.host, nic.name, *cells))
    return table
