"""Which host of the cabling is the machine that the lock knows by a name and some ports. Names can be edited."""

from collections.abc import Collection, Mapping

from fabric.intent.adapters import Hca
from fabric.intent.cabling import Cabling, Nic
from fabric.intent.gpus import Link
from fabric.model.subnet import guid_text

# Between the fabric or the domain, and the GUID.
_GUID = " 0x"


def names(port: Nic | Hca | Link) -> list[str]:
    """As the lock writes them."""
    if isinstance(port, Nic):
        return list(map(str, port.carriers))
    return [f"{port.fabric if isinstance(port, Hca) else port.domain} {guid_text(port.guid)}"]


def ports(cabling: Cabling, host: str) -> list[str]:
    return [name for port in cabling.ports_of(host) for name in names(port)]


def is_guid(port: str) -> bool:
    return _GUID in port


def names_now(cabling: Cabling, known: Mapping[str, Collection[str]]) -> dict[str, str]:
    """A host that keeps its name and a port is itself. Else its GUIDs find it, or with none, its switch ports."""
    now = {host: host for host in known}
    doubtful = {host: old for host, old in known.items() if old and set(old).isdisjoint(ports(cabling, host))}
    if not doubtful:
        return now
    holder = {_bare(port): host for host in cabling.hosts for port in ports(cabling, host)}
    for host, old in doubtful.items():
        guids = [port for port in old if is_guid(port)]
        found = [holder[port] for port in map(_bare, guids or old) if port in holder]
        if not guids:
            found = [] if host in cabling.hosts else [each for each in found if each not in known]
        now[host] = max(found, key=found.count, default=host)
    return now


def _bare(port: str) -> str:
    """A GUID is the same on any fabric."""
    return port.rpartition(_GUID)[2]
