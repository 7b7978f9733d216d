"""The cables that a policy declares. One is followed unless the devices show that it is not there."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from fabric.findings.declarations import Declaration, State
from fabric.findings.finding import MOST_EVIDENCE, Evidence, Finding
from fabric.findings.rules import Rule
from fabric.model.device import Device, Port
from fabric.planes.ethernet.analysis.links import SwitchLink, find_links, outsiders
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.policy.reading import Policy


def whole_port(switches: Mapping[str, SwitchIndex], port: Port) -> Port:
    """Return a port's bond, or the port if it is in none. All members of a bond lead to one device."""
    switch = switches.get(port.device)
    return port._replace(name=switch.bond_of.get(port.name, port.name)) if switch else port


class DeclaredLinks:
    """Sorts the policy's links into those to follow, those that match nothing, and those that are contradicted."""

    def __init__(self, devices: list[Device], policy: Policy) -> None:
        self.followed: list[tuple[Port, Port]] = []
        self.declarations: list[Declaration] = []
        if not policy.spec.links:
            return
        self._switches = switches = {device.name: SwitchIndex(device) for device in devices}
        self._to_outsiders: set[Port] = set()
        for ports in outsiders(switches).values():
            self._to_outsiders.update(whole_port(switches, port) for port in ports)
        self._shown: dict[Port, dict[Port, SwitchLink]] = defaultdict(dict)
        for link in find_links(switches, (), self._to_outsiders):
            one, other = whole_port(switches, link.one), whole_port(switches, link.other)
            self._shown[one][other] = self._shown[other][one] = link
        for index, (one, other) in enumerate(policy.spec.links):
            state = self._state(one, other)
            if state == State.APPLIED:
                self.followed.append((one, other))
            text = f"{one} is cabled to {other}."
            self.declarations.append(policy.declaration("links", (index,), text, state))

    def _state(self, one: Port, other: Port) -> State:
        for end in (one, other):
            if end.device not in self._switches or not self._switches[end.device].carriers(end.name):
                return State.UNMATCHED
        one, other = whole_port(self._switches, one), whole_port(self._switches, other)
        elsewhere = self._leads_elsewhere(one, other) or self._leads_elsewhere(other, one)
        return State.CONTRADICTED if elsewhere else State.APPLIED

    def _leads_elsewhere(self, near: Port, far: Port) -> bool:
        """By LLDP, by the subnet of a routed link, or as an MLAG peer link."""
        shown = self._shown.get(near, {})
        if far in shown:
            return False
        switch = self._switches[near.device]
        members = switch.members.get(near.name, ())
        seen = {port for port, _ in switch.device.neighbors}
        # A bond may have a further member, to the MLAG peer of the switch that LLDP saw.
        if not seen.isdisjoint(members) and not seen.issuperset(members):
            return near in self._to_outsiders or any(link.mlag for link in shown.values())
        return bool(shown) or near in self._to_outsiders or not seen.isdisjoint((near.name, *members))

    def findings(self) -> Iterator[Finding]:
        """Report the links that the devices contradict."""
        wrong = [entry for entry in self.declarations if entry.state == State.CONTRADICTED]
        if wrong:
            evidence = [Evidence(entry.file, entry.file, None, entry.text, f"line {entry.line}") for entry in wrong]
            yield Finding(
                Rule.MISCABLED,
                "The policy has links whose ports lead elsewhere, by LLDP, MLAG or their addresses. "
                "They were not followed.",
                "correct or delete those `links` of the policy",
                tuple(evidence[:MOST_EVIDENCE]),
            )
