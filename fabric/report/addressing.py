"""The address plan as a table. Every cell starts with a letter or digit, so none is a formula."""

from collections.abc import Collection

from fabric.deploy.scope import check_names
from fabric.intent.design import Design
from fabric.model.infiniband import FULL, key_text
from fabric.model.ip import FAMILIES

HEADER = ("tenant", "network", "host", "nic", "tag", "ipv4", "gateway4", "ipv6", "gateway6", "group", "sgt")


def rows(design: Design, only: Collection[str]) -> list[tuple[str, ...]]:
    """Return the header, and a row for each NIC of each tenant. With `only`, just those tenants are listed."""
    check_names(design, only)
    table: list[tuple[str, ...]] = [HEADER]
    for tenant in design.tenants.values():
        if only and tenant.name not in only:
            continue
        groups: dict[str, tuple[str, str]] = {}
        for group in tenant.policy.groups:
            groups |= dict.fromkeys(group.hosts, (group.name, str(group.tag)))
        for network in tenant.networks:
            for member in network.members:
                nic = member.nic
                tagged = network.is_tagged_on(nic) and nic.cables
                cells = [str(network.vlans[nic.cables[0].device]) if tagged else ""]
                for family in FAMILIES:
                    address = member.addresses.get(family)
                    cells.append(f"{address}/{network.subnet_length(address)}" if address else "")
                    cells.append(str(network.gateway(address)) if address and network.has_gateway else "")
                table.append((tenant.name, network.name, nic.host, nic.name, *cells, *groups.get(nic.host, ("", ""))))
        # The tag is the name that Linux gives the partition, as in `ib0.8100`.
        key = key_text(tenant.pkey | FULL)
        table += ((tenant.name, hca.fabric, hca.host, hca.name, key, *[""] * 6) for hca in tenant.adapters)
    return table
