"""A VRF's BGP sessions and its leaks from other VRFs, as FRR's lines."""

from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.platforms.common import passwords
from fabric.platforms.common.config_tree import Line, Statement, discard, find, section, starting
from fabric.platforms.linux import vtysh

# Without this line, FRR would start a session in IPv4 before it has its filters.
NO_DEFAULT_FAMILY = "no bgp default ipv4-unicast"


def name_of(neighbor: f.Neighbor) -> str:
    """Return what FRR calls a session: its address, or for a listen range the peer group, named after its filter."""
    if neighbor.listen is None:
        return str(neighbor.address or neighbor.interface)
    inbound = [binding.name for binding in neighbor.filters if binding.direction == "in"]
    return inbound[0] if inbound else f"fabctl.hosts{neighbor.listen.family}"


def statements(neighbor: f.Neighbor, instance: str) -> list[Statement]:
    """Return the lines of a session in its VRF's BGP instance."""
    name = name_of(neighbor)
    settings = ["peer-group"] if neighbor.listen else []
    settings.append(f"remote-as {neighbor.remote_as or 'external'}")
    if neighbor.bfd:
        settings.append("bfd")
    if neighbor.password_env:
        settings.append(f"description {passwords.description(neighbor.password_env)}")
        settings.append(f"password {passwords.placeholder(neighbor.password_env)}")
    stated = [Statement((instance,), f"neighbor {name} {setting}") for setting in settings]
    if neighbor.listen:
        stated.append(Statement((instance,), f"bgp listen range {neighbor.listen} peer-group {name}"))
    for family in sorted(neighbor.families):
        lines = [f"neighbor {name} activate", f"no neighbor {name} send-community all"]
        if neighbor.prefix_limit:
            lines.append(f"neighbor {name} maximum-prefix {neighbor.prefix_limit}")
        for binding in neighbor.filters:
            if binding.family in (None, family):
                lines.append(f"neighbor {name} {binding.kind} {binding.name} {binding.direction}")
        stated += (Statement((instance, f"address-family {family} unicast"), line) for line in lines)
    return stated


def prepare(instance: Line, neighbor: f.Neighbor, staying: list[f.Neighbor]) -> None:
    """Make room for a new session in a BGP instance, and keep the sessions that stay in the families that they have."""
    # A neighbour that is shut down has lines and no fact.
    instance.children = vtysh.without_neighbors(instance, {name_of(neighbor)})
    if find(instance, NO_DEFAULT_FAMILY):
        return
    instance.children.append(Line(0, NO_DEFAULT_FAMILY))
    for other in staying:
        if "ipv4" in other.families:
            name = _group_of(instance, other) if other.listen else name_of(other)
            section(instance, "address-family ipv4 unicast", f"neighbor {name} activate")


def _group_of(instance: Line, listener: f.Neighbor) -> str:
    ranges = starting(instance, f"bgp listen range {listener.listen} ")
    return ranges[0].text.split()[-1] if ranges else name_of(listener)


def remove(frr: Line, sources: Sources) -> None:
    """Take out the session that these lines state, with all its options, and a peer group that only it listened for."""
    instance = find(frr, *(" ".join(parent.split()) for parent in sources[0].parents[:1])) if sources else None
    if instance is None:
        return
    words = sources[0].for_vouching.removeprefix("no ").split()
    name = words[1]
    if words[:3] == ["bgp", "listen", "range"]:
        discard(instance, " ".join(words))
        name = words[-1]
        if any(line.text.endswith(f" peer-group {name}") for line in instance.children):
            return
    instance.children = vtysh.without_neighbors(instance, {name})
    if " vrf " in instance.text and not starting(instance, "neighbor "):
        discard(instance, NO_DEFAULT_FAMILY)


def remove_leak(frr: Line, leak: f.LocalLeak, sources: Sources) -> None:
    """Take out a leak, and with the last of a family their route map."""
    family = find(frr, *(" ".join(parent.split()) for parent in sources[0].parents)) if sources else None
    discard(family, f"import vrf {leak.source_vrf}")
    left = [line.text for line in starting(family, "import vrf ")]
    if all(text.startswith("import vrf route-map ") for text in left):
        discard(family, *left)


def leak_statements(leak: f.LocalLeak, instance: str) -> list[Statement]:
    """Return the lines of a leak in one family. All the leaks into a VRF share the line of their route map."""
    path = (instance, f"address-family ipv{leak.family or 4} unicast")
    lines = [f"import vrf {leak.source_vrf}"]
    if leak.route_map:
        lines.append(f"import vrf route-map {leak.route_map}")
    return [Statement(path, line) for line in lines]
