"""What a change to the switches means for the hosts, in words."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from fabric.intent.design import Design
from fabric.intent.lock import Key
from fabric.model.ip import Prefix, parse_ip
from fabric.model.text import counted
from fabric.planes.ethernet.checks.connectivity import Connectivity


def joining(design: Design, before: Connectivity, after: Connectivity, name: str) -> Iterator[str]:
    """Yield a line for each of a tenant's networks that gets NICs. With a new prefix, all of its NICs count."""
    attached = after.attached(name) - before.attached(name)
    joining = Counter(network for network, _ in attached)
    for network in design.tenants[name].networks:
        keys = (Key(name, "prefix", f"{network.name} ipv{family}") for family in network.prefixes)
        renumbered = any(design.stored.held.get(key) != design.lock.held[key] for key in keys)
        nics = len(network.members) if renumbered else joining[network.name]
        if nics:
            prefixes = ", ".join(map(str, network.subnets()))
            yield f"{name}: {counted(nics, 'NIC')} on {network.name} ({prefixes})"


def readdressed(design: Design, key: Key, old: Prefix) -> Iterator[str]:
    """Yield what the hosts of a network must change when it gives up a prefix. One around it keeps their addresses."""
    name, *_, family = key.name.split(" ")
    lead = f"{key.owner}: {old} of {name}"
    network = next((network for network in design.tenants[key.owner].networks if network.name == name), None)
    new = network.prefixes.get(old.family) if network else None
    if network is None or new is None or not (new.covers(old) or old.covers(new)):
        yield f"{lead}; a host that stays needs a new address"
        return
    keys = (Key(key.owner, "address", f"{name} {member.nic.label} {family}") for member in network.members)
    staying = [address for address in keys if address in design.stored.held]
    if any(design.stored.held[address] != design.lock.held.get(address) for address in staying):
        yield f"{lead}; a host that stays needs a new address"
    elif staying and network.has_gateway and not network.routed:
        host = parse_ip(design.stored.held[staying[0]])
        gateway = network.gateway(host)
        if gateway != replace(network, prefixes={old.family: old}).gateway(host):
            yield f"{lead}; hosts keep their addresses, and need the gateway {gateway} in {new}"
