"""The commands that take a switch from one set of facts, or one config, to another."""

from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.device import Facts, Sources
from fabric.model.text import natural
from fabric.platforms.common import differ
from fabric.platforms.common.config_tree import Line, Statement, by_text, find, starting
from fabric.platforms.common.syntax import asn_of
from fabric.platforms.eos import addressing, neighbors, tree, vni_map
from fabric.platforms.eos.rules import BGP_ORDER, INTERFACE_ORDER, LAYOUT, PRIMARY, RULES, SECTION_ORDER, SWITCHING
from fabric.platforms.eos.statements import VXLAN, instance_path, statements, written

_SECTIONS = (f.Interface, f.Vlan, f.Vrf, f.Clause)
# These follow from other lines, or are never fabctl's.
_READ_ONLY = (f.Caveat, f.PortQos)


def restore(config: str, wanted: str) -> list[str]:
    """Return the commands that turn one config into another, line by line, whether or not a line states a fact."""
    now, then = tree.load(config), tree.load(wanted)
    edits = [*_drop_secondaries(now, then), *_drop_neighbors(now, then)]
    for removal, line, _ in differ.removals(now, then, RULES):
        # At the top, a whole line is negated. One that says `no` goes by its positive form.
        edits.append(removal if removal.path or line.startswith("no ") else Statement((), f"no {line}"))
    edits += (edit.statement for edit in differ.additions(now, then, RULES))
    return _commands(edits, config, wanted)


def _drop_secondaries(now: Line, then: Line) -> Iterator[Statement]:
    """Remove the secondary addresses of each interface whose primary goes, from `now` too. They come back after it."""
    wanted = by_text(then)
    for interface in starting(now, "interface "):
        secondaries = [line for line in starting(interface, "ip address ") if line.text.endswith(" secondary")]
        if secondaries and interface.text in wanted:
            primaries = {line.text for line in interface.children if PRIMARY.match(line.text)}
            if primaries - by_text(wanted[interface.text]).keys():
                yield from (Statement((interface.text,), f"no {line.text}") for line in secondaries)
                interface.children[:] = [line for line in interface.children if line not in secondaries]


def _drop_neighbors(now: Line, then: Line) -> Iterator[Statement]:
    """Remove each neighbour that goes as a whole, from `now` too. Line by line, `no ... activate` would stay behind."""
    for router in starting(now, "router bgp "):
        sections = {(router.text, vrf.text): vrf for vrf in starting(router, "vrf ")}
        groups = {neighbors.peer_of(line.text) for line in router.children if line.text.endswith(" peer group")}
        for path, section in [*sections.items(), ((router.text,), router)]:
            wanted = find(then, *path)
            for listen in starting(section, "bgp listen range "):
                if not (wanted and find(wanted, listen.text)):
                    yield Statement(path, neighbors.removal(listen.text))
                    section.children.remove(listen)
            staying = {neighbors.peer_of(line.text) for line in wanted.walk() if line is not wanted} if wanted else None
            for peer in dict.fromkeys(neighbors.peer_of(line.text) for line in section.children):
                is_group = peer in groups
                if peer and staying is not None and peer not in staying and (section is router or not is_group):
                    yield Statement(path, f"no neighbor {peer} peer group" if is_group else f"no neighbor {peer}")
                    neighbors.forget(section, peer)


def _commands(edits: Iterable[Statement], *configs: str) -> list[str]:
    """Write the commands in the syntax for the VNI map that these configs show."""
    commands = LAYOUT.script(edits)
    return vni_map.in_range_syntax(commands) if any(map(vni_map.has_ranges, configs)) else commands


def change(before: Facts, after: Facts, config: str = "") -> list[str]:
    """Return the commands that remove what only `before` has, and then add what only `after` has.

    `config` is the running config, which shows which syntax the switch takes for its VNI map.
    """
    asn = asn_of(before)
    gone = [fact for fact in before if fact not in after and not isinstance(fact, _READ_ONLY)]
    new = [fact for fact in after if fact not in before and not isinstance(fact, _READ_ONLY)]
    moved = {fact.interface for fact in (*gone, *new) if isinstance(fact, f.InVrf)}
    readdressed = moved | {fact.interface for fact in (*gone, *new) if isinstance(fact, addressing.Addressing)}
    removals, additions = addressing.changes(before, after, readdressed, moved)
    additions += addressing.option_82(before, after, config)

    modes = (f.Switchport, f.RoutedPort)
    for fact in gone:
        if not isinstance(fact, (*modes, f.Address, f.DhcpRelay)):
            removals += _removal(fact, before[fact], asn)
    if removals:
        removals = _with_closed_sections(removals, _closed_sections(gone, before, after, asn))
        removals += neighbors.unused_groups(before, after, asn)

    old_modes = {fact.interface: fact for fact in gone if isinstance(fact, modes)}
    additions += _community_lists(gone, new, after)
    for fact in new:
        if isinstance(fact, addressing.Addressing | f.CommunityRule):
            continue
        stated = written(fact, asn)
        if isinstance(fact, f.Neighbor):
            stated += neighbors.revived(stated, config)
        if isinstance(fact, modes) and fact.interface in old_modes:
            old = old_modes[fact.interface]
            stated = _new_mode(stated, before[old], was_routed=isinstance(old, f.RoutedPort))
        additions += stated

    # All of a port's lines stay together, so that it is shut before it changes and comes up after.
    ports = {path for path, _ in additions if path and path[0].startswith("interface ")} - {(VXLAN,)}
    additions += (removal for removal in removals if removal.path in ports)
    removals = [removal for removal in removals if removal.path not in ports]
    ordered = [*sorted(removals, key=lambda removal: _position(removal, -1)), *sorted(additions, key=_position)]
    return _commands(dict.fromkeys(ordered), config)


def _new_mode(wanted: list[Statement], old_lines: Sources, was_routed: bool) -> list[Statement]:
    """Change a port's mode. Lines of the other mode lie dormant, so each old line is kept, replaced or removed."""
    path = wanted[0].path
    old = [" ".join(source.text.split()) for source in old_lines]
    texts = [statement.text for statement in wanted if statement.text]
    replaced = set(map(RULES.negation, texts))
    stale = [RULES.negation(text) for text in old if SWITCHING.match(text) and RULES.negation(text) not in replaced]
    # A trunk's list may be spread over several lines, and one bare line replaces them all.
    spread = sum("allowed vlan" in text for text in old) > 1
    fresh = [text for text in texts if text not in old or (spread and "allowed vlan" in text)]
    if was_routed:
        fresh.append("switchport")
    return [Statement(path, text) for text in (*stale, *fresh)]


def _community_lists(gone: list[f.Fact], new: list[f.Fact], after: Facts) -> list[Statement]:
    """Write the new entries of community lists. They have no numbers, so a list that loses one is written anew."""
    removed = {fact.name for fact in gone if isinstance(fact, f.CommunityRule)}
    rules = [fact for fact in new if isinstance(fact, f.CommunityRule)]
    if removed:
        rules += (fact for fact in after if isinstance(fact, f.CommunityRule) and fact.name in removed)
    return [written(rule, 0)[0] for rule in sorted(rules, key=lambda rule: (rule.name, rule.sequence))]


def _with_closed_sections(removals: list[Statement], closed: set[tuple[str, ...]]) -> list[Statement]:
    """A section with nothing left in it goes as a whole, and not line by line."""
    outside = [removal for removal in removals if removal.path[:1] not in closed and removal.path[:2] not in closed]
    return [*outside, *(Statement(path[:-1], f"no {path[-1]}") for path in closed)]


def _closed_sections(gone: list[f.Fact], before: Facts, after: Facts, asn: int) -> set[tuple[str, ...]]:
    closed: set[tuple[str, ...]] = set()
    bgp_users = {fact.subject for fact in after if isinstance(fact, f.InstanceFact | f.Neighbor | f.Originate)}
    lists = {(fact.name, fact.span.prefix.family) for fact in after if isinstance(fact, f.PrefixRule)}
    acls = {(fact.name, fact.destination.family) for fact in after if isinstance(fact, f.AclRule)}
    for fact in gone:
        if isinstance(fact, f.AclRule) and (fact.name, fact.destination.family) not in acls:
            closed.add(before[fact][0].parents)
        elif isinstance(fact, _SECTIONS):
            closed.add(_section_of(fact, before[fact], asn))
        elif isinstance(fact, f.InstanceFact | f.Neighbor | f.Originate) and fact.subject not in bgp_users:
            closed.add(instance_path(fact.subject, asn))
        elif isinstance(fact, f.PrefixRule) and (fact.name, fact.span.prefix.family) not in lists:
            closed.add(_section_of(fact, before[fact], asn))
    return closed


def _section_of(fact: f.Fact, sources: Sources, asn: int) -> tuple[str, ...]:
    stated = statements(fact, asn)
    return stated[0].path if stated else (sources[0].text,)


def _removal(fact: f.Fact, sources: Sources, asn: int) -> list[Statement]:
    source = sources[0]
    match fact:
        case f.Interface() | f.Vlan() | f.Vrf() | f.Clause():
            return [Statement(_section_of(fact, sources, asn), "")]
        case f.Neighbor():
            return [Statement(instance_path(fact.subject, asn), neighbors.removal(source.text))]
        case f.CommunityRule():
            words = source.text.split()
            return [Statement((), " ".join(["no", *words[: words.index(fact.name, 2) + 1]]))]
        case f.InBundle():
            return [Statement(source.parents, f"vlan remove {fact.vlan}")]
        case f.AclRule():
            return [Statement(source.parents, f"no {fact.sequence}")]
        # Their lines can state several facts at once, so each is named on its own.
        case f.RouteTarget() | f.VlanVni() | f.PrefixRule() | f.Routing() if not source.text.count(" auto"):
            unnamed = isinstance(fact, f.RouteTarget) and fact.instance.kind == "vrf" and len(source.text.split()) == 3
            if " domain " not in source.text and " interfaces" not in source.text and not unnamed:
                return [Statement(path, RULES.negation(text or "")) for path, text in statements(fact, asn) or ()]
    return [Statement(source.parents, RULES.negation(" ".join(source.text.split())))]


def _position(statement: Statement, way: int = 1) -> tuple[object, ...]:
    """Return a statement's sort key. With a `way` of -1 the kinds of section come in reverse, as for removals."""
    path, text = statement.path, statement.text or ""
    head = path[0] if path else text.removeprefix("no ")
    # A line that an order does not list goes with its first entry.
    rank = SECTION_ORDER.rank(head) or 1
    inside = (INTERFACE_ORDER.rank(text) or 1) if head.startswith("interface") else 0
    if head.startswith("ip extcommunity-list"):
        # The entries keep the order in which they are given.
        return (rank * way,)
    phase = BGP_ORDER.rank(text) if head.startswith("router bgp") else 0
    return rank * way, natural(head), phase, [natural(part) for part in path[1:]], inside, natural(text)
