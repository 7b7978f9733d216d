"""Ports as people write them, such as `Po5`, and as their devices have them."""

from collections.abc import Iterable
from dataclasses import replace

from fabric import platforms
from fabric.model.device import Device, Port
from fabric.policy.reading import Policy


def in_full(device: Device, name: str) -> str:
    """Return a port's name as its platform spells it. Any other name stays as it is."""
    if device.kind != "switch" or not device.platform or not platforms.configurable(device.platform):
        return name
    port = platforms.get(device.platform).port(name)
    return port.interface if port else name


def spelt_for(policy: Policy, devices: Iterable[Device]) -> Policy:
    """Return the policy with each port spelt as its device has it."""
    by_name = {device.name: device for device in devices}

    def spelt(ports: Iterable[Port]) -> tuple[Port, ...]:
        return tuple(
            port._replace(name=in_full(by_name[port.device], port.name)) if port.device in by_name else port
            for port in ports
        )

    spec = policy.spec
    changes = {
        "gateways": tuple(gateway.model_copy(update={"at": spelt(gateway.at)}) for gateway in spec.gateways),
        "hypervisors": spelt(spec.hypervisors),
        "links": tuple(map(spelt, spec.links)),
    }
    return replace(policy, spec=spec.model_copy(update=changes))
