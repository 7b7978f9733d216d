"""What a push for some owners may touch on each device, and what must hold before it does."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from fabric.compiler.claims import FABRIC, Claim, Claims
from fabric.compiler.layer import compile_layers, parked
from fabric.errors import InputError, Problem, suggest
from fabric.intent.design import Design
from fabric.intent.layout import GATEWAY
from fabric.judge.blindspots import not_vouched
from fabric.judge.findings import Evidence, quote
from fabric.judge.verdict import vouches_of
from fabric.model import facts as f
from fabric.model.device import Device, Facts, Port
from fabric.model.text import counted, listed


class Refusal(NamedTuple):
    cause: str
    remedy: str
    evidence: tuple[Evidence, ...] = ()


class Target(NamedTuple):
    final: Facts
    # The owners that get something which they do not have.
    given: set[str]


def check_names(design: Design, names: Collection[str]) -> None:
    known = design.tenants.keys() | design.departed
    if unknown := [name for name in names if name not in known]:
        remedies = {name: suggest(name, known, f"write tenants/{name}.yaml") for name in unknown}
        raise InputError(*(Problem("--tenant", None, f"there is no tenant {x!r}", fix) for x, fix in remedies.items()))


class Scope:
    def __init__(self, design: Design, names: Collection[str] | None) -> None:
        """With no names: all that has a file, and the ports of no tenant."""
        check_names(design, names or ())
        self.design = design
        self.everything = names is None
        self.owners = {*design.tenants, FABRIC} if names is None else set(names)
        self._claims = Claims(design)
        self._locked = Claims(replace(design, lock=design.stored))
        self._provisional = design.provisional
        self._layers = compile_layers(design)
        self._gateway_ports = {
            port
            for name in self.owners & design.tenants.keys()
            for network in design.tenants[name].networks
            if network.kind == GATEWAY
            for member in network.members
            for port in member.nic.carriers
        }
        self._ports: dict[str, list[str]] = {name: [] for name in design.inventory.switches}
        for port, owner in self._claims.ports.items():
            if port.device in self._ports and (owner in self.owners or port in self._gateway_ports):
                self._ports[port.device].append(port.name)

    def refusals(self) -> Iterator[Refusal]:
        if self.everything and (departed := self.design.departed):
            flags = " ".join(f"--tenant {name}" for name in sorted(departed))
            yield Refusal(
                f"The lock holds {listed(departed)}, and the file is gone. --all never removes a tenant.",
                f"restore the file, or remove the tenant on purpose with `fabctl push {flags}`",
            )
            return
        moves: dict[tuple[str, str], list[str]] = {}
        for port, (giver, taker) in self._claims.moves.items():
            if (giver in self.owners) != (taker in self.owners):
                moves.setdefault((giver, taker), []).append(str(port))
        for (giver, taker), ports in moves.items():
            yield Refusal(
                f"Moving {listed(ports, 3)} from {giver} to {taker} changes both tenants.",
                f"name both: `fabctl push --tenant {giver} --tenant {taker}`",
            )

    def _mine(self, device: Device, facts: Facts) -> dict[f.Fact, Claim]:
        wanted = self._layers[device.name]

        def included(fact: f.Fact, claim: Claim) -> bool:
            if claim.owner == FABRIC and Port(device.name, fact.subject.name) in self._gateway_ports:
                return True
            if claim.owner in self.owners or claim.inside not in self.owners or claim.inside is None:
                return claim.owner in self.owners
            # Its users' entries go where a service arrives or leaves.
            service = self.design.tenants.get(claim.inside)
            if service is None or f.Vrf(service.vrf) not in wanted:
                return True
            return f.Vrf(service.vrf) not in device.facts and claim.owner not in self._provisional

        return {fact: claim for fact, claim in self._claims.of(device.name, facts).items() if included(fact, claim)}

    def target(self, device: Device) -> Target:
        layer = self._layers[device.name]
        present, wanted = self._mine(device, device.facts), self._mine(device, layer)
        stated: list[f.Fact] = list(wanted)
        parking_vlan = self.design.inventory.settings.parking_vlan
        has_mode = {fact.interface for fact in layer if isinstance(fact, f.Switchport | f.RoutedPort)}
        for fact in present:
            # A port that has left the cabling is parked as it is let go.
            if isinstance(fact, f.Switchport | f.RoutedPort) and fact.interface not in has_mode:
                stated += parked(fact.interface, parking_vlan)
        if any(isinstance(x, f.Switchport) and x.untagged == parking_vlan and x not in device.facts for x in stated):
            stated.append(f.Vlan(parking_vlan, "parked"))
        final = {fact: sources for fact, sources in device.facts.items() if fact not in present}
        final |= {fact: device.facts.get(fact, ()) for fact in stated}
        parking = {f.Switchport(x.interface, parking_vlan) for x in stated if isinstance(x, f.Shutdown)}
        fresh = (x for x in wanted if x not in present and x not in parking and not isinstance(x, f.Shutdown))
        return Target(final, {wanted[fact].owner for fact in fresh})

    def concerns(self, device: Device) -> bool:
        """Whether the owners have, or should have, anything here, even if the device cannot be read."""
        owners = self._claims.owners_on(device.name)
        return bool(owners & self.owners or self._mine(device, self._layers[device.name]))

    def obstacles(self, device: Device, final: Facts) -> Iterator[Refusal]:
        """Why a device that has to change cannot."""
        name, switch = device.name, self.design.inventory.switches[device.name]
        if lines := not_vouched(device, vouches_of(self.design)):
            cause = f"{name} must change, and has {counted(len(lines), 'line')} that fabctl does not understand."
            yield Refusal(cause, "remove the lines, or vouch for them in fabric.yaml", quote(lines))
        new = [fact for fact in final if fact not in device.facts]
        if any(isinstance(fact, f.Target) for fact in new):
            if f.BgpProcess(switch.asn or 0) not in device.facts:
                cause = f"{name} does not run BGP as AS {switch.asn}."
                yield Refusal(cause, "correct its asn in fabric.yaml, or check that its address is the right device's")
            if not any(isinstance(fact, f.VtepSource) for fact in device.facts):
                yield Refusal(
                    f"{name} has no tunnel endpoint.", "configure its VXLAN source: the underlay is not fabctl's"
                )
        names = {fact.name for fact in device.facts if isinstance(fact, f.Hostname)}
        if others := (names & self.design.inventory.switches.keys()) - {name}:
            yield Refusal(f"The device at the address of {name} calls itself {listed(others)}.", "correct the address")
        yield from self._port_obstacles(device)
        yield from self._service_obstacles(device, final)
        yield from self._taken(device, final)

    def _port_obstacles(self, device: Device) -> Iterator[Refusal]:
        existing = {fact.interface for fact in device.facts if isinstance(fact, f.Interface)}
        members = {fact.interface: fact for fact in device.facts if isinstance(fact, f.BondMember)}
        layer = self._layers[device.name]
        cabled = {fact.interface for fact in layer if isinstance(fact, f.Switchport | f.RoutedPort)}
        for port in (port for port in self._ports[device.name] if port in cabled):
            if port in members:
                cause = f"{device.name} {port} is a member of {members[port].bond}, which the cabling does not say."
                yield Refusal(cause, "name the bond in the column `bond`", quote(device.facts[members[port]]))
            elif port not in existing and not device.twin:
                yield Refusal(f"{device.name} has no {port}.", "correct cabling.csv; fabctl does not create bonds")

    def _service_obstacles(self, device: Device, final: Facts) -> Iterator[Refusal]:
        services = {x.inside for x in self._mine(device, self._layers[device.name]).values() if x.inside}
        for service in sorted(services):
            if f.Vrf(self.design.tenants[service].vrf) not in final:
                yield Refusal(f"The service {service} is not on {device.name} yet.", f"add `--tenant {service}`")

    def _taken(self, device: Device, final: Facts) -> Iterator[Refusal]:
        """An ID that is not in the lock yet is not ours, and whatever uses it on a device is someone's."""
        ours = self._locked.of(device.name, device.facts)
        ports = {f.Subject("interface", name) for name in self._ports[device.name]}
        ports |= {x.subject for x in device.facts if isinstance(x, f.Interface) and x.kind == "subinterface"}
        if lost := [x for x in device.facts if x not in final and x not in ours and x.subject not in ports]:
            yield Refusal(
                f"{device.name} already uses a VLAN or VRF that this push would take for the first time.",
                "pin another ID, or leave this one out of the pool",
                quote(source for fact in lost[:8] for source in device.facts[fact]),
            )
