"""An interface's addresses. How one is written depends on the others.

One IPv4 address is primary, and the rest are `secondary`. On an anycast gateway, an address that belongs to this
switch alone has `use-bia`.
"""

import re
from collections.abc import Iterable

from fabric.model import facts as f
from fabric.model.ip import Ip, parse_address
from fabric.platforms.common.config_tree import Line, discard, find
from fabric.platforms.common.syntax import ip

ANYCAST = "fabric forwarding mode anycast-gateway"
_ADDRESS = re.compile(r"ip(?:v6)? address ([0-9a-fA-F:.]+/[0-9]+)(?: .*)?")
_ROLES = ("secondary", "use-bia")


def is_primary(text: str) -> bool:
    """Tells whether a line gives an interface its primary IPv4 address."""
    return text.startswith("ip address ") and _ADDRESS.fullmatch(text) is not None and not is_secondary(text)


def is_secondary(text: str) -> bool:
    """Tells whether a line gives an interface a further IPv4 address."""
    return text.startswith("ip address ") and "secondary" in text.split()


def arrange(interface: Line, addresses: Iterable[f.Address], primary: tuple[Ip, int] | None) -> None:
    """Gives each address that an interface's section has the words of its role. `primary` keeps its own if it can."""
    wanted = {(fact.address, fact.length): fact for fact in addresses if fact.kind != "virtual"}
    anycast = any(fact.kind == "anycast" for fact in wanted.values())
    candidates = [key for key, fact in wanted.items() if key[0].family == 4 and anycast == (fact.kind == "anycast")]
    if primary not in candidates:
        primary = next(iter(candidates), None)
    for line in interface.children:
        key = _address_of(line.text)
        if key is None or key not in wanted:
            continue
        roles = ["secondary"] if key[0].family == 4 and key != primary else []
        if anycast and wanted[key].kind == "own":
            roles.append("use-bia")
        words = line.text.split()
        if [word for word in words if word in _ROLES] != roles:
            line.text = " ".join((*words[:3], *roles, *(word for word in words[3:] if word not in _ROLES)))
    if not anycast:
        discard(interface, ANYCAST)


def add(interface: Line, fact: f.Address) -> None:
    """Adds the lines of an address. `arrange` then gives it its role."""
    interface.children.append(Line(0, line_of(fact)))
    if fact.kind == "anycast" and not find(interface, ANYCAST):
        interface.children.append(Line(0, ANYCAST))


def line_of(fact: f.Address) -> str:
    """Returns the line of an address, without its role."""
    return f"{ip(fact.address.family)} address {fact.address}/{fact.length}"


def primary_of(interface: Line) -> tuple[Ip, int] | None:
    """Returns an interface's primary IPv4 address and its prefix length, if it has one."""
    return next((_address_of(line.text) for line in interface.children if is_primary(line.text)), None)


def _address_of(text: str) -> tuple[Ip, int] | None:
    written = _ADDRESS.fullmatch(text)
    try:
        return parse_address(written[1]) if written else None
    except ValueError:
        return None
