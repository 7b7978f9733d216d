"""The BGP lines that platforms share: neighbours with their peer groups folded in, and what is announced."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import parse_ip, parse_masked, parse_prefix
from fabric.model.text import parse_asn
from fabric.platforms.common import passwords
from fabric.platforms.common.reader import Fields, Reader

WAYS: dict[str, tuple[f.Direction, ...]] = {
    "import": ("in",),
    "export": ("out",),
    "both": ("in", "out"),
    "import export": ("in", "out"),
}
_PROTOCOLS: dict[str, Literal["connected", "static", "igp", "bgp", "hosts"]] = {
    "connected": "connected",
    "static": "static",
    "bgp": "bgp",
    "attached-host": "hosts",
    **dict.fromkeys(("ospf", "ospfv3", "ospf3", "ospf6", "isis", "rip"), "igp"),
}
# Beside the map that sets attributes, these only choose which routes an aggregate stands for or hides.
_AGGREGATE_OPTIONS = re.compile(
    r"(?: (?:as-set|summary-only|advertise-only|matching-MED-only|origin \S+"
    r"|(?:attribute|route|match|suppress|advertise)-map \S+))*"
)
# Not a listen range, which NX-OS names as it does a neighbour. A zone may have a slash.
_IS_ADDRESS = re.compile(r"\d+\.[\d.]*$|[^/%]*:[^/%]*(?:%|$)")

# The lines that tune a session. They make none, and are not quoted as its evidence.
OPTION_RULES = ("peer_limit", "peer_bfd", "peer_password", "peer_description")

# By family, direction and kind.
Filters = dict[tuple[str | None, str, str], f.SessionFilter]


@dataclass(slots=True)
class _Peer:
    """This holds the settings of a neighbour or a peer group. None means that a setting is inherited."""

    sources: list[Source] = field(default_factory=list)
    identity: f.Neighbor | None = None
    group: str | None = None
    # A number, or a word such as `external`.
    remote_as: str | None = None
    local_as: int | None = None
    shutdown: bool | None = None
    communities: set[str] | None = None
    sends_default: bool = False
    default_maps: list[str] = field(default_factory=list)
    between_domains: bool = False
    rewrites_asn: bool = False
    active: dict[str, bool] = field(default_factory=dict)
    filters: Filters = field(default_factory=dict)
    # The prefix limit of each family, or under None that of all. 0 is no limit.
    limits: dict[str | None, int] = field(default_factory=dict)
    bfd: bool | None = None
    has_password: bool = False
    password_env: str = ""


class Neighbors:
    """This collects the neighbour lines of a BGP config. `finish` applies the peer groups and states the sessions."""

    def __init__(
        self,
        reader: Reader,
        interface_name: Callable[[str], str],
        communities: set[str],
        shared_groups: bool,
        map_hides_list: bool = False,
    ) -> None:
        """The arguments say how this platform's BGP differs from others.

        `communities` are the kinds that it sends unless it is told otherwise. With `shared_groups`, a VRF uses the peer
        groups of the default VRF, and is shut down with it. With `map_hides_list`, a prefix list is not relied on
        beside a route map.
        """
        self._map_hides_list = map_hides_list
        self._shared = (f.DEFAULT_VRF,) if shared_groups else ()
        self.reader, self._interface_name, self._communities = reader, interface_name, communities
        self.local_as: dict[str, int] = {}
        # What the sessions of an overlay send unless they are told otherwise, if the config changes that.
        self.overlay_communities: set[str] | None = None
        self._peers: dict[tuple[str, str], _Peer] = defaultdict(_Peer)
        self._default_families: dict[str, dict[str, bool]] = defaultdict(dict)
        self._shut: set[str] = set()

    def read(self, vrf: str, family: str | None, rule: str, fields: Fields, source: Source) -> None:
        """Take in one line of a VRF. `family` is that of the `address-family` section around it, if any."""
        match rule:
            case "default_family":
                if not (fields["no"] and "transport" in source.text):
                    self._default_families[vrf][fields["family"]] = not fields["no"]
            case "shutdown":
                (self._shut.discard if fields["no"] else self._shut.add)(vrf)
            case "local_as" if "peer" not in fields:
                self.local_as[vrf] = parse_asn(fields["asn"])
            case "peer_interface":
                self._join(f.Neighbor(vrf, frozenset(), interface=fields["peer"]), fields["peer"], fields, source)
            case "listen":
                listener = f.Neighbor(vrf, frozenset(), listen=parse_prefix(fields["prefix"]))
                self._join(listener, fields["prefix"], fields, source)
            case _ if rule in OPTION_RULES:
                _read_option(self._peer(vrf, fields["peer"]), family, rule, fields)
            case _:
                _read_peer(self._peer(vrf, fields["peer"]), family, rule, fields, source)

    def _peer(self, vrf: str, name: str) -> _Peer:
        if not _IS_ADDRESS.match(name):
            return self._peers[vrf, name]
        text, _, zone = name.partition("%")
        identity = f.Neighbor(vrf, frozenset(), parse_ip(text), self._interface_name(zone) if zone else None)
        peer = self._peers[vrf, f"{identity.address} {identity.interface}"]
        peer.identity = identity
        return peer

    def _join(self, identity: f.Neighbor, name: str, fields: Fields, source: Source) -> None:
        peer = self._peers[identity.vrf, name]
        peer.identity, peer.group = identity, fields.get("group", peer.group)
        peer.remote_as = fields.get("asn", peer.remote_as)
        peer.sources.append(source)

    def finish(self) -> None:
        """State a fact for each neighbour that is not shut down. Call it once all lines are read."""
        for (vrf, _), peer in self._peers.items():
            if peer.identity and peer.sources and not self._shut & {vrf, *self._shared}:
                self._finish_neighbor(peer.identity, peer)

    def _finish_neighbor(self, identity: f.Neighbor, peer: _Peer) -> None:
        vrf = identity.vrf
        scopes = dict.fromkeys((vrf, *self._shared))
        # The neighbour and then its peer groups: the first that has a setting decides it.
        chain = [peer, *filter(None, (self._peers.get((scope, peer.group or "")) for scope in scopes))]
        if next((level.shutdown for level in chain if level.shutdown is not None), False):
            return
        # Platforms differ on whether a VRF inherits these, so it inherits only what is on.
        inherited = {family: True for family, on in self._default_families[f.DEFAULT_VRF].items() if on}
        active = {"ipv4": True, **inherited, **self._default_families[vrf]}
        filters: Filters = {}
        for level in reversed(chain):
            active |= level.active
            filters |= level.filters
        if _is_ambiguous(peer, filters):
            self.reader.refuse(peer.sources[-1])
        if self._map_hides_list:
            mapped = {(use.family, use.direction) for use in filters.values() if use.kind == "route-map"}
            filters = {
                key: use for key, use in filters.items() if use.kind == "route-map" or not _is_hidden(use, mapped)
            }
        usual = self.overlay_communities if self.overlay_communities and active.get("evpn") else self._communities
        communities = next((level.communities for level in chain if level.communities is not None), usual)
        remote = next((level.remote_as for level in chain if level.remote_as), "")
        default_maps: list[str] = []
        for level in chain:
            default_maps += level.default_maps
        families = frozenset(family for family, on in active.items() if on)
        neighbor = f.Neighbor(
            vrf,
            families,
            identity.address,
            identity.interface,
            identity.listen,
            remote_as=(parse_asn(remote) or None) if remote[:1].isdigit() else None,
            other_as=remote == "external",
            local_as=next((level.local_as for level in chain if level.local_as), self.local_as.get(vrf)),
            filters=tuple(filters.values()),
            default_maps=tuple(default_maps),
            sends_default=any(level.sends_default for level in chain),
            between_domains=any(level.between_domains for level in chain),
            rewrites_asn=any(level.rewrites_asn for level in chain),
            sends_targets="extended" in communities,
            sends_communities="standard" in communities,
            prefix_limit=_prefix_limit(chain, families),
            bfd=next((level.bfd for level in chain if level.bfd is not None), False),
            password_env=next((level.password_env for level in chain if level.has_password), None),
        )
        self.reader.add(neighbor, *peer.sources)


def _prefix_limit(chain: list[_Peer], families: frozenset[str]) -> int | None:
    """Return the highest limit of a session's families, or None if one of them has no limit."""
    limits: dict[str | None, int] = {}
    for level in reversed(chain):
        limits = level.limits if None in level.limits else limits | level.limits
    applied = [limits.get(family, limits.get(None, 0)) for family in families]
    return max(applied) if applied and all(applied) else None


def _read_option(peer: _Peer, family: str | None, rule: str, fields: Fields) -> None:
    on = not fields.get("no")
    match rule:
        case "peer_limit":
            enforced = on and "warning-only" not in fields.get("more", "")
            peer.limits[family] = int(fields["limit"]) if enforced else 0
        case "peer_bfd":
            peer.bfd = on
        case "peer_password":
            peer.has_password = on
        case "peer_description":
            peer.password_env = passwords.variable_in(fields["text"])


def _is_ambiguous(peer: _Peer, filters: Filters) -> bool:
    """Say whether two filters meet of which no source says which wins.

    Those are a neighbour's for all families and its group's for one, or a route map and a routing control function.
    """
    for key, inherited in filters.items():
        family, direction, kind = key
        if kind == "rcf" and any((scope, direction, "route-map") in filters for scope in (family, None)):
            return True
        own = peer.filters.get((None, inherited.direction, inherited.kind))
        if own and key not in peer.filters and own.name != inherited.name:
            return True
    return False


def _is_hidden(prefix_list: f.SessionFilter, mapped: set[tuple[str | None, f.Direction]]) -> bool:
    """Say whether a route map applies in the same direction and address family as a prefix list."""
    families = [family for family, direction in mapped if direction == prefix_list.direction]
    return any(None in (family, prefix_list.family) or family == prefix_list.family for family in families)


def _read_peer(peer: _Peer, family: str | None, rule: str, fields: Fields, source: Source) -> None:
    match rule:
        case "peer_group":
            peer.group = fields.get("group")
        case "remote_as":
            peer.remote_as = fields.get("asn")
        case "local_as":
            peer.local_as = parse_asn(fields["asn"])
        case "peer_shutdown":
            peer.shutdown = not fields["no"]
        # What a unicast session sends is never relied on, and says nothing of the overlay.
        case "send_community" if family not in ("ipv4", "ipv6"):
            peer.communities = sent_communities(fields)
        case "peer_default":
            peer.sends_default = True
            peer.default_maps += re.findall(r"route-map (\S+)", fields.get("more", ""))
        case "peer_domain":
            peer.between_domains = True
        case "peer_rewrite":
            peer.rewrites_asn = True
        case "activate":
            peer.active[family or "ipv4"] = not fields["no"]
        case "peer_filter":
            direction: f.Direction = "in" if fields["direction"] == "in" else "out"
            # A routing control function, of the kind `rcf`, is stated as a route map.
            is_map = fields["kind"] in ("route-map", "rcf")
            peer.filters[family, direction, fields["kind"]] = f.SessionFilter(
                family, direction, "route-map" if is_map else "prefix-list", fields["name"]
            )
    peer.sources.append(source)


def sent_communities(fields: Fields) -> set[str]:
    """Return the kinds of community that a `send-community` line turns on."""
    kinds = set(fields["kinds"].split()) & {"standard", "extended", "large"}
    return set() if fields["no"] else kinds or {"standard", "extended"}


def announcement(vrf: str, family: str | None, rule: str, fields: Fields) -> f.Fact:
    """Return the fact of a `redistribute`, `network` or `aggregate-address` line."""
    if rule == "redistribute":
        return _redistribute(f.Subject("vrf", vrf), family, fields)
    text = fields["prefix"]
    prefix = parse_masked(text, fields["mask"]) if "mask" in fields else parse_prefix(text)
    if rule == "network":
        return f.Originate(vrf, prefix, fields.get("route_map"))
    options = fields["options"]
    if not _AGGREGATE_OPTIONS.fullmatch(options):
        raise ValueError("an option that we do not know")
    attributes = re.search(r" (?:attribute|route)-map (\S+)", options)
    return f.Originate(vrf, prefix, attributes[1] if attributes else None, "aggregate")


def _redistribute(instance: f.Subject, family: str | None, fields: Fields) -> f.Redistribute:
    if fields["protocol"] not in _PROTOCOLS:
        raise ValueError("routes from a source that no config shows")
    options = fields["options"]
    route_map = re.search(r" route-map (\S+)", options)
    known = (
        r" (?:route-map \S+|metric \d+|include|leaked|match|internal|external|nssa-external|[12]|level-[12-]+)(?= |$)"
    )
    if re.sub(known, "", options):
        raise ValueError("an option that we do not know")
    only = {"ipv4": 4, "ipv6": 6}.get(family or "")
    leaked = "leaked" in options.split()
    return f.Redistribute(instance, _PROTOCOLS[fields["protocol"]], only, route_map and route_map[1], leaked)
