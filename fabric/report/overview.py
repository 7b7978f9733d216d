"""`fabctl show`: each tenant's IDs, and how full each pool is."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import date

from fabric.deploy.scope import check_names
from fabric.intent import pools
from fabric.intent.design import RELAY, Design, Evpn, Network, Tenant
from fabric.model.infiniband import key_text
from fabric.model.ip import FAMILIES
from fabric.model.text import counted, format_numbers, listed, natural
from fabric.planes.registry import PlaneParts
from fabric.report.sections import Reporter, Row
from fabric.report.style import paint, table

FORMAT = 1


def of(design: Design, only: Collection[str]) -> Row:
    """Gather the tenants' IDs and the pools' use, as `fabctl show --json` prints them."""
    check_names(design, only)
    reporters = PlaneParts(Reporter)
    names, provisional = sorted(design.tenants.keys() & (only or design.tenants), key=natural), design.provisional
    return {
        "format": FORMAT,
        "tenants": {name: _tenant(design, design.tenants[name], name in provisional, reporters) for name in names},
        "departed": sorted(design.departed & set(only or design.departed), key=natural),
        "pools": {name: use.to_json() for name, use in pools.use(design, date.today()).items()},
    }


def _evpn(evpn: Evpn | None) -> Row:
    return {"vni": evpn and evpn.vni, "route_target": evpn and evpn.target, "rd": evpn and evpn.distinguisher}


def _tenant(design: Design, tenant: Tenant, provisional: bool, reporters: PlaneParts[Reporter]) -> Row:
    hosts = design.written.owners[tenant.name].hosts
    groups = tenant.policy.groups if tenant.policy.segmented else ()
    entry = {
        "service": tenant.is_service,
        "provisional": provisional,
        "hosts": list(hosts),
        "quarantined": [host for host in hosts if host in design.lock.quarantined],
        "unsanitised": [host for host in hosts if host in design.unsanitised],
        "uses": tenant.services,
        "peers": [partner.name for partner in tenant.partners if not partner.is_service],
        "fabrics": sorted({tenant.fabrics[leaf] for leaf in tenant.own_devices if tenant.fabrics}),
        "vrf": tenant.vrf,
        **_evpn(tenant.evpn),
        "sgt": tenant.policy.tag or None,
        "pkey": key_text(tenant.pkey) if tenant.pkey else None,
        "nvlink_partition": tenant.partition or None,
        "groups": {group.name: {"sgt": group.tag, "hosts": sorted(group.hosts, key=natural)} for group in groups},
        "networks": {network.name: _network(network) for network in tenant.networks},
    }
    for reporter in reporters:
        entry |= reporter.overview(design, tenant)
    return entry


def _network(network: Network) -> Row:
    prefixes = {}
    for family in FAMILIES:
        prefixes[f"ipv{family}"] = str(network.prefixes[family]) if family in network.prefixes else None
    more = {
        "more_prefixes": list(map(str, network.more_prefixes)),
        "leaf_addresses": {leaf: list(map(str, own)) for leaf, own in network.leaf_addresses.items()},
    }
    nics = len(network.hosts_only.members)
    shape = {"kind": network.kind, "attach": "routed" if network.routed else "bridged", "nics": nics}
    return {**shape, "vlans": network.vlans, **_evpn(network.evpn), **prefixes, **more}


def lines(found: Row, networks: bool) -> Iterator[str]:
    """Draw the tables of tenants and pools. With `networks`, their networks, groups and storage are listed too."""
    tenants: dict[str, Row] = found["tenants"]
    reporters = PlaneParts(Reporter)
    keys = ("vrf", "vni", "route_target", "rd", "sgt", "pkey", "nvlink_partition")
    rows = []
    for name, tenant in tenants.items():
        rows.append((name, len(tenant["hosts"]), *(tenant[key] for key in keys), notes(tenant, reporters)))
    yield from _table(("Tenant", "Hosts", "VRF", "VNI", "Route target", "RD", "SGT", "P_Key", "NVLink", "Notes"), rows)
    if networks:
        for header, found_rows in details(tenants).items():
            yield ""
            yield from _table(header, found_rows)
    yield ""
    rows = [(name, pool["range"], *_figures(pool), pool["counted"]) for name, pool in found["pools"].items()]
    yield from _table(("Pool", "Range", "Held", "Resting", "Free", "Used", ""), rows)
    if any(tenant["provisional"] for tenant in tenants.values()):
        yield "\nProvisional IDs may change until a push writes them to allocations.lock."
    if found["departed"]:
        yield f"\nThe lock still holds {listed(found['departed'])}, whose file is gone. A push by name removes it."


def notes(tenant: Row, reporters: PlaneParts[Reporter]) -> str:
    """Sum up in a few words what sets a tenant's entry apart."""
    flags = [name for name in ("service", "provisional") if tenant[name]]
    flags += (f"{len(tenant[name]):,} {name}" for name in ("quarantined", "unsanitised") if tenant[name])
    for reporter in reporters:
        flags += reporter.notes(tenant)
    if tenant["uses"]:
        flags.append(f"uses {listed(tenant['uses'], 3)}")
    return ", ".join(flags)


def details(tenants: dict[str, Row]) -> dict[tuple[str, ...], list[Sequence[object]]]:
    """Return the tables of the tenants' networks, groups and what other planes add, each under its header."""
    reporters = PlaneParts(Reporter)
    rows: dict[tuple[str, ...], list[Sequence[object]]] = defaultdict(list)
    for name, tenant in tenants.items():
        for label, network in tenant["networks"].items():
            vlans = format_numbers({*network["vlans"].values()}) or None
            ids = (network[key] for key in ("vni", "route_target", "ipv4", "ipv6"))
            row = f"{name}/{label}", network["attach"], network["nics"], vlans, *ids
            rows["Network", "Attach", "NICs", "VLAN", "VNI", "Route target", "IPv4", "IPv6"].append(row)
            if network["more_prefixes"]:
                rows["Network", "More prefixes"].append((row[0], ", ".join(network["more_prefixes"])))
            # Those of a relay VLAN concern no host.
            if network["kind"] != RELAY:
                for leaf, own in network["leaf_addresses"].items():
                    rows["Network", "Leaf", "Its hosts peer with"].append((row[0], leaf, ", ".join(own)))
        for label, group in tenant["groups"].items():
            rows["Group", "SGT", "Hosts"].append((f"{name}/{label}", group["sgt"], listed(group["hosts"])))
        for reporter in reporters:
            for header, cells in reporter.details(name, tenant):
                rows[header].append(cells)
    return rows


def _figures(pool: Row) -> list[str]:
    share = 1 - pool["free"] / pool["size"]
    used = f"{share:.1%}"
    if 0 < share < 0.001:
        used = "<0.1%"
    elif 0.999 < share < 1:
        used = ">99.9%"
    return [*(f"{pool[key]:,}" for key in ("held", "resting", "free")), used]


def _table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    if not rows:
        yield f"There are {counted(0, header[0].lower())}."
        return
    cells = [header]
    for row in rows:
        cells.append(["-" if cell is None else str(cell) for cell in row])
    heading, *rest = table(cells)
    yield paint(heading, "heading")
    yield from rest
