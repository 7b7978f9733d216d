"""The part of a plan for switches: what each should hold after each stage, and what stands in the way."""

from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from fabric import platforms
from fabric.deploy.bystanders import LivePort, LockedPorts
from fabric.deploy.mended import MendedFaults
from fabric.deploy.planning import DeviceGoal, Planner, Planning, unchanged
from fabric.deploy.scope import Refusal
from fabric.findings.rules import Rule
from fabric.intent.lock import Entry, Lock
from fabric.intent.staging import is_staging
from fabric.model import facts as f
from fabric.model.device import Device, Source
from fabric.model.ip import parse_prefix
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.checks import EthernetChecks
from fabric.planes.ethernet.plan import bystanders, effects, mixes, obstacles, partners, removal
from fabric.planes.ethernet.plan.neighbours import Neighbours
from fabric.planes.ethernet.plan.scope import SwitchScope
from fabric.planes.ethernet.plan.stages import after_taking
from fabric.planes.ethernet.plan.unread_switches import UnreadSwitches
from fabric.verifier.checks import Judgement


class SwitchPlanner(Planner):
    """Works out the goals of the switches for the owners of a push."""

    plane = PLANE
    if_unreadable = "mend the cause and try again; if that takes long, give it `out_of_service: true` in fabric.yaml"

    def __init__(self, planning: Planning) -> None:
        super().__init__(planning)
        self._scope = SwitchScope(planning.scope)
        self._read_only = self.design.inventory.read_only
        managed = [switch for switch in self.devices if switch.name not in self._read_only]
        self._unread = UnreadSwitches(self._scope, managed)
        self._targets = {switch.name: self._scope.target(switch) for switch in managed if not switch.gaps}
        # What each switch that changes would hold afterwards.
        self._finals = {}
        for name, target in self._targets.items():
            if target.final.keys() != planning.devices[name].facts.keys():
                self._finals[name] = target.final
        self._losing: set[str] = set()

    def concerns(self, device: Device) -> bool:
        return device.name not in self._read_only and self._unread.blocks(device.name)

    def goal(self, device: Device) -> DeviceGoal:
        if device.name in self._read_only:
            return unchanged(device)
        marking, (final, given, losing) = self.planning.marking, self._targets[device.name]
        if device.name not in self._finals and not marking.is_due(device):
            return unchanged(device)
        self._losing |= losing
        if found := [*obstacles.find(self._scope, device, final), *marking.nameless_quarantines(device, final)]:
            return unchanged(device, found)
        platform = platforms.get(self.design.inventory.switches[device.name].platform)
        parking_vlan = self.design.inventory.settings.parking_vlan
        between = after_taking(device.facts, final, parking_vlan)
        # A port may be parked only between the stages, and the VLAN for that then stays.
        final = final | {fact: () for fact in between if fact == f.Vlan(parking_vlan)}
        between, final = platform.settle(between), platform.settle(final)
        # Settling may leave nothing to do, and then no stamp is due.
        if not between.keys() == final.keys() == device.facts.keys() or marking.is_due(device):
            between, final = marking.goals(device, between, final)
        return DeviceGoal(between, final, given, [])

    def refusals(self) -> Iterator[Refusal]:
        return self._unread.refusals()

    def moved_ports(self, ports: LockedPorts) -> Iterator[LivePort]:
        for name, final in self._finals.items():
            yield from bystanders.taken_out(self._scope, ports, self.planning.devices[name], final)

    def other_bystanders(self) -> Iterator[Refusal]:
        return bystanders.services_of_strangers(self._scope, self.devices, self._finals)

    def conflicts(self, given: set[str]) -> Iterator[Refusal]:
        yield from obstacles.foreign_users(self._scope, self.devices, given)
        yield from self._scope.undecided_users(self.devices, self._losing & self.owners)
        yield from partners.refusals(self._scope, self.devices, given)

    def in_any_order(self, start: Judgement, end: Judgement, stage: int, given: set[str]) -> Iterator[Refusal]:
        if stage:
            return mixes.in_any_order(self.design, start, end, given, {})
        return mixes.in_any_order(self.design, start, end, (), self.planning.scope.changing_hands)

    def gains(self, mended: MendedFaults, tenant: str) -> Iterator[str]:
        before, after = (state.checks.of(EthernetChecks).connectivity for state in (mended.before, mended.after))
        return effects.joining(self.design, before, after, tenant)

    def losses(self, mended: MendedFaults) -> Iterator[str]:
        staying = {name for name in self.owners - self.design.departed if not is_staging(self.design, name)}
        for key, prefix in self.design.lock.retiring:
            if key.kind == "prefix" and key.owner in staying:
                yield from effects.readdressed(self.design, key, parse_prefix(prefix))
        for name in sorted(self.owners):
            yield from mended.packet_lines(name, Rule.POLICY)

    def owed(self) -> dict[str, set[str]]:
        return self._unread.owed

    def lock_at_start(self, lock: Lock, changing: Collection[str]) -> Lock:
        return self._unread.begun(lock, changing)

    def lock_at_end(self, lock: Lock) -> Lock:
        return self._unread.ended(lock)

    def held_back(self, lock: Lock) -> Iterable[Entry]:
        return self._unread.held_back(lock)

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._scope.claims, self.planning.scope)

    def own_change(self, before: Device, after: Device) -> tuple[set[f.Fact], set[f.Fact]]:
        return self._neighbours.own_change(before, after)

    def others_part(self, device: Device) -> set[f.Fact]:
        return self._neighbours.part_of(device)

    def traces(self, owner: str, device: Device, config: str) -> Iterator[Source]:
        yield from removal.claimed(self._scope.claims, owner, device)
        yield from removal.mentions(owner, self.planning.scope.given_up[owner, "vrf"], device, config)
