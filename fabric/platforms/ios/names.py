"""Interface and VRF names, as IOS abbreviates and prints them."""

import re

from fabric.model.facts import DEFAULT_VRF, InterfaceKind
from fabric.platforms.common.interface_names import InterfaceNames

# An abbreviation means the first that it fits.
_PORTS = (
    "Ethernet",
    "FastEthernet",
    "GigabitEthernet",
    "TenGigabitEthernet",
    "TwoGigabitEthernet",
    "TwentyFiveGigE",
    "FiveGigabitEthernet",
    "FiftyGigE",
    "FortyGigabitEthernet",
    "FourHundredGigE",
    "HundredGigE",
    "AppGigabitEthernet",
    "Serial",
)
_KINDS: dict[str, InterfaceKind] = {
    "Port-channel": "bond",
    "Vlan": "svi",
    "Loopback": "loopback",
    **dict.fromkeys((*_PORTS, "vasileft", "vasiright"), "port"),
}
NAMES = InterfaceNames(r"([A-Za-z][A-Za-z-]*) ?([0-9]{1,10}(?:/[0-9]{1,3}){0,3})(?:\.([0-9]{1,10}))?", _KINDS)
interface, canonical = NAMES.interface, NAMES.canonical
# The out-of-band ports, and the VRFs that IOS-XE fixes them in.
MANAGEMENT_PORTS = ("GigabitEthernet0", "GigabitEthernet0/0", "FastEthernet0", "FastEthernet1")
MANAGEMENT_VRFS = ("Mgmt-vrf", "Mgmt-intf", "mgmtVrf")


def vrf(name: str) -> str:
    """Checks a VRF's name. On IOS, one that is called `default` is not the global table."""
    if name == DEFAULT_VRF:
        raise ValueError("the model has that name for the global table")
    return name


def other_end(name: str) -> str | None:
    """Names the other interface of a VASI pair, which is a cable inside the router."""
    for side, other in (("vasileft", "vasiright"), ("vasiright", "vasileft")):
        if name.startswith(side):
            return other + name.removeprefix(side)
    return None


def expand(written: str) -> list[str]:
    """Reads a list such as `Gi1/0/1 - 4 , Gi1/0/7` as its interfaces."""
    found: list[str] = []
    for part in written.split(","):
        match = re.fullmatch(r"(.*?)([0-9]{1,4})(?: ?- ?([0-9]{1,4}))?", part.strip())
        if match is None or int(match[3] or match[2]) < int(match[2]):
            raise ValueError(f"{part!r} is not a range of interfaces")
        found += (canonical(f"{match[1]}{number}") for number in range(int(match[2]), int(match[3] or match[2]) + 1))
    return found
