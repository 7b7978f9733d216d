"""Whether the ports of a rail network agree on MTU, PFC and ECN. One that differs slows a job, and opens no path."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from fabric.findings.finding import MOST_EVIDENCE, Evidence, Finding, quote
from fabric.findings.rules import Rule
from fabric.intent.cabling import Cable
from fabric.intent.design import Design, Network
from fabric.model import facts as f
from fabric.model.device import Sources
from fabric.model.text import counted, format_numbers, listed
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.planes.ethernet.analysis.switch import SwitchIndex

# The MTU of a port that has none set, when it routes and when it bridges. Junos counts the Ethernet header.
_DEFAULT_MTUS = {
    "eos": (1500, 9214),
    "ios": (1500, 1500),
    "junos": (1514, 1514),
    "linux": (1500, 1500),
    "nvue": (9216, 9216),
    "nxos": (1500, 1500),
}


class PortSetting(NamedTuple):
    """What one port has: its MTU, its priorities with PFC, or its traffic classes with ECN."""

    port: str
    numbers: tuple[int, ...]
    sources: Sources

    @property
    def text(self) -> str:
        return format_numbers(self.numbers) or "none"


class _Ports:
    """The MTU and QoS of one switch's ports."""

    def __init__(self, switch: SwitchIndex) -> None:
        self._switch = switch
        self._mtus = {fact.interface: fact for fact in switch.all(f.PortMtu)}
        self._qos = {fact.interface: fact for fact in switch.all(f.PortQos)}

    def settings(self, cable: Cable, routed: bool) -> Iterator[tuple[str, PortSetting]]:
        """Yield each setting of a cable's port by its name. A platform whose default is not known may have no MTU."""
        switch, label = self._switch, f"{cable.device}:{cable.port}"
        # A bond sets its members' MTU, while each member has queues of its own.
        if mtu := self._mtus.get(cable.carrier.name) or self._mtus.get(cable.port):
            yield "MTU", PortSetting(label, (mtu.size,), switch.cite(mtu))
        elif defaults := _DEFAULT_MTUS.get(switch.device.platform or ""):
            unset = switch.device.absence(f"{cable.port} has the default MTU")
            yield "MTU", PortSetting(label, (defaults[0] if routed else defaults[1],), (unset,))
        qos = self._qos.get(cable.port) or self._qos.get(cable.carrier.name) or f.PortQos(cable.port)
        sources = switch.cite(qos) or (switch.device.absence(f"{cable.port} has no PFC and no ECN"),)
        yield "PFC", PortSetting(label, tuple(sorted(qos.pfc)), sources)
        yield "ECN", PortSetting(label, tuple(sorted(qos.ecn)), sources)


def findings(design: Design, fabric: EthernetFabric) -> Iterator[Finding]:
    """Warns when the ports of a rail network differ in a setting, or a host's port is below its network's `mtu`.

    A rail network is a routed data network, or one in which some port has PFC. A switch that was not read is left out.
    """
    ports = {name: _Ports(switch) for name, switch in fabric.switches.items() if not switch.device.gaps}
    for tenant in design.tenants.values():
        for network in tenant.networks:
            settings = _settings(network, ports)
            if (network.routed and network.kind == "data") or any(port.numbers for port in settings["PFC"]):
                for name, of_ports in settings.items():
                    yield from _disagreement(tenant.name, network, name, of_ports)
            yield from _too_small(tenant.name, network, settings["MTU"])


def _settings(network: Network, ports: dict[str, _Ports]) -> dict[str, list[PortSetting]]:
    found: dict[str, list[PortSetting]] = {"MTU": [], "PFC": [], "ECN": []}
    for member in network.members:
        for cable in member.nic.cables:
            if cable.device in ports:
                for name, setting in ports[cable.device].settings(cable, network.routed):
                    found[name].append(setting)
    return found


def _disagreement(tenant: str, network: Network, name: str, ports: list[PortSetting]) -> Iterator[Finding]:
    counts = Counter(port.numbers for port in ports)
    if len(counts) < 2:
        return
    # In a tie, the port that lacks a feature or has the smaller MTU is the odd one.
    usual = max(ports, key=lambda port: (counts[port.numbers], len(port.numbers), port.numbers))
    odd = [port for port in ports if port.numbers != usual.numbers]
    yield _warning(
        tenant,
        f"The ports of {tenant}'s network {network.name} differ in {name}: it is {usual.text} on "
        f"{counted(counts[usual.numbers], 'port')}, but {listed(f'{port.text} on {port.port}' for port in odd)}.",
        f"give every port of the network the same {name}",
        (*_quoted(name, odd), *_quoted(name, [usual])),
    )


def _too_small(tenant: str, network: Network, ports: list[PortSetting]) -> Iterator[Finding]:
    if small := [port for port in ports if port.numbers[0] < (network.mtu or 0)]:
        yield _warning(
            tenant,
            f"{tenant}'s network {network.name} has the MTU {network.mtu}, and some of its ports have less: "
            f"{listed(f'{port.text} on {port.port}' for port in small)}.",
            f"raise the MTU of those ports to {network.mtu} or more, or lower the network's `mtu`",
            _quoted("MTU", small),
        )


def _quoted(name: str, ports: list[PortSetting]) -> tuple[Evidence, ...]:
    evidence: list[Evidence] = []
    for port in ports[: MOST_EVIDENCE - 1]:
        evidence += quote(port.sources, f"{port.port}: {name} {port.text}")
    return tuple(evidence)


def _warning(tenant: str, message: str, remedy: str, evidence: tuple[Evidence, ...]) -> Finding:
    return Finding(Rule.RAIL_MISMATCH, message, remedy, evidence, sender=tenant, severity="warning")
