"""Ports as people write them, such as `Po5`, and as their devices have them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from string import ascii_letters

from fabric.model import facts as f
from fabric.model.device import Device, Port
from fabric.policy.reading import Policy


class PortNames:
    """The interfaces of one device, found by any abbreviation that fits only one."""

    def __init__(self, device: Device) -> None:
        self._names = {fact.interface for fact in device.facts if isinstance(fact, f.Interface)}
        self._by_number: dict[str, list[str]] = defaultdict(list)
        for name in self._names:
            self._by_number[_parts(name)[1]].append(name)

    def find(self, written: str) -> str | None:
        """Return the interface's name as the device has it, or None if it has no such interface."""
        if written in self._names:
            return written
        kind, number = _parts(written)
        fitting = [name for name in self._by_number.get(number, ()) if name.lower().startswith(kind)]
        return fitting[0] if len(fitting) == 1 and len(kind) > 1 and number else None


def _parts(name: str) -> tuple[str, str]:
    number = name.lstrip(ascii_letters + "-")
    return name.removesuffix(number).lower(), number.strip()


def spelt_for(policy: Policy, devices: Iterable[Device]) -> Policy:
    """Return the policy with each port spelt as its device has it."""
    by_name = {device.name: device for device in devices}

    @cache
    def names_on(device: str) -> PortNames:
        return PortNames(by_name[device])

    def spelt(ports: Iterable[Port]) -> tuple[Port, ...]:
        return tuple(
            port._replace(name=names_on(port.device).find(port.name) or port.name) if port.device in by_name else port
            for port in ports
        )

    spec = policy.spec
    changes = {
        "gateways": tuple(gateway.model_copy(update={"at": spelt(gateway.at)}) for gateway in spec.gateways),
        "hypervisors": spelt(spec.hypervisors),
        "links": tuple(map(spelt, spec.links)),
    }
    return replace(policy, spec=spec.model_copy(update=changes))
