"""Interface names, as EOS abbreviates and prints them."""

import re
from functools import lru_cache

from fabric.model.facts import Interface, InterfaceKind

_NAME = re.compile(r"([A-Za-z-]{2,}) ?([0-9]{1,5}(?:/[0-9]{1,4}){0,2})(?:\.([0-9]{1,9}))?")
_KINDS: dict[str, InterfaceKind] = {
    "Ethernet": "port",
    "Port-Channel": "bond",
    "Vlan": "svi",
    "Loopback": "loopback",
    "Management": "management",
}


@lru_cache(maxsize=16384)
def interface(name: str) -> Interface:
    match = _NAME.fullmatch(name)
    typed = match[1].lower() if match else "?"
    full = next((full for full in _KINDS if full.lower().startswith(typed)), None)
    if match is None or full is None:
        raise ValueError(f"{name!r} is not an interface that fabctl knows")
    base = full + "/".join(str(int(part)) for part in match[2].split("/"))
    if match[3]:
        return Interface(f"{base}.{int(match[3])}", "subinterface", parent=base)
    return Interface(base, _KINDS[full], vlan=int(match[2]) if full == "Vlan" else None)


def canonical(name: str) -> str:
    return interface(name).interface


def expand(names: str) -> list[str]:
    """`Et1-2,5,Po3` as four interfaces. A range counts in the last number."""
    expanded: list[str] = []
    kind = ""
    for part in names.split(","):
        match = re.fullmatch(r"([A-Za-z][A-Za-z-]+)?((?:\d+[/.])*)(\d{1,4})(?:-(\d{1,4}))?", part)
        if match is None:
            raise ValueError(f"{part!r} is not a range of interfaces")
        kind = match[1] or kind
        numbers = range(int(match[3]), int(match[4] or match[3]) + 1)
        expanded += (canonical(f"{kind}{match[2]}{number}") for number in numbers)
    return expanded
