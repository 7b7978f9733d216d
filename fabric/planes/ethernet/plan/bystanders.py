"""Which VRFs and VLANs the switch ports are live in, and who else would lose by a change to a switch."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from fabric.deploy.bystanders import LivePort, LockedPorts
from fabric.deploy.scope import Refusal, device_lines
from fabric.findings.finding import quote
from fabric.intent import lock as lockfile
from fabric.intent.staging import is_staging
from fabric.model import facts as f
from fabric.model.device import Device, Facts
from fabric.model.text import listed
from fabric.planes.ethernet.compile import filters
from fabric.planes.ethernet.plan.scope import SwitchScope

_USERS_LIST = re.compile(rf"{filters.PREFIX}\.[^.]+\.from\.(.+)")


def taken_out(scope: SwitchScope, ports: LockedPorts, switch: Device, final: Facts) -> Iterator[LivePort]:
    """Yield the ports that would leave a VRF or VLAN, other than one of the tenant that the intent gives them to."""
    staying = places(final)
    for (port, subject), fact in places(switch.facts).items():
        if (port, subject) not in staying:
            place = f"VRF {subject.name}" if subject.kind == "vrf" else f"VLAN {subject.name} of {switch.name}"
            tenant = scope.locked.owner_of(switch.name, subject)
            if is_staging(scope.design, tenant) and tenant in scope.owners:
                continue
            if tenant is None or tenant != ports.wanted.get(f"{switch.name} {port}"):
                yield LivePort(f"{switch.name} {port}", place, tenant, switch.facts[fact])


def services_of_strangers(
    scope: SwitchScope, devices: Collection[Device], finals: Mapping[str, Facts]
) -> Iterator[Refusal]:
    """Refuse to remove a service's entries for a tenant that the lock does not know, and that is still live."""
    for device in devices:
        if device.name not in finals:
            continue
        gone = [fact for fact in device.facts if fact not in finals[device.name]]
        lists = {fact.name for fact in gone if isinstance(fact, f.PrefixRule)}
        strangers = {found[1] for found in map(_USERS_LIST.fullmatch, lists) if found} - scope.design.lock.owners
        imports = {fact.value: fact for fact in gone if isinstance(fact, f.RouteTarget) and fact.direction == "in"}
        live = imports.keys() & _exported_by_strangers(scope, devices) if strangers else set()
        taken: list[f.Fact] = [imports[target] for target in sorted(live)]
        taken += (fact for fact in gone if isinstance(fact, f.LocalLeak) and f.Vrf(fact.source_vrf) in device.facts)
        if strangers and taken:
            cause = f"This would take a service from {listed(strangers)}, which {lockfile.FILE} does not know."
            lines = device_lines(device, taken)
            yield Refusal(cause, "get that tenant's file, and run `fabctl relock`", quote(lines))
            return


def _exported_by_strangers(scope: SwitchScope, devices: Iterable[Device]) -> set[str]:
    found = set()
    for device in devices:
        for fact in device.facts:
            match fact:
                case f.RouteTarget(direction="out") if not scope.locked.owner_of(device.name, fact.instance):
                    found.add(fact.value)
    return found


def places(facts: Facts) -> dict[tuple[str, f.Subject], f.Fact]:
    """Pair each port that is up with each VRF and tenant VLAN that it is in. A tenant VLAN has a VNI or a VRF."""
    vrfs = {fact.interface: fact for fact in facts if isinstance(fact, f.InVrf) and fact.vrf != f.DEFAULT_VRF}
    vlans = {fact.vlan for fact in facts if isinstance(fact, f.VlanVni)}
    vlans.update(fact.vlan for fact in facts if isinstance(fact, f.Interface) and fact.vlan and fact.interface in vrfs)
    found: dict[tuple[str, f.Subject], f.Fact] = {
        (port, f.Subject("vrf", fact.vrf)): fact for port, fact in vrfs.items()
    }
    parents = {}
    for fact in facts:
        if isinstance(fact, f.Switchport):
            for vlan in sorted(vlans & {fact.untagged, *fact.tagged}):
                found[fact.interface, f.Subject("vlan", str(vlan))] = fact
        elif isinstance(fact, f.ExtraVlan) and fact.vlan in vlans:
            found[fact.interface, f.Subject("vlan", str(fact.vlan))] = fact
        elif isinstance(fact, f.Interface) and fact.kind == "subinterface" and fact.parent:
            parents[fact.interface] = fact.parent
    live = {}
    for (interface, subject), fact in found.items():
        port = parents.get(interface, interface)
        if f.Shutdown(interface) not in facts and f.Shutdown(port) not in facts:
            live[port, subject] = fact
    return live
