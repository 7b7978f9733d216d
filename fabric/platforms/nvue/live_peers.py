"""The BGP sessions that FRR runs in tenants' VRFs, and their route maps, against NVUE's config."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from fabric.model import facts as f
from fabric.model.device import Device
from fabric.platforms.nvue import names

COMPARED = re.compile(
    r"neighbor \S+ (?:interface(?: v6only)?|(?:interface (?:v6only )?)?(?:remote-as|peer-group) \S+|peer-group"
    r"|route-map \S+ (?:in|out)|shutdown)|bgp listen range \S+ peer-group \S+|bgp shutdown"
)
# The reason for a shutdown is free text.
SHUTDOWN_MESSAGE = re.compile(r"(?<= shutdown) message .*")


@dataclass(slots=True)
class _Peer:
    """A neighbour, a listen range or a peer group."""

    is_group: bool = False
    group: str = ""
    shut: bool = False
    # By address family and direction.
    route_maps: dict[tuple[str | None, str], str] = field(default_factory=dict)


def differences(device: Device, running: str) -> Iterator[str]:
    """Describe each BGP session that the config lacks, and each that FRR filters otherwise.

    A session that FRR lacks joins nothing, so it is not reported.
    """
    configured = {(fact.vrf, _name_of(fact)): fact for fact in device.facts if isinstance(fact, f.Neighbor)}
    for vrf, peers in _running(running).items():
        for name, peer in peers.items():
            group = peers.get(peer.group, _Peer())
            if peer.is_group or peer.shut or group.shut:
                continue
            if (neighbor := configured.get((vrf, name))) is None:
                yield f"FRR has the BGP peer {name} in vrf {vrf}, which the config does not say"
                continue
            route_maps = group.route_maps | peer.route_maps
            for use in neighbor.filters:
                applies = use.kind == "route-map" and use.family in neighbor.families
                if applies and route_maps.get((use.family, use.direction)) != use.name:
                    lacking = f"{use.direction}bound route map {use.name}"
                    yield f"FRR lacks the {lacking} of {name} in vrf {vrf} ({use.family})"


def _name_of(neighbor: f.Neighbor) -> str:
    return str(neighbor.listen or neighbor.address or neighbor.interface)


def _running(running: str) -> dict[str, dict[str, _Peer]]:
    """Return FRR's peers by VRF and name, without the default VRF and those whose BGP is shut down."""
    vrfs: dict[str, dict[str, _Peer]] = {}
    vrf, family = f.DEFAULT_VRF, ""
    peers: dict[str, _Peer] = defaultdict(_Peer)
    for row in running.splitlines():
        match row.split():
            case ["router", "bgp", _, *rest]:
                vrf = rest[-1] if rest else f.DEFAULT_VRF
                peers = vrfs.setdefault(vrf, defaultdict(_Peer))
            case ["address-family", word, _]:
                family = word
            case ["bgp", "shutdown"]:
                vrfs.pop(vrf, None)
            case ["bgp", "listen", "range", prefix, "peer-group", group]:
                peers[names.peer(prefix)].group = group
            case ["neighbor", name, *words]:
                _read_setting(peers[names.peer(name)], family, words)
    vrfs.pop(f.DEFAULT_VRF, None)
    return vrfs


def _read_setting(peer: _Peer, family: str, words: list[str]) -> None:
    match words:
        case ["peer-group"]:
            peer.is_group = True
        case [*_, "peer-group", group]:
            peer.group = group
        case ["shutdown"]:
            peer.shut = True
        case ["route-map", name, direction]:
            peer.route_maps[family, direction] = names.model_policy(name)
