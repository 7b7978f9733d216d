"""The devices of `fabric.yaml`, each of its platform's kind."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from fabric import platforms, yamlfile
from fabric.errors import Problem, suggest
from fabric.intent import hostlist, schema
from fabric.model.device import DeviceKind
from fabric.model.facts import Interface
from fabric.model.ip import Ip
from fabric.planes import registry

# The keys of each kind that the cabling knows. Another plane declares its own.
_KEYS: dict[DeviceKind, set[str]] = {
    "switch": {"role", "asn", "router_id", "mlag_peer", "out_of_service", "acl_budget", "fabric"},
    "manager": {"fabric", "pkey_capacity", "simulator"},
    "domain": {"multicast_groups"},
    "server": {"gpus", "isolation", "dpu", "nvlink", "modules", "pci"},
}
# These only say how a switch is changed.
_NOT_FOR_READ_ONLY = {"mlag_peer", "out_of_service", "acl_budget", "fabric"}
_USUAL_GPUS = 8


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A device that fabctl logs in to."""

    name: str
    platform: str
    twin: bool
    address: str
    connection: schema.Connection
    kind: DeviceKind
    # Its entry in fabric.yaml, with the keys that its plane adds.
    keys: schema.Device = field(repr=False)


@dataclass(frozen=True, slots=True)
class Switch(Endpoint):
    """An Ethernet switch: a leaf, a spine or an access switch."""

    role: str
    asn: int | None
    router_id: Ip | None
    mlag_peer: str | None
    out_of_service: bool = False
    # Its own ACL budget, where that is not the fabric's.
    acl_budget: int | None = None

    def port(self, name: str) -> Interface | None:
        """Return the port or bond that `name` means, in any usual spelling."""
        return platforms.get(self.platform).port(name)


@dataclass(frozen=True, slots=True)
class ReadOnlySwitch(Endpoint):
    """A switch or router that counts in every verdict and proof, and that no push changes. It is no `Switch`."""


@dataclass(frozen=True, slots=True)
class SubnetManager(Endpoint):
    """A subnet manager. Those of one fabric stand by for each other."""

    fabric: str
    pkey_capacity: int
    simulator: bool = False


@dataclass(frozen=True, slots=True)
class NvlinkDomain(Endpoint):
    """The controller of a rack's NVLink."""

    multicast_groups: int


@dataclass(frozen=True, slots=True)
class GpuHost(Endpoint):
    """A GPU server that fabctl logs in to, so that it can be shared among tenants."""

    # Its key in fabric.yaml, which may be a range.
    written: str
    gpus: int
    isolation: str
    dpu: bool
    # What keeps its GPUs from each other's NVLink.
    cut: Literal["scoping", "partitions", "none", "domain"]
    modules: tuple[int, ...]
    # Each cabled NIC's name with one of its PCI addresses.
    pci: tuple[tuple[str, str], ...] = ()

    @property
    def virtual(self) -> bool:
        """Whether its tenants run under a hypervisor."""
        return self.isolation != "namespace"


def read(settings: schema.Fabric, document: yamlfile.Document, problems: list[Problem]) -> dict[str, Endpoint]:
    """Make a device for each name under `devices`, with ranges expanded and the fabric's defaults filled in."""
    devices: dict[str, Endpoint] = {}
    for written, device in settings.devices.items():
        platform = device.platform or settings.platform
        if platform is None or not (platforms.configurable(platform) or platforms.read_only(platform)):
            inherited = settings.platform and not device.platform
            location = ("platform",) if inherited else ("devices", written, "platform")
            cause = f"fabctl cannot configure the platform {platform!r}" if platform else f"{written} has no platform"
            remedy = f"set platform to one of: {', '.join(platforms.listable())}"
            remedy = suggest(platform or "", platforms.listable(), remedy)
            problems.append(document.problem(location, cause, remedy))
            continue
        kind, names = platforms.parser(platform).kind, hostlist.expand(written)
        own = device.connection.model_dump(exclude_unset=True)
        connection = settings.connection.model_copy(update=own)
        transports = platforms.collectable(platform).transports
        # A transport for all devices is meant for the switches, if another kind has no such.
        is_other = kind != "switch" or platforms.read_only(platform)
        if is_other and "transport" not in own and connection.transport not in transports:
            connection = connection.model_copy(update={"transport": None})
        for key, cause, remedy in _wrong_keys(written, device, platform, names):
            problems.append(document.problem(("devices", written, key), cause, remedy))
        place = ("devices", written, "connection") if "transport" in own else ("connection", "transport")
        if connection.transport not in (None, *transports):
            remedy = suggest(str(connection.transport), transports, f"use one of: {', '.join(transports)}")
            problems.append(document.problem(place, f"{platform} has no transport {connection.transport!r}", remedy))
        if connection.transport == "http" and connection.verify:
            remedy = "use https or ssh; in a lab, set `verify: false` to accept this"
            problems.append(document.problem(place, "http sends the password in the clear to anyone", remedy))
        for name in names:
            if name in devices:
                problems.append(document.problem(("devices", written), f"{name} is listed twice", "list it once"))
            twin = (device.driver or settings.driver) == "twin"
            devices[name] = _endpoint(written, (name, platform, twin, device.address or name, connection, kind, device))
    return devices


def _wrong_keys(written: str, device: schema.Device, platform: str, names: list[str]) -> Iterator[tuple[str, str, str]]:
    kind = platforms.parser(platform).kind
    foreign: set[str] = set()
    for plane in registry.planes():
        if plane.kind != kind:
            foreign.update(plane.device_keys.model_fields if plane.device_keys else _KEYS.get(plane.kind, ()))
    for key in sorted(device.model_fields_set & foreign - _KEYS.get(kind, set())):
        yield key, f"{key} means nothing to {written}, whose platform is {platform}", f"remove {key}"
    if platforms.read_only(platform):
        for key in sorted(device.model_fields_set & _NOT_FOR_READ_ONLY):
            yield key, f"{key} means nothing to {written}, as fabctl only reads {platform}", f"remove {key}"
    if names != [written] and kind != "server":
        yield "platform", f"{written!r} is a range, which only GPU servers may be", "list each device by its name"
    elif len(names) > 1 and device.address:
        yield "address", f"the servers {written} cannot have one address", "list each apart, or rely on their names"


def _endpoint(
    written: str, common: tuple[str, str, bool, str, schema.Connection, DeviceKind, schema.Device]
) -> Endpoint:
    kind, device = common[-2:]
    if kind == "manager":
        return SubnetManager(*common, device.fabric, device.pkey_capacity, device.simulator)
    if kind == "domain":
        return NvlinkDomain(*common, device.multicast_groups)
    if kind == "server":
        cut = device.nvlink or ("scoping" if device.isolation == "namespace" else "partitions")
        gpus = device.gpus or len(device.modules) or _USUAL_GPUS
        pci: list[tuple[str, str]] = []
        for nic, buses in device.pci.items():
            pci += ((nic, bus) for bus in buses)
        return GpuHost(*common, written, gpus, device.isolation, device.dpu, cut, device.modules, tuple(pci))
    if platforms.read_only(common[1]):
        return ReadOnlySwitch(*common)
    if kind == "switch":
        return Switch(
            *common,
            device.role,
            device.asn,
            device.router_id,
            device.mlag_peer,
            device.out_of_service,
            device.acl_budget,
        )
    return Endpoint(*common)
