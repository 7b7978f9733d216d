"""`cabling.csv`: which NIC of which host is in which switch port."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from typing import NamedTuple

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import adapters, gpus, sheet, spelling, values
from fabric.intent.adapters import Hca
from fabric.intent.gpus import NvlinkGpu
from fabric.intent.spelling import Names
from fabric.model.device import Port

FILE = "cabling.csv"
REQUIRED = ("host", "nic", "role", "device", "port")
# A column of any other name is a note.
OPTIONAL = ("bond", "mac", "fabric", "guid", "gpus")
GATEWAY_ROLE = "gateway"
ARRAY_ROLE = "array"
# Looking for a close name costs a pass over all devices.
_MOST_SUGGESTIONS = 20
_NIC = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,63}")


class Cable(NamedTuple):
    """One Ethernet cable from a host's NIC to a switch port: a row of the sheet."""

    host: str
    nic: str
    role: str
    device: str
    port: str
    bond: str | None
    line: int
    # On a shared server, the NIC belongs to the tenant that has these GPUs.
    gpus: tuple[int, ...] = ()
    # As it is written. Only the list of DHCP reservations reads it.
    mac: str = ""

    @property
    def end(self) -> Port:
        """The physical switch port."""
        return Port(self.device, self.port)

    @property
    def carrier(self) -> Port:
        """The switch interface that gets the tenant's config: the bond if there is one, or else the port."""
        return Port(self.device, self.bond or self.port)


@dataclass(frozen=True, slots=True)
class Nic:
    """A host's interface. A bond has several cables."""

    host: str
    name: str
    role: str
    cables: tuple[Cable, ...]

    @property
    def label(self) -> str:
        return f"{self.host}:{self.name}"

    @property
    def gpus(self) -> tuple[int, ...]:
        """The GPUs whose tenant has this NIC, on a shared server."""
        return tuple(sorted(set(chain.from_iterable(cable.gpus for cable in self.cables))))

    @property
    def carriers(self) -> tuple[Port, ...]:
        """The switch interfaces that get the tenant's config, one for each switch of a bond."""
        if len(self.cables) == 1:
            return (self.cables[0].carrier,)
        return tuple(dict.fromkeys(cable.carrier for cable in self.cables))


@dataclass(slots=True)
class Cabling:
    """All that the sheet lists, by host."""

    # Each host with its Ethernet NICs, which may be none, and with its InfiniBand ports.
    hosts: dict[str, list[Nic]] = field(default_factory=dict)
    adapters: dict[str, list[Hca]] = field(default_factory=dict)
    # Each host with its GPUs that are in an NVLink domain.
    trays: dict[str, list[NvlinkGpu]] = field(default_factory=dict)
    # Rows whose host is itself a switch of the inventory.
    links: list[tuple[Port, Port]] = field(default_factory=list)
    # Hosts of rows that were refused, so that one mistake is not reported again as an unknown host.
    refused: set[str] = field(default_factory=set)

    def nics(self) -> Iterator[Nic]:
        """Iterate over the Ethernet NICs of all hosts."""
        return chain.from_iterable(self.hosts.values())

    def cables(self) -> Iterator[Cable]:
        """Iterate over the Ethernet cables of all hosts."""
        for nic in self.nics():
            yield from nic.cables

    def hcas(self) -> Iterator[Hca]:
        """Iterate over the InfiniBand ports of all hosts."""
        return chain.from_iterable(self.adapters.values())

    def gpus(self) -> Iterator[NvlinkGpu]:
        """Iterate over the GPUs of all NVLink domains."""
        return chain.from_iterable(self.trays.values())

    def ports_of(self, host: str) -> list[Nic | Hca | NvlinkGpu]:
        """List a host's Ethernet NICs, InfiniBand ports and NVLink GPUs."""
        return [*self.hosts.get(host, ()), *self.adapters.get(host, ()), *self.trays.get(host, ())]


def read(
    text: str,
    devices: Mapping[str, str | None],
    problems: list[Problem],
    fabrics: Collection[str],
    domains: Collection[str],
    hosts: Names | None = None,
    labels: Names | None = None,
) -> Cabling:
    """Parse the sheet, and add a problem for each row that is refused.

    `devices` gives each switch's platform, or None where that is already reported as wrong. `hosts` and `labels` are
    how the rest of the inventory spells hosts and `host:nic`.
    """
    reader = _Reader(devices, fabrics, domains, hosts or Names(), labels or Names())
    cabling = reader.cabling
    for line, row in sheet.rows(text, FILE, REQUIRED, OPTIONAL, problems):
        try:
            reader.add(line, row)
        except values.Invalid as error:
            problems.append(Problem(FILE, line, *_explained(error, row)))
            cabling.refused.add(reader.hosts.settle(row[0]))
        except _PlatformUnknown:
            cabling.refused.add(reader.hosts.settle(row[0]))
    for (host, name), cables in reader.by_nic.items():
        cabling.hosts.setdefault(host, []).append(Nic(host, name, cables[0].role, tuple(cables)))
    cabling.hosts |= {host: [] for host in (*cabling.adapters, *cabling.trays) if host not in cabling.hosts}
    return cabling


class _PlatformUnknown(Exception):
    """A row names a switch whose platform is already reported as wrong."""


def _explained(error: values.Invalid, row: tuple[str, ...]) -> tuple[str, str]:
    """Where a spreadsheet has changed the cell that is refused, that is the cause to name."""
    for column, cell in zip((*REQUIRED, *OPTIONAL), row, strict=True):
        if (repr(cell) in error.cause or column == "gpus") and (why := sheet.damage(cell, refused=True)):
            return f"the cell {column!r}: {why}", "make the column text, and type the value again"
    return error.cause, error.remedy


class _Reader:
    """Takes the rows in, one at a time. A large sheet repeats few names many times, so each is checked once."""

    def __init__(
        self,
        devices: Mapping[str, str | None],
        fabrics: Collection[str],
        domains: Collection[str],
        hosts: Names,
        labels: Names,
    ) -> None:
        self.devices, self.fabrics, self.domains, self.hosts, self.labels = devices, fabrics, domains, hosts, labels
        self.cabling = Cabling()
        self.by_nic: dict[tuple[str, str], list[Cable]] = {}
        self._cabled_on: dict[tuple[str, str], int] = {}
        self._links: set[tuple[Port, Port]] = set()
        self._remedies: dict[str, str] = {}
        self._is_read_only = cache(platforms.read_only)
        known, known_fabrics = Names(lambda: (*devices, *domains)), Names(lambda: fabrics)
        self._device = cache(lambda name: known.find(name) or name)
        self._fabric = cache(lambda name: known_fabrics.find(name) or name)
        self._host = cache(lambda name: known.find(name) or hosts.settle(values.host_name(name)))
        self._nic, self._role = cache(nic_name), cache(_role)
        self._gpus, self._interface = cache(_gpus), cache(_interface)

    def add(self, line: int, row: tuple[str, ...]) -> None:
        host, nic, role, device, port, bond, mac, fabric, guid, numbers = row
        if not (host and nic and role and device and port):
            cause = f"the cell {REQUIRED[row.index('')]!r} is empty"
            raise values.Invalid(cause, "fill it in, or delete the row; a merged cell fills only its first row")
        host, device = self._host(host), self._device(device)
        if device in self.domains:
            self.cabling.trays.setdefault(host, []).append(gpus.read(host, nic, device, port, guid, line))
            return
        role = self._role(role)
        if host not in self.devices and not self._nic(nic).islower():
            nic = spelling.nic(host, nic, self.labels)
        if device in self.devices:
            port = self._port(device, port)
            bond = self._port(device, bond, "bond") if bond else ""
            self._add_cable(Cable(host, nic, role, device, port, bond or None, line, self._gpus(numbers), mac))
        elif self.fabrics and (guid or self._fabric(fabric) in self.fabrics):
            place = adapters.place(self._fabric(fabric), self.fabrics, guid, device, port)
            self.cabling.adapters.setdefault(host, []).append(Hca(host, nic, role, *place, line, self._gpus(numbers)))
        else:
            remedy = "add it to fabric.yaml; an InfiniBand port needs a subnet manager there, and its GUID here"
            if device not in self._remedies and len(self._remedies) < _MOST_SUGGESTIONS:
                self._remedies[device] = suggest(device, self.devices, remedy)
            raise values.Invalid(f"unknown device {device!r}", self._remedies.get(device, remedy))

    def _add_cable(self, cable: Cable) -> None:
        self._check_read_only(cable)
        if cable.host not in self.devices:
            self._take((cable.device, cable.port), cable.line)
            self.by_nic.setdefault((cable.host, cable.nic), []).append(cable)
            return
        near, far = cable.end, Port(cable.host, self._port(cable.host, cable.nic))
        if near == far:
            raise values.Invalid(f"{near} is cabled to itself", "correct one end")
        # A link may be listed from both its ends.
        if (far, near) not in self._links:
            self._take(near, cable.line)
            self._take(far, cable.line)
            self._links.add((near, far))
            self.cabling.links.append((near, far))

    def _check_read_only(self, cable: Cable) -> None:
        """A read-only switch can have links to other switches, and nothing that a push would have to set up."""
        if cable.host not in self.devices and self._is_read_only(self.devices[cable.device]):
            cause = f"{cable.host} is cabled to {cable.device}, which fabctl only reads, so no tenant can get that port"
            raise values.Invalid(cause, "move the cable to a switch that fabctl configures, or delete the row")
        if cable.role == GATEWAY_ROLE and self._is_read_only(self.devices.get(cable.host)):
            cause = f"{cable.host} is a read-only device of fabric.yaml, and so cannot be a trusted gateway"
            raise values.Invalid(cause, "give the row the role uplink, or take the device out of fabric.yaml")

    def _take(self, end: tuple[str, str], line: int) -> None:
        if (first := self._cabled_on.setdefault(end, line)) != line:
            raise values.Invalid(f"{Port(*end)} is already cabled on line {first}", "give each port one row")

    def _port(self, device: str, name: str, kind: str | None = None) -> str:
        if (platform := self.devices[device]) is None:
            raise _PlatformUnknown
        return self._interface(platform, name, kind)


def nic_name(name: str) -> str:
    """Check the name of a NIC."""
    if not _NIC.fullmatch(name) or sheet.damage(name):
        raise values.Invalid(f"{name!r} is not a safe NIC name", "use letters, digits, ., /, - and _")
    return name


def _role(name: str) -> str:
    if name.lower() == "vrf":
        raise values.Invalid("a role names its network, and `vrf` is kept for the VRF", "choose another role")
    return values.name(name).lower()


def _gpus(numbers: str) -> tuple[int, ...]:
    return values.gpus(numbers) if numbers else ()


def _interface(platform: str, name: str, kind: str | None) -> str:
    tight = re.sub(r"(?<=[A-Za-z/])\s++(?=[0-9])|(?<=[0-9])\s++(?=/)", "", name)
    interface = None if sheet.damage(name) else platforms.cabled(platform).port(tight)
    if interface is None or kind not in (None, interface.kind):
        example = platforms.cabled(platform).numbered_port(1)
        remedy = "name the bond as the switch does" if kind else f"name it as the switch does, such as {example}"
        raise values.Invalid(f"{name!r} is not a {kind or 'port'} on {platform}", remedy)
    return interface.interface
