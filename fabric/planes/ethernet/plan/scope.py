"""The part of each switch that a push for some owners may touch."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from fabric.compiler.claims import FABRIC, Claim
from fabric.deploy.scope import Refusal, Scope, without
from fabric.intent.design import GATEWAY, Design
from fabric.model import facts as f
from fabric.model.device import Device, Facts, Port
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.layer import compile_layers, parked
from fabric.planes.ethernet.plan import trunks
from fabric.planes.ethernet.plan.stages import is_guard


class SwitchGoal(NamedTuple):
    """The facts that a switch should hold after a push, and who gains and loses by that."""

    final: Facts
    # The owners that get something, or are rid of a guard; and those that lose something.
    given: set[str]
    losing: set[str]


def _gateway_ports(design: Design, owners: set[str]) -> set[Port]:
    ports: set[Port] = set()
    for name in owners & design.tenants.keys():
        for network in design.tenants[name].networks:
            if network.kind == GATEWAY:
                for member in network.members:
                    ports.update(member.nic.carriers)
    return ports


def _orphans(current: Facts, final: Facts) -> set[f.Fact]:
    """What others have set on an interface, and goes with the interface or with its VRF."""
    gone = [fact for fact in current if isinstance(fact, f.Interface | f.InVrf) and fact not in final]
    if not gone:
        return set()
    removed = {fact.interface for fact in gone if isinstance(fact, f.Interface)}
    unrouted = {fact.interface for fact in gone}
    found: set[f.Fact] = set()
    for fact in final:
        if (isinstance(fact, f.PortMtu | f.PortQos) and fact.interface in removed) or (
            isinstance(fact, f.DhcpRelay) and fact.interface in unrouted and fact in current
        ):
            found.add(fact)
    return found


class SwitchScope:
    """Tells which facts of a switch are those of a push's owners, and what they should become."""

    def __init__(self, scope: Scope) -> None:
        self.design, self.owners = design, owners = scope.design, scope.owners
        self.claims = Claims(design)
        self.locked = Claims(replace(design, lock=design.stored))
        self._provisional = design.provisional
        self.layers = compile_layers(design)
        self._trunks = trunks.ports(design, owners)
        self._gateway_ports = _gateway_ports(design, owners) | self._trunks
        self.ports: dict[str, list[str]] = {name: [] for name in design.inventory.switches}
        for port, owner in self.claims.ports.items():
            if port.device in self.ports and (owner in owners or port in self._gateway_ports):
                self.ports[port.device].append(port.name)

    def mine(self, device: Device, facts: Facts) -> dict[f.Fact, Claim]:
        """Return those of a switch's facts that this push may change, each with whose it is."""
        wanted = self.layers[device.name]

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

        return {fact: claim for fact, claim in self.claims.of(device.name, facts).items() if included(fact, claim)}

    def target(self, device: Device) -> SwitchGoal:
        """Work out what the switch should hold: the owners' part as the intent says, and all else as it is."""
        layer = trunks.shared(self.design, self.owners, self._trunks, device, self.layers[device.name])
        present, wanted = self.mine(device, device.facts), self.mine(device, layer)
        stated: list[f.Fact] = list(wanted)
        parking_vlan = self.design.inventory.settings.parking_vlan
        has_mode = {fact.interface for fact in layer if isinstance(fact, f.Switchport | f.RoutedPort)}
        for fact in present:
            # A port that has left the cabling is parked as it is let go.
            if isinstance(fact, f.Switchport | f.RoutedPort) and fact.interface not in has_mode:
                stated += parked(fact.interface, parking_vlan)
        new_modes = (fact for fact in stated if isinstance(fact, f.Switchport) and fact not in device.facts)
        if any(mode.untagged == parking_vlan for mode in new_modes):
            stated.append(f.Vlan(parking_vlan, "parked"))
        final = without(device.facts, present)
        final |= {fact: device.facts.get(fact, ()) for fact in stated}
        final = without(final, _orphans(device.facts, final))
        if wanted:
            final = {fact: sources for fact, sources in final.items() if not isinstance(fact, f.Hole)}
        parking = {f.Switchport(fact.interface, parking_vlan) for fact in stated if isinstance(fact, f.Shutdown)}
        added = (fact for fact in wanted if fact not in present and fact not in parking)
        fresh = (fact for fact in added if not isinstance(fact, f.Shutdown))
        gone = [fact for fact in present if fact not in final]
        staying = {fact.subject for fact in wanted}
        lifted = (fact for fact in gone if is_guard(fact) and fact.subject in staying)
        given = {*(wanted[fact].owner for fact in fresh), *(present[fact].owner for fact in lifted)}
        return SwitchGoal(final, given & self.owners - {FABRIC}, {present[fact].owner for fact in gone})

    def concerns(self, device: Device) -> bool:
        """Whether the owners have, or should have, anything here, even if the device cannot be read."""
        layer = self.layers[device.name]
        # Who used a service has entries wherever a service is, and the lock does not say which.
        served = any(key.kind == "index" and key.owner in self.owners for key, _ in self.design.lock.retiring)
        if served and any(isinstance(fact, f.RouteTargetFilter) for fact in layer):
            return True
        return bool(self.claims.owners_on(device.name) & self.owners or self.mine(device, layer))

    def undecided_users(self, devices: Iterable[Device], losing: set[str]) -> Iterator[Refusal]:
        """Refuse to take something from a service while a user of it has edits that are not pushed.

        A bystander is held against its intent, which says nothing if it has an edit that is not pushed yet.
        """
        design = self.design
        pending = self._provisional | {entry.key.owner for entry in design.lock.retiring}
        entries: set[Claim] = set()
        if losing:
            for device in devices:
                entries.update(self.claims.of(device.name, device.facts).values())
        for user, service in sorted(claim for claim in entries if claim.inside in losing):
            if user not in self.owners and (user in pending or service not in design.tenants[user].services):
                yield Refusal(
                    f"{user} uses {service}, which would lose something, and has changes that are not pushed.",
                    f"add `--tenant {user}`",
                )
