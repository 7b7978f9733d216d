"""Lines of a hand-written frr.conf whose effect depends on their order. FRR's own output has none of them."""

from fabric.platforms.common.config_tree import Line

# FRR refuses what is said of a neighbour before one of these.
_DECLARING = ("remote_as", "peer_group", "peer_interface")


def doubt(top: list[Line]) -> None:
    """Take the reading from each line that FRR may refuse, or that replaces an earlier one, so that it is unparsed."""
    seen: set[tuple[str, ...]] = set()
    for section in top:
        if section.reading is None:
            continue
        rule, fields, _ = section.reading
        if rule == "route_map":
            _once(section, seen, ("route-map", fields["name"], fields["sequence"]))
            _doubt_repeated_clauses(section)
        elif rule == "bgp":
            _doubt_unknown_neighbors(section, fields.get("vrf", "default"), seen)
        elif rule == "vrf":
            for line in section.children:
                if line.reading and line.reading.rule == "vni":
                    _once(line, seen, ("vni", line.reading.fields["vni"]), ("vrf", fields["name"]))


def _once(line: Line, seen: set[tuple[str, ...]], *keys: tuple[str, ...]) -> None:
    if not seen.isdisjoint(keys):
        line.reading = None
    seen.update(keys)


def _doubt_repeated_clauses(entry: Line) -> None:
    """A second `match` of one kind replaces the first, and does not narrow it."""
    seen: set[tuple[str, ...]] = set()
    for line in entry.children:
        words = line.text.split()
        if words[0] == "match":
            _once(line, seen, tuple(words[: 2 if words[1:2] in (["community"], ["extcommunity"]) else -1]))


def _doubt_unknown_neighbors(section: Line, vrf: str, seen: set[tuple[str, ...]]) -> None:
    for line in section.walk():
        if line.reading is None or "peer" not in line.reading.fields:
            continue
        neighbor = ("neighbor", vrf, line.reading.fields["peer"])
        if line.reading.rule in _DECLARING:
            seen.add(neighbor)
        elif neighbor not in seen:
            line.reading = None
