"""Why a device that has to change must not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from fabric.deploy.scope import Refusal, device_lines
from fabric.findings.finding import quote
from fabric.model import facts as f
from fabric.model.device import Device, Facts, Port
from fabric.model.text import counted, listed
from fabric.planes.ethernet.plan import acl_budget
from fabric.planes.ethernet.plan.scope import SwitchScope
from fabric.verifier.blindspots import not_vouched


def find(scope: SwitchScope, device: Device, final: Facts) -> Iterator[Refusal]:
    """Yield each reason why a switch must not be given the facts `final`."""
    name, switches = device.name, scope.design.inventory.switches
    if lines := not_vouched(device, scope.design.inventory.vouches):
        cause = f"{name} must change, and has {counted(len(lines), 'line')} that fabctl does not understand."
        yield Refusal(cause, "remove the lines, or vouch for them in fabric.yaml", quote(lines))
    if any(isinstance(fact, f.RouteTarget) and fact not in device.facts for fact in final):
        if f.BgpProcess(switches[name].asn or 0) not in device.facts:
            cause = f"{name} does not run BGP as AS {switches[name].asn}."
            yield Refusal(cause, "correct its asn in fabric.yaml, or check that its address is the right device's")
        if not any(isinstance(fact, f.VtepSource) for fact in device.facts):
            yield Refusal(f"{name} has no tunnel endpoint.", "configure its VXLAN source: the underlay is not fabctl's")
    if others := {fact.name for fact in device.facts if isinstance(fact, f.Hostname)} & switches.keys() - {name}:
        yield Refusal(f"The device at the address of {name} calls itself {listed(others)}.", "correct the address")
    for service in sorted({claim.inside for claim in scope.mine(device, scope.layers[name]).values() if claim.inside}):
        if f.Vrf(scope.design.tenants[service].vrf) not in final:
            yield Refusal(f"The service {service} is not on {name} yet.", f"add `--tenant {service}`")
    yield from _lacking_partners(scope, device, final)
    yield from _ports(scope, device)
    yield from _parking(scope, device, final)
    yield from _taken_ids(scope, device, final)
    yield from _distinguishers(device, final)
    yield from acl_budget.refusals(scope.design.inventory, device, final)


def _lacking_partners(scope: SwitchScope, device: Device, final: Facts) -> Iterator[Refusal]:
    """A leak or a relay needs the other owner's VRF or VLAN on the same switch, and only that owner's push adds it."""
    interfaces = {fact.interface for fact in final if isinstance(fact, f.Interface)}
    pairs = set()
    for fact in final:
        if isinstance(fact, f.LocalLeak) and f.Vrf(fact.source_vrf) not in final:
            needed = f.Subject("vrf", fact.source_vrf)
        elif isinstance(fact, f.DhcpRelay) and fact.via and fact.via not in interfaces:
            needed = f.Subject("interface", fact.via)
        else:
            continue
        taker, giver = (scope.claims.owner_of(device.name, subject) for subject in (fact.subject, needed))
        if taker and giver and (taker in scope.owners) != (giver in scope.owners):
            pairs.add((taker, giver))
    for taker, giver in sorted(pairs):
        cause = f"On {device.name}, {taker} would rely on a VRF or VLAN of {giver} that is not there."
        yield Refusal(cause, f"add `--tenant {giver if taker in scope.owners else taker}`")


def foreign_users(scope: SwitchScope, devices: Iterable[Device], given: set[str]) -> Iterator[Refusal]:
    """Refuse to give an owner a VNI or route target that someone else uses, also on a switch that does not change."""
    if not given:
        return
    for device in devices:
        used: list[f.Fact] = []
        owners = set()
        for fact, owner in scope.claims.intrusions(device.facts, scope.claims.of(device.name, device.facts)):
            if owner in given and isinstance(fact, f.VlanVni | f.VrfVni | f.RouteTarget):
                used.append(fact)
                owners.add(owner)
        if used:
            yield Refusal(
                f"On {device.name}, someone else uses a VNI or route target of {listed(owners)}.",
                "pin another, or leave it out of the pool; or remove these lines, if they are wrong",
                quote(device_lines(device, used)),
            )


def _ports(scope: SwitchScope, device: Device) -> Iterator[Refusal]:
    by_name: dict[str, list[f.Fact]] = defaultdict(list)
    for fact in device.facts:
        if isinstance(fact, f.InterfaceFact | f.Neighbor | f.Mlag):
            by_name[fact.peer_link if isinstance(fact, f.Mlag) else fact.interface or ""].append(fact)
    cabled = {fact.interface for fact in scope.layers[device.name] if isinstance(fact, f.Switchport | f.RoutedPort)}
    for port in scope.ports[device.name]:
        if port not in cabled:
            continue
        facts = by_name[port]
        vrf = next((f.Subject("vrf", fact.vrf) for fact in facts if isinstance(fact, f.InVrf)), None)
        # A port that the lock gives to no tenant, and that routes for someone else or joins an MLAG pair.
        known = scope.locked.owner_of(device.name, f.Subject("interface", port))
        ours = known or (vrf and scope.claims.owner_of(device.name, vrf))
        routes = f.Address | f.IpEnabled | f.Neighbor | f.IgpAdjacency
        in_use = [fact for fact in facts if isinstance(fact, f.Mlag) or (isinstance(fact, routes) and not ours)]
        if member := next((fact for fact in facts if isinstance(fact, f.BondMember)), None):
            cause = f"{device.name} {port} is a member of {member.bond}, which the cabling does not say."
            yield Refusal(cause, "name the bond in the column `bond`", quote(device.facts[member]))
        elif in_use:
            cause = f"The cabling puts a host into {device.name} {port}, which the underlay or someone else uses."
            lines = quote(device_lines(device, in_use))
            yield Refusal(cause, "correct cabling.csv, or clear the port by hand", lines)
        elif not facts and not device.twin:
            yield Refusal(f"{device.name} has no {port}.", "correct cabling.csv; fabctl does not create bonds")


def _parking(scope: SwitchScope, device: Device, final: Facts) -> Iterator[Refusal]:
    """A parked port that is brought up by hand must reach nothing, so its VLAN can be no one else's."""
    vlan = scope.design.inventory.settings.parking_vlan
    if not any(isinstance(fact, f.Switchport) and fact.untagged == vlan for fact in final.keys() - device.facts.keys()):
        return
    users: list[f.Fact] = []
    for fact in final:
        if isinstance(fact, f.VlanVni | f.Interface) and fact.vlan == vlan:
            users.append(fact)
        elif isinstance(fact, f.Switchport) and fact.untagged == vlan:
            cabled = Port(device.name, fact.interface) in scope.claims.ports
            if not cabled and f.Shutdown(fact.interface) not in final:
                users.append(fact)
    if users:
        yield Refusal(
            f"This push would park ports in VLAN {vlan}, which {device.name} uses for something else.",
            "set `parking_vlan` in fabric.yaml to a VLAN that no switch uses",
            quote(device_lines(device, users[:8])),
        )


def _taken_ids(scope: SwitchScope, device: Device, final: Facts) -> Iterator[Refusal]:
    """An ID that is not in the lock is not ours, unless the device already has just what we would give it."""
    ours = scope.locked.of(device.name, device.facts)
    changing = {fact.subject for fact in final.keys() ^ device.facts.keys()}
    logical = {
        fact.subject for fact in device.facts if isinstance(fact, f.Interface) and fact.kind in ("svi", "loopback")
    }
    theirs = [
        fact
        for fact in scope.mine(device, device.facts)
        if fact not in ours
        and fact.subject in changing
        and (fact.subject.kind in ("vlan", "vrf") or fact.subject in logical)
    ]
    if theirs:
        yield Refusal(
            f"{device.name} already uses a VLAN or VRF that this push would take for the first time.",
            "pin another ID, or leave this one out of the pool",
            quote(device_lines(device, theirs[:8])),
        )


def _distinguishers(device: Device, final: Facts) -> Iterator[Refusal]:
    users: dict[str, list[f.RouteDistinguisher]] = defaultdict(list)
    for fact in final:
        if isinstance(fact, f.RouteDistinguisher):
            users[fact.value].append(fact)
    for value, facts in users.items():
        if len(facts) > 1 and any(fact not in device.facts for fact in facts):
            names = listed(" ".join(fact.instance) for fact in facts)
            yield Refusal(f"On {device.name}, {names} would share the route distinguisher {value}.", "pin another rd")
