"""Cutting a host off at its switch ports."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from fabric import platforms
from fabric.compiler import marks
from fabric.deploy import as_pushed
from fabric.deploy.disconnect import CutOff, Disconnection
from fabric.deploy.scope import Refusal, without
from fabric.deploy.steps import Stage
from fabric.intent.provider import STAGING
from fabric.intent.salvage import UNKNOWN
from fabric.model import facts as f
from fabric.model.device import Device, Facts, Port
from fabric.planes.ethernet import PLANE
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.layer import parked
from fabric.planes.ethernet.plan import bystanders, mixes
from fabric.verifier.checks import judge


class SwitchCutOff(CutOff):
    """Parks the hosts' ports, and marks the switches, so that a checkout whose lock lacks the quarantine keeps it."""

    plane = PLANE

    def __init__(self, cut: Disconnection) -> None:
        super().__init__(cut)
        self._claims = Claims(self.design)
        self._ports: set[Port] = set()
        self._marks: dict[str, list[f.Fact]] = defaultdict(list)
        for host in self.hosts:
            ports: set[Port] = set()
            for nic in self.design.inventory.cabling.hosts.get(host, ()):
                ports.update(nic.carriers)
            self._ports |= ports
            for switch in {port.device for port in ports}:
                self._marks[switch].append(marks.of_host("quarantine", host))

    def device_names(self) -> set[str]:
        return {port.device for port in self._ports}

    def goals(self, device: Device) -> Iterator[Facts]:
        """Yield the switch with the hosts' ports parked, and then with those only shut down."""
        platform, facts = platforms.get(device.platform or ""), device.facts
        ports = sorted(port.name for port in self._ports if port.device == device.name)
        subjects = {f.Subject("interface", port) for port in ports}
        subjects |= {fact.subject for fact in facts if isinstance(fact, f.Interface) and fact.parent in ports}
        bindings = [fact for fact in facts if isinstance(fact, f.AclBinding)]
        shared = {binding.name for binding in bindings if binding.subject not in subjects}
        subjects |= {f.Subject("filter", binding.name) for binding in bindings if binding.name not in shared}
        gone = {fact for fact in self._claims.of(device.name, facts) if fact.subject in subjects}
        parking: list[f.Fact] = []
        for port in ports:
            parking += parked(port, self.design.inventory.settings.parking_vlan)
        marked: Facts = {mark: facts.get(mark, ()) for mark in self._marks[device.name]}
        yield platform.settle(without(facts, gone) | dict.fromkeys(parking, ()) | marked)
        yield platform.settle(facts | {f.Shutdown(port): () for port in ports} | marked)

    def live_users(self, devices: list[Device]) -> Iterator[tuple[str, str]]:
        """A VRF or VLAN that the lock does not know counts as a tenant."""
        locked = Claims(replace(self.design, lock=self.design.stored))
        for switch in devices:
            for port, subject in bystanders.places(switch.facts):
                owner = locked.owner_of(switch.name, subject) or UNKNOWN
                if owner != STAGING or not self.design.written.staging:
                    yield f"{switch.name} {port}", owner

    def objections(self, devices: dict[str, Device], stage: Stage) -> Iterator[Refusal]:
        """Taking a port's route away can open a path too."""
        if stage.keys().isdisjoint(self.design.inventory.switches):
            return
        design = as_pushed.with_parties(self.design, {})
        after = devices | {name: step.after for name, step in stage.items()}
        yield from mixes.in_any_order(design, judge(design, devices.values()), judge(design, after.values()), (), {})
