"""`cabling.csv`: which NIC of which host is in which switch port."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from fabric import platforms
from fabric.errors import Problem, suggest
from fabric.intent import adapters, gpus, values
from fabric.intent.adapters import Hca
from fabric.intent.gpus import Link
from fabric.model.device import Port

FILE = "cabling.csv"
REQUIRED = ("host", "nic", "role", "device", "port")
# A column of any other name is a note.
OPTIONAL = ("bond", "mac", "fabric", "guid", "gpus")
GATEWAY_ROLE = "gateway"
_NIC = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,63}")


@dataclass(frozen=True, slots=True)
class Cable:
    host: str
    nic: str
    role: str
    device: str
    port: str
    bond: str | None
    line: int
    # The GPUs that it follows, on a server that is shared.
    gpus: tuple[int, ...] = ()

    @property
    def end(self) -> Port:
        return Port(self.device, self.port)

    @property
    def carrier(self) -> Port:
        """The interface that gets the tenant's config."""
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
        return tuple(sorted({gpu for cable in self.cables for gpu in cable.gpus}))

    @property
    def carriers(self) -> tuple[Port, ...]:
        if len(self.cables) == 1:
            return (self.cables[0].carrier,)
        return tuple(dict.fromkeys(cable.carrier for cable in self.cables))


@dataclass(slots=True)
class Cabling:
    # Each host with its Ethernet NICs, which may be none, and with its InfiniBand ports.
    hosts: dict[str, list[Nic]] = field(default_factory=dict)
    adapters: dict[str, list[Hca]] = field(default_factory=dict)
    # Each host with its GPUs that are in an NVLink domain.
    trays: dict[str, list[Link]] = field(default_factory=dict)
    # Rows whose host is itself a switch of the inventory.
    links: list[tuple[Port, Port]] = field(default_factory=list)
    # Hosts of rows that were refused, so that one mistake is not reported again as an unknown host.
    refused: set[str] = field(default_factory=set)

    def nics(self) -> Iterator[Nic]:
        return (nic for nics in self.hosts.values() for nic in nics)

    def hcas(self) -> Iterator[Hca]:
        return (hca for hcas in self.adapters.values() for hca in hcas)

    def gpus(self) -> Iterator[Link]:
        return (link for links in self.trays.values() for link in links)

    def ports_of(self, host: str) -> list[Nic | Hca | Link]:
        return [*self.hosts.get(host, ()), *self.adapters.get(host, ()), *self.trays.get(host, ())]


def read(
    text: str,
    devices: Mapping[str, str | None],
    problems: list[Problem],
    fabrics: Collection[str],
    domains: Collection[str],
) -> Cabling:
    """`devices` gives each switch's platform, or None where that is already reported as wrong."""
    cabling = Cabling()
    taken: dict[Port, int] = {}
    by_nic: dict[tuple[str, str], list[Cable]] = {}
    for line, row in _rows(text, problems):
        try:
            _check_cells(row)
            if row["device"] in domains:
                link = gpus.read(row, line)
                cabling.trays.setdefault(link.host, []).append(link)
                continue
            if fabrics and row["device"] not in devices and (row.get("guid") or row.get("fabric") in fabrics):
                hca = adapters.read(row, line, fabrics, _gpus(row))
                cabling.adapters.setdefault(hca.host, []).append(hca)
                continue
            cable = _cable(row, line, devices)
            ends = [cable.end]
            if cable.host in devices:
                ends.append(Port(cable.host, _port(cable.host, cable.nic, devices)))
            if len(set(ends)) < len(ends):
                raise values.Invalid(f"{cable.end} is cabled to itself", "correct one end")
            for end in ends:
                if end in taken and not (len(ends) == 2 and (ends[1], ends[0]) in cabling.links):
                    raise values.Invalid(f"{end} is already cabled on line {taken[end]}", "give each port one row")
        except values.Invalid as error:
            problems.append(Problem(FILE, line, error.cause, error.remedy))
            cabling.refused.add(row["host"])
            continue
        except _PlatformUnknown:
            cabling.refused.add(row["host"])
            continue
        if len(ends) == 1:
            by_nic.setdefault((cable.host, cable.nic), []).append(cable)
        elif cable.end not in taken:
            cabling.links.append((ends[0], ends[1]))
        taken |= dict.fromkeys(ends, line)
    for (host, name), cables in by_nic.items():
        cabling.hosts.setdefault(host, []).append(Nic(host, name, cables[0].role, tuple(cables)))
    cabling.hosts |= {host: [] for host in (*cabling.adapters, *cabling.trays) if host not in cabling.hosts}
    return cabling


class _PlatformUnknown(Exception):
    pass


def _rows(text: str, problems: list[Problem]) -> Iterator[tuple[int, dict[str, str]]]:
    delimiter = max(",;\t", key=text.count)
    reader = csv.reader(
        io.StringIO(text.replace("\0", "")), delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True
    )
    header: list[str] = []
    last = 0
    try:
        for raw in reader:
            line, last = last + 1, reader.line_num
            cells = [cell.strip() for cell in raw]
            if not any(cells) or cells[0].startswith("#"):
                continue
            if header:
                if any(cells[len(header) :]):
                    cause = f"the row has {len(cells)} cells and the header {len(header)}"
                    problems.append(Problem(FILE, line, cause, "quote cells that hold the delimiter"))
                else:
                    yield line, dict(zip(header, cells + [""] * len(header), strict=False))
            # Rows above the header are a title.
            elif len({cell.lower() for cell in cells} & set(REQUIRED)) > 1:
                header = [cell.lower() for cell in cells]
                if wrong := [
                    x for x in (*REQUIRED, *OPTIONAL) if header.count(x) > 1 or (x in REQUIRED and x not in header)
                ]:
                    cause = f"the header needs exactly one column {wrong[0]!r}"
                    problems.append(Problem(FILE, line, cause, f"use the columns {','.join(REQUIRED)}"))
                    return
    except csv.Error as error:
        problems.append(Problem(FILE, last + 1, f"not valid CSV: {error}", "close the quote, or save it again"))
        return
    if not header:
        problems.append(Problem(FILE, 1, "there is no header row", f"start with the line {','.join(REQUIRED)}"))


def _check_cells(row: dict[str, str]) -> None:
    if empty := [column for column in REQUIRED if not row[column]]:
        raise values.Invalid(f"the cell {empty[0]!r} is empty", "fill it in, or delete the row")
    if not _NIC.fullmatch(row["nic"]):
        raise values.Invalid(f"{row['nic']!r} is not a safe NIC name", "use letters, digits, ., /, - and _")
    if row["role"].lower() == "vrf":
        raise values.Invalid("a role names its network, and `vrf` is kept for the VRF", "choose another role")


def _cable(row: dict[str, str], line: int, devices: Mapping[str, str | None]) -> Cable:
    device = row["device"]
    if device not in devices:
        remedy = "add it to fabric.yaml; an InfiniBand port needs a subnet manager there, and its GUID here"
        raise values.Invalid(f"unknown device {device!r}", suggest(device, devices, remedy))
    port = _port(device, row["port"], devices)
    bond = _port(device, row["bond"], devices, "bond") if row.get("bond") else None
    names = values.host_name(row["host"]), row["nic"], values.name(row["role"].lower())
    return Cable(*names, device, port, bond, line, _gpus(row))


def _gpus(row: dict[str, str]) -> tuple[int, ...]:
    return values.gpus(row["gpus"]) if row.get("gpus") else ()


def _port(device: str, name: str, devices: Mapping[str, str | None], kind: str | None = None) -> str:
    platform = devices[device]
    if platform is None:
        raise _PlatformUnknown
    interface = platforms.get(platform).port(name)
    if interface is None or kind not in (None, interface.kind):
        example = platforms.get(platform).numbered_port(1)
        remedy = "name the bond as the switch does" if kind else f"name it as the switch does, such as {example}"
        raise values.Invalid(f"{name!r} is not a {kind or 'port'} on {platform}", remedy)
    return interface.interface
