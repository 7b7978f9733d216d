"""FRR's running config against NVUE's: after a failed reload, or an edit in vtysh, they differ.

Only what joins VRFs and VLANs is compared. Static and learned routes show in the routing tables.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from fabric.model import facts as f
from fabric.model.device import Device
from fabric.model.ip import FAMILIES
from fabric.model.text import canonical_target, parse_asn
from fabric.platforms.common import frr
from fabric.platforms.nvue import live_peers, names

_COMPARED = re.compile(
    r"vrf \S+|exit(?:-vrf|-vni|-address-family)?|router bgp [0-9.]+(?: vrf \S+)?|address-family \w+ \w+"
    r"|vni [0-9]+(?: prefix-routes-only)?|route-target (?:import|export|both)(?: auto| [0-9.*]+:[0-9]+)+"
    r"|import vrf (?:route-map )?\S+|advertise ipv[46] unicast(?: route-map \S+)?"
    f"|{live_peers.COMPARED.pattern}"
)
_WORDS = {"in": "import", "out": "export"}


class FrrStatement(NamedTuple):
    """A line of FRR's, and the VRF or the VLAN's VNI that it is for: `vrf red`, or `vni 1010`."""

    owner: str
    line: str


def compared_lines(running: str) -> str:
    """Keep the lines of FRR's running config that are compared. The rest may have passwords."""
    rows = live_peers.SHUTDOWN_MESSAGE.sub("", running).splitlines()
    return "".join(f"{row}\n" for row in rows if _COMPARED.fullmatch(row.strip()))


def differences(device: Device, running: str) -> Iterator[str]:
    """Describe each line that FRR runs and NVUE's config does not imply, and each that FRR lacks."""
    required, optional = _configured(device)
    found = set(_running(running))
    # Route targets do nothing until their VRF or VLAN has a VNI.
    in_use = {f"vni {fact.vni}" for fact in device.facts if isinstance(fact, f.VlanVni)}
    in_use |= {f"vrf {fact.vrf}" for fact in device.facts if isinstance(fact, f.VrfVni)}
    # An AS that the switch makes up is in no setting.
    if not any(isinstance(fact, f.BgpProcess) for fact in device.facts):
        found = {statement for statement in found if not statement.line.startswith("router bgp")}
    for owner, line in sorted(found - required - optional):
        # With no VRF to import from, the map does nothing.
        if line.startswith("import vrf route-map") and not any(_imports(other, owner, line) for other in found):
            continue
        if owner in in_use or not line.startswith(("route-target", "advertise")):
            yield f"FRR runs `{line}` for {owner}, which the config does not say"
    for owner, line in sorted(required - found):
        yield f"FRR lacks `{line}` for {owner}, which the config has"
    yield from live_peers.differences(device, compared_lines(running))


def _imports(statement: FrrStatement, owner: str, map_line: str) -> bool:
    """Return whether a statement is an `import vrf` that this `import vrf route-map` line applies to."""
    words = statement.line.split()
    return statement.owner == owner and len(words) == 4 and words[0] == "import" and map_line.endswith(words[-1])


def _target(owner: str, word: str, value: str) -> FrrStatement:
    # FRR keeps a wildcard as AS 0.
    if value != frr.AUTOMATIC and not value.startswith("*:"):
        value = re.sub("^0:", "*:", canonical_target(value))
    return FrrStatement(owner, f"route-target {word} {value}")


def _running(running: str) -> Iterator[FrrStatement]:
    vrf = owner = f"vrf {f.DEFAULT_VRF}"
    family = ""
    for row in compared_lines(running).splitlines():
        match row.split():
            case ["vrf", name] | ["router", "bgp", _, "vrf", name]:
                vrf = owner = f"vrf {name}"
                family = ""
            case ["router", "bgp", asn]:
                vrf = owner = f"vrf {f.DEFAULT_VRF}"
                yield FrrStatement(vrf, f"router bgp {parse_asn(asn)}")
            case ["address-family", family, _]:
                owner = vrf
            case ["vni", number] if family == "l2vpn":
                owner = f"vni {number}"
            case ["vni", number, *_]:
                yield FrrStatement(vrf, f"vni {number}")
            case ["exit-vni"]:
                owner = vrf
            case ["exit-vrf"]:
                vrf = owner = f"vrf {f.DEFAULT_VRF}"
            case ["route-target", word, *values]:
                for direction in _WORDS.values():
                    if word in (direction, "both"):
                        yield from (_target(owner, direction, value) for value in values)
            case ["import", "vrf", other]:
                yield FrrStatement(vrf, f"import vrf {other} ({family})")
            case ["import", "vrf", "route-map", name]:
                yield FrrStatement(vrf, f"import vrf route-map {names.model_policy(name)} ({family})")
            case ["advertise", advertised, _, *route_map]:
                yield FrrStatement(vrf, f"advertise {advertised} unicast")
                if route_map:
                    name = names.model_policy(route_map[-1])
                    yield FrrStatement(vrf, f"advertise {advertised} unicast route-map {name}")


def _configured(device: Device) -> tuple[set[FrrStatement], set[FrrStatement]]:
    """Return the lines that FRR must print for NVUE's config, and those that it may."""
    required: set[FrrStatement] = set()
    optional: set[FrrStatement] = set()
    vnis = {fact.subject: fact.vni for fact in device.facts if isinstance(fact, f.VlanVni | f.VrfVni)}
    asns = [fact.asn for fact in device.facts if isinstance(fact, f.BgpProcess)]
    for fact in device.facts:
        match fact:
            case f.BgpProcess():
                required.add(FrrStatement(f"vrf {f.DEFAULT_VRF}", f"router bgp {fact.asn}"))
            case f.LocalLeak():
                required.add(FrrStatement(f"vrf {fact.vrf}", f"import vrf {fact.source_vrf} (ipv{fact.family})"))
                if fact.route_map:
                    line = f"import vrf route-map {fact.route_map} (ipv{fact.family})"
                    required.add(FrrStatement(f"vrf {fact.vrf}", line))
            case f.RouteTargetFilter() if fact.instance in vnis:
                line = f"advertise ipv{fact.family} unicast route-map {fact.route_map}"
                required.add(FrrStatement(f"vrf {fact.instance.name}", line))
            case f.VrfVni():
                lines = [f"vni {fact.vni}", *(f"advertise ipv{family} unicast" for family in FAMILIES)]
                due = optional if f.Incomplete(fact.vrf) in device.facts else required
                due.update(FrrStatement(f"vrf {fact.vrf}", line) for line in lines)
            case f.RouteTarget() if vni := vnis.get(fact.instance):
                owner = f"vni {vni}" if fact.instance.kind == "vlan" else f"vrf {fact.instance.name}"
                word = _WORDS[fact.direction]
                # FRR does not print a route target that it would have chosen itself.
                if _is_automatic(device, fact, vni, asns):
                    optional.update(_target(owner, word, value) for value in (fact.value, frr.AUTOMATIC))
                else:
                    required.add(_target(owner, word, fact.value))
    return required, optional


def _is_automatic(device: Device, target: f.RouteTarget, vni: int, asns: list[int]) -> bool:
    if target.value in (*frr.automatic_targets("in", vni, asns), *frr.automatic_targets("out", vni, asns)):
        return True
    # A VRF may have an AS of its own. Then its automatic target is one that no line spells.
    return not any(target.value in line.text for line in device.facts[target]) and target.value.endswith(f":{vni}")
