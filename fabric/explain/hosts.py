"""The two ends of a question, from the cabling: their ports, and whose each is."""

from typing import NamedTuple

from fabric.errors import InputError, Problem, closest, require_known
from fabric.intent.adapters import Hca
from fabric.intent.cabling import Nic
from fabric.intent.design import Design, Tenant
from fabric.intent.gpus import NvlinkGpu
from fabric.model.text import listed


class AskedHost(NamedTuple):
    """A host, or one port of it."""

    label: str
    name: str
    nics: list[Nic]
    hcas: list[Hca]
    gpus: list[NvlinkGpu]


def find(design: Design, source: str, destination: str) -> tuple[AskedHost, AskedHost]:
    """Look up the two ends in the cabling. Raise InputError if one is unknown, or if they are not two ends."""
    one, other = _find(design, source, "SRC"), _find(design, destination, "DST")
    if one.name == other.name and (one == other or one.name in (source, destination) or one.gpus or other.gpus):
        remedy = "name two hosts, or two NICs as host:nic; `fabctl verify` judges the GPUs inside a server"
        raise InputError(Problem("DST", None, f"both ends are on {one.name}", remedy))
    return one, other


def _find(design: Design, label: str, where: str) -> AskedHost:
    cabling, name = design.inventory.cabling, label.partition(":")[0]
    known = {*cabling.hosts, *cabling.adapters, *cabling.trays}
    if name not in known and name in design.tenants:
        hosts = listed(design.inventory.owners[name].hosts, 3)
        raise InputError(Problem(where, None, f"{name} is a tenant, and no host", f"name one of its hosts: {hosts}"))
    if name in design.inventory.devices.keys() - known or name in design.inventory.managers:
        close = closest(name, known - {name})
        example = f", such as {close}" if close else ""
        remedy = f"name a host of cabling.csv{example}"
        raise InputError(Problem(where, None, f"{name} is a device of the fabric, and no host", remedy))
    require_known([name], known, "host", where, "name a host of cabling.csv")
    # The cabling has a BMC as a NIC of its server, so it may be asked for as that.
    for host in (host for host in cabling.hosts if host.startswith(f"{name}/")):
        if nics := [nic for nic in cabling.hosts[host] if label == f"{name}:{nic.name}"]:
            return AskedHost(nics[0].label, host, nics, [], [])
    ports = cabling.ports_of(name)
    if label != name:
        labels = [port.label for port in ports]
        require_known([label], labels, "port", where, f"use one of: {', '.join(labels)}")
        ports = [port for port in ports if port.label == label]
    nics = [port for port in ports if isinstance(port, Nic)]
    hcas = [port for port in ports if isinstance(port, Hca)]
    gpus = [port for port in ports if isinstance(port, NvlinkGpu)]
    return AskedHost(label, name, nics, hcas, gpus)


def owner(design: Design, label: str) -> Tenant | None:
    """Return the tenant that has a port, if one does."""
    return design.tenants.get(design.inventory.holders.get(label, ""))
