"""Writing and removing the BGP sessions of a VRF."""

from collections.abc import Iterator
from dataclasses import replace

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.platforms.common import passwords
from fabric.platforms.common.config_tree import Line, Statement, starting

OURS = "fabctl."
_FAMILIES = ("ipv4", "ipv6")


def settled(neighbor: f.Neighbor) -> f.Neighbor:
    """Return a compiled session as it reads back: EOS sends no communities unless told to."""
    filters = tuple(sorted(neighbor.filters, key=lambda use: use.direction))
    return replace(neighbor, filters=filters, sends_targets=False, sends_communities=False)


def peer_group(neighbor: f.Neighbor) -> str | None:
    """Return the peer group of a listen range that fabctl wrote. It has the name of the inbound route map."""
    inbound = [use.name for use in neighbor.filters if use.direction == "in" and use.name.startswith(OURS)]
    return inbound[0] if inbound and neighbor.listen else None


def statements(neighbor: f.Neighbor, asn: int) -> list[Statement] | None:
    """Return the lines of a session with an address or a listen range, or None for one that fabctl never writes."""
    router = (f"router bgp {asn}",)
    path: tuple[str, ...] = (*router, f"vrf {neighbor.vrf}")
    if neighbor.interface or not neighbor.remote_as or not neighbor.families.issubset(_FAMILIES):
        return None
    if neighbor.address is not None:
        peer = str(neighbor.address)
        stated = [Statement(path, f"neighbor {peer} remote-as {neighbor.remote_as}")]
    elif group := peer_group(neighbor):
        listen = f"bgp listen range {neighbor.listen} peer-group {group} remote-as {neighbor.remote_as}"
        stated = [Statement(path, listen), Statement(router, f"neighbor {group} peer group")]
        # A peer group belongs to the process, and not to a VRF.
        peer, path = group, router
    else:
        return None
    stated += (Statement(path, f"neighbor {peer} {option}") for option in _options(neighbor))
    for family in _FAMILIES:
        inside = (*path, f"address-family {family}")
        # The switch's defaults may turn the other family on, where the session has no filter.
        no = "" if family in neighbor.families else "no "
        stated.append(Statement(inside, f"{no}neighbor {peer} activate"))
        for use in neighbor.filters:
            if use.family == family:
                stated.append(Statement(inside, f"neighbor {peer} {use.kind} {use.name} {use.direction}"))
    return stated


def _options(neighbor: f.Neighbor) -> Iterator[str]:
    if neighbor.bfd:
        yield "bfd"
    if neighbor.password_env:
        yield f"description {passwords.description(neighbor.password_env)}"
        yield f"password 0 {passwords.placeholder(neighbor.password_env)}"
    if neighbor.prefix_limit:
        yield f"maximum-routes {neighbor.prefix_limit}"


def removal(text: str) -> str:
    """Return the command that removes the session which this line begins."""
    words = text.split()
    if words[0] == "bgp":
        return "no " + " ".join(words[:-2])
    if words[1] == "interface":
        return "no " + " ".join(words[:3])
    return f"no neighbor {words[words.index('neighbor') + 1]}"


def unused_groups(before: Facts, after: Facts, asn: int) -> list[Statement]:
    """Remove each peer group of fabctl's that none of its sessions keeps as it is."""
    gone: set[str] = set()
    kept: set[str] = set()
    for fact in before:
        if isinstance(fact, f.Neighbor) and (group := peer_group(fact)):
            (kept if fact in after else gone).add(group)
    return [Statement((f"router bgp {asn}",), f"no neighbor {group} peer group") for group in sorted(gone - kept)]


def revived(stated: list[Statement], config: str) -> list[Statement]:
    """A session that someone shut down states no fact, so it is added as new, and must then be brought up."""
    path, text = stated[0] if (stated[0].text or "").startswith("neighbor ") else stated[1]
    shutdown = f"neighbor {(text or '').split()[1]} shutdown"
    return [Statement(path, f"no {shutdown}")] if shutdown in config else []


def peer_of(text: str) -> str | None:
    """Return the address or the peer group that a line is about, if it is a neighbour's."""
    words = text.removeprefix("no ").split()
    return words[1] if words[0] == "neighbor" and len(words) > 2 and words[1] not in ("interface", "default") else None


def forget(section: Line, peer: str) -> None:
    """Take all of a neighbour's lines out of `router bgp` or one of its VRFs, with the families that this empties."""
    families = [family for family in starting(section, "address-family") if family.children]
    for parent in (section, *families):
        parent.children[:] = [line for line in parent.children if peer_of(line.text) != peer]
    section.children[:] = [line for line in section.children if line.children or line not in families]
