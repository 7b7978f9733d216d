"""Changes that a push must make on both sides: to a tenant and its peer, or to a service and its user.

The proof holds each owner against its file. It cannot see what one loses by another's edit that is not pushed yet.
"""

from collections.abc import Collection, Iterator

from fabric.compiler.claims import Claim
from fabric.deploy.scope import Refusal, device_lines
from fabric.findings.finding import quote
from fabric.intent.design import Design
from fabric.model import facts as f
from fabric.model.device import Device
from fabric.model.ip import FAMILIES, Prefix, parse_ip
from fabric.planes.ethernet.compile.filters import filter_name
from fabric.planes.ethernet.plan.scope import SwitchScope


def refusals(scope: SwitchScope, devices: Collection[Device], given: set[str]) -> Iterator[Refusal]:
    """Refuse a push that names only one side of such a change."""
    yield from _readdressed(scope.design, scope.owners)
    yield from _relaying_to_old_servers(scope, devices)
    yield from _still_peering(scope, devices, given)
    yield from _unguarded_growth(scope, devices)


def _readdressed(design: Design, owners: set[str]) -> Iterator[Refusal]:
    """The owner's filters and guards would name the partner's next prefix, while its hosts still have the last."""
    leaving = {(key.owner, key.name.split(" ")[0]) for key, _ in design.lock.retiring if key.kind == "prefix"}
    for name in sorted(owners & design.tenants.keys()):
        for partner in design.tenants[name].partners:
            if partner.name not in owners and any((partner.name, network) in leaving for network in partner.theirs):
                cause = f"{name} shares with {partner.name}, which gives up a prefix in a change that is not pushed."
                yield Refusal(cause, f"add `--tenant {partner.name}`")


def _unguarded_growth(scope: SwitchScope, devices: Collection[Device]) -> Iterator[Refusal]:
    """Users import a service's new prefix at once, and only their own guards keep them to its ports and networks."""
    design, found = scope.design, dict[str, Refusal]()
    known = {(key.owner, value) for key, value in design.stored.held.items() if key.kind == "prefix"}
    gained: dict[Prefix, str] = {}
    for name in sorted(scope.owners & design.services):
        for family in FAMILIES:
            shared = design.tenants[name].shared_prefixes(family)
            gained |= {prefix: name for prefix in shared if (name, str(prefix)) not in known}
    if not gained:
        return
    live: set[Claim] = set()
    for device in devices:
        live.update(scope.claims.of(device.name, device.facts).values())
    for device in devices:
        for rule, claim in scope.claims.of(device.name, scope.layers.get(device.name, {})).items():
            if not isinstance(rule, f.AclRule) or rule.permit or rule in device.facts or claim.owner in scope.owners:
                continue
            if (service := gained.get(rule.destination)) and Claim(claim.owner, service) in live:
                cause = f"{service} gains {rule.destination}, and the guards of {claim.owner} do not limit that yet."
                found.setdefault(claim.owner, Refusal(cause, f"add `--tenant {claim.owner}`"))
    yield from found.values()


def _relaying_to_old_servers(scope: SwitchScope, devices: Collection[Device]) -> Iterator[Refusal]:
    """Refuse to take an address from a DHCP service while a bystander relays to it."""
    design = scope.design
    services = {design.tenants[name].vrf: name for name in scope.owners & design.services}
    held = {(key.owner, value) for key, value in design.lock.held.items() if key.kind == "address"}
    stored = {(key.owner, value) for key, value in design.stored.entries() if key.kind == "address"}
    leaving = {(owner, parse_ip(value)) for owner, value in stored - held if owner in services.values()}
    found: dict[str, Refusal] = {}
    if leaving:
        for device in devices:
            for relay in device.facts:
                if not isinstance(relay, f.DhcpRelay) or (services.get(relay.server_vrf), relay.server) not in leaving:
                    continue
                client = scope.claims.owner_of(device.name, relay.subject)
                if client and client not in scope.owners:
                    cause = f"{client} relays DHCP to {relay.server}, which {services[relay.server_vrf]} would give up."
                    lines = quote(device_lines(device, [relay]))
                    found.setdefault(client, Refusal(cause, f"add `--tenant {client}`", lines))
    yield from found.values()


def _still_peering(scope: SwitchScope, devices: Collection[Device], given: set[str]) -> Iterator[Refusal]:
    """Refuse to give to a tenant while a bystander takes its routes for a network that they no longer share."""
    design = scope.design
    lists = {filter_name(name, "partners"): name for name in design.tenants.keys() - scope.owners}
    givers = [design.tenants[name] for name in sorted(given & design.tenants.keys() - design.services)]
    found: dict[str, Refusal] = {}
    for device in devices:
        for rule in device.facts:
            if (
                not isinstance(rule, f.PrefixRule)
                or rule.name not in lists
                or rule in scope.layers.get(device.name, ())
            ):
                continue
            taker, prefix = design.tenants[lists[rule.name]], rule.span.prefix
            if any(prefix in partner.prefixes for partner in taker.partners):
                continue
            for giver in givers:
                if prefix in giver.subnets(prefix.family):
                    cause = f"{taker.name} still takes {prefix} of {giver.name}, and their files no longer share it."
                    lines = quote(device_lines(device, [rule]))
                    found.setdefault(taker.name, Refusal(cause, f"add `--tenant {taker.name}`", lines))
    yield from found.values()
