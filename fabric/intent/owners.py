"""What an owner's file may not say of its hosts and services, on any plane."""

from collections.abc import Collection, Iterator

from fabric.errors import Problem, suggest
from fabric.intent import cabling, schema
from fabric.intent.cabling import GATEWAY_ROLE
from fabric.intent.inventory import Inventory, Owner
from fabric.model.text import listed
from fabric.yamlfile import Location


def check(inventory: Inventory, equipped: Collection[str]) -> Iterator[Problem]:
    """Report wrong hosts and services. The owners that are `equipped` have something even with no host."""
    yield from _hosts(inventory, equipped)
    for owner in inventory.owners.values():
        yield from _services(inventory, owner)


def _hosts(inventory: Inventory, equipped: Collection[str]) -> Iterator[Problem]:
    holder: dict[str, Owner] = {}
    known = inventory.cabling.hosts
    excused = {*inventory.cabling.refused, *inventory.managers, *inventory.refused_devices}
    for owner in inventory.owners.values():
        hosts, problem = owner.spec.hosts, owner.document.problem
        refused = any(place[:1] in (("hosts",), ("gpus",)) for place in owner.document.refused)
        if not (owner.hosts or refused or owner.name in equipped):
            yield problem(("hosts",), f"{owner.name} has no hosts", "list `hosts` or `gpus`, or delete the file")
        if unknown := [host for host in hosts if host not in known and host not in excused]:
            remedy = suggest(unknown[0], known, f"add the rows to {cabling.FILE}")
            yield problem(("hosts",), f"not in {cabling.FILE}: {listed(unknown)}", remedy)
        if gateways := [host for host in hosts if any(nic.role == GATEWAY_ROLE for nic in known.get(host, ()))]:
            yield problem(
                ("hosts",), f"{listed(gateways)} is a gateway, which serves all tenants", "name it under gateway"
            )
        shared: dict[str, list[str]] = {}
        for host in hosts:
            if (first := holder.setdefault(host, owner)) is not owner:
                shared.setdefault(first.name, []).append(host)
        for name, both in shared.items():
            there = inventory.owners[name].document
            cause = f"{listed(both)}: already in {name} ({there.file}:{there.line('hosts')})"
            yield problem(("hosts",), cause, "a host has one owner; take it out of one file")


def _services(inventory: Inventory, owner: Owner) -> Iterator[Problem]:
    places: dict[str, Location] = dict.fromkeys(owner.uses, ("uses",))
    for name, network in owner.spec.networks.items():
        places = dict.fromkeys(network.uses, ("networks", name, "uses")) | places
    for name, place in places.items():
        if owner.is_service:
            yield owner.document.problem(place, "a service cannot use another: nothing is transitive", "remove `uses`")
        elif name in inventory.owners and inventory.owners[name].is_service:
            yield from unaccepted(inventory, owner, name, place)
        elif name not in inventory.refused:
            services = [other.name for other in inventory.owners.values() if other.is_service]
            remedy = suggest(name, services, f"write services/{name}.yaml")
            yield owner.document.problem(place, f"there is no service {name!r}", remedy)


def unaccepted(inventory: Inventory, user: Owner, service: str, place: Location) -> Iterator[Problem]:
    """Report a service that is used under the gpu-cloud posture, and whose risk nobody has accepted."""
    spec, document = inventory.owners[service].spec, inventory.owners[service].document
    if inventory.settings.posture != "gpu-cloud" or ("posture",) in inventory.document.refused:
        return
    is_reported = any(location[:1] == ("accepted",) for location in document.refused)
    if isinstance(spec, schema.Service) and spec.accepted is None and not is_reported:
        yield user.document.problem(
            place,
            f"the gpu-cloud posture refuses the shared service {service} until its risk is accepted: "
            "one broken host in a service is next to all its users",
            f"write `accepted: {{by: NAME, reason: WHY}}` in {document.file}, or serve it through the tenant's gateway",
        )
