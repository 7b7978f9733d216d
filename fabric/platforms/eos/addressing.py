"""The lines of an interface's addresses and DHCP relays, each of which depends on the interface's other addresses."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.model.ip import BITS, Ip
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Statement
from fabric.platforms.common.syntax import ip
from fabric.platforms.eos.rules import ADDRESS_LINES, PRIMARY

Addressing = f.Address | f.DhcpRelay
# Without option 82, a relay that sends from another interface cannot name the client's link.
OPTION_82 = "ip dhcp relay information option"
_MANAGED = "ipv6 nd managed-config-flag"


def by_interface(facts: Iterable[f.Fact]) -> dict[str, list[Addressing]]:
    """Return the addresses and relays of each interface, in the order of the facts."""
    found: dict[str, list[Addressing]] = defaultdict(list)
    for fact in facts:
        if isinstance(fact, Addressing):
            found[fact.interface].append(fact)
    return found


def as_varp(facts: Iterable[f.Fact]) -> dict[f.Address, f.Address]:
    """Return the VARP address that stands for each anycast gateway in the subnet of an address of the switch's own.

    An SVI takes either `ip address` or `ip address virtual`, and BGP peers only from the first.
    """
    addresses = [fact for fact in facts if isinstance(fact, f.Address)]
    own = {(fact.interface, fact.address.subnet(fact.length)) for fact in addresses if fact.kind == "own"}
    return {
        fact: f.Address(fact.interface, fact.address, BITS[fact.address.family], "virtual")
        for fact in addresses
        if fact.kind == "anycast" and (fact.interface, fact.address.subnet(fact.length)) in own
    }


def line(fact: Addressing, secondary: bool = False, link: Ip | None = None) -> str:
    """Write one address or relay. `link` tells a DHCPv6 server which network the client is on."""
    if isinstance(fact, f.Address):
        if fact.kind == "virtual":
            return f"{ip(fact.address.family)} virtual-router address {fact.address}"
        keyword = "address virtual" if fact.kind == "anycast" else "address"
        return f"{ip(fact.address.family)} {keyword} {fact.address}/{fact.length}{' secondary' if secondary else ''}"
    if fact.server.family == 4:
        source = f" source-interface {fact.via}" if fact.via else ""
        return f"ip helper-address {fact.server} vrf {fact.server_vrf}{source}"
    source = f" local-interface {fact.via}" if fact.via else ""
    named_link = f" link-address {link}" if link else ""
    return f"ipv6 dhcp relay destination {fact.server} vrf {fact.server_vrf}{source}{named_link}"


def lines(facts: list[Addressing]) -> dict[Addressing, str]:
    """Write the addresses and relays of one interface. Of its IPv4 addresses of one kind, the first is the primary."""
    addresses = [fact for fact in facts if isinstance(fact, f.Address)]
    primaries = {fact.kind: fact for fact in reversed(addresses) if fact.address.family == 4}
    # A gateway is the same on every leaf, so it is the better name for the link.
    links = [
        fact.address for fact in sorted(addresses, key=lambda fact: fact.kind == "own") if fact.address.family == 6
    ]
    written = {}
    for fact in facts:
        secondary = isinstance(fact, f.Address) and fact.address.family == 4 and primaries[fact.kind] != fact
        written[fact] = line(fact, secondary, links[0] if links else None)
    return written


def rendered(facts: Iterable[f.Fact]) -> Iterator[Statement]:
    """Yield the lines of all the addresses and relays among these facts."""
    needs_option = False
    for name, own in by_interface(facts).items():
        path = (f"interface {name}",)
        yield from (Statement(path, text) for text in lines(own).values())
        if _relays(own, 6):
            yield Statement(path, _MANAGED)
        needs_option = needs_option or any(relay.via for relay in _relays(own, 4))
    if needs_option:
        yield Statement((), OPTION_82)


def changes(before: Facts, after: Facts, names: set[str], moved: set[str]) -> tuple[list[Statement], list[Statement]]:
    """Return the removals and the additions for these interfaces. EOS erases the addresses of those that change VRF."""
    removals: list[Statement] = []
    additions: list[Statement] = []
    old_facts, new_facts = by_interface(before), by_interface(after)
    for name in sorted(names):
        path = (f"interface {name}",)
        old = {fact: " ".join(before[fact][0].text.split()) for fact in old_facts[name]}
        _refuse_stranded_gateway(new_facts[name], before)
        # What is primary stays so, and next come the others that the interface already has.
        wanted = lines(
            sorted(new_facts[name], key=lambda fact: (not PRIMARY.match(old.get(fact, "")), fact not in old))
        )
        kept = _kept(old, wanted)
        removals += (Statement(path, f"no {text}") for fact, text in old.items() if fact not in kept)
        for fact, text in wanted.items():
            if fact not in kept:
                additions.append(Statement(path, text))
            elif name in moved and old[fact].startswith(ADDRESS_LINES):
                additions.append(Statement(path, old[fact]))
        had, has = bool(_relays(old, 6)), bool(_relays(wanted, 6))
        if had and not has:
            removals.append(Statement(path, f"no {_MANAGED}"))
        elif has and not had:
            additions.append(Statement(path, _MANAGED))
    return removals, additions


def _kept(old: dict[Addressing, str], wanted: dict[Addressing, str]) -> set[Addressing]:
    """Return the facts whose lines can stay as they are."""
    # A primary address cannot go while it has secondaries.
    primary_goes = any(PRIMARY.match(text) and fact not in wanted for fact, text in old.items())
    gone = {fact.address for fact in old if isinstance(fact, f.Address) and fact not in wanted}
    gone -= {fact.address for fact in wanted if isinstance(fact, f.Address)}
    stale_links = tuple(f" link-address {address}" for address in gone)
    return {
        fact
        for fact, text in old.items()
        if fact in wanted and not (primary_goes and text.endswith(" secondary")) and not text.endswith(stale_links)
    }


def _refuse_stranded_gateway(facts: list[Addressing], before: Facts) -> None:
    addresses = [fact for fact in facts if isinstance(fact, f.Address) and fact.address.family == 4]
    own = [fact for fact in addresses if fact.kind == "own"]
    for gateway in addresses:
        if gateway.kind == "anycast" and any(gateway not in before or fact not in before for fact in own):
            subnet = gateway.address.subnet(gateway.length)
            raise RejectedCommand(
                f"{line(gateway)}: {gateway.interface} has `ip address` too", f"give the SVI an address in {subnet}"
            )


def option_82(before: Facts, after: Facts, config: str) -> list[Statement]:
    """Return the device-wide line that a new relay needs, if it is missing. It is never removed."""
    relays = _relays(after, 4)
    if not any(relay.via and relay not in before for relay in relays) or OPTION_82 in config.splitlines():
        return []
    if others := [relay.interface for relay in relays if relay in before]:
        raise RejectedCommand(
            f"{OPTION_82}: it is missing, and would change what {others[0]} relays",
            "add that line to the switch, once the DHCP servers of its other relays take option 82",
        )
    return [Statement((), OPTION_82)]


def _relays(facts: Iterable[f.Fact], family: int) -> list[f.DhcpRelay]:
    return [fact for fact in facts if isinstance(fact, f.DhcpRelay) and fact.server.family == family]
