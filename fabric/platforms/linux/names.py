"""The names that fabctl gives to network devices, and those that it leaves to ports and VRFs."""

import re

from fabric.model.facts import Interface

BRIDGE = "br-fabctl"
# Every leaf's gateways answer with this locally administered address.
ANYCAST_MAC = "02:fa:bc:00:00:01"
LONGEST = 15
MANAGEMENT_PORT = "eth0"
_TAKEN = re.compile(rf"lo|eth0|all|default|{BRIDGE}|(?:vlan|vni|brvni)[0-9]+")
# ifupdown2 keeps the names of the kernel's own tables, and takes the others for ports and bonds.
_NO_VRF = re.compile(r"local|main|unspec|none|glob|regex|[0-9]+|(?:swp|eth|bond|en[ospx])[0-9].*")


def port(name: str) -> Interface | None:
    """Return the port or bond that a name stands for, or None if no port can have that name."""
    # A sheet may have put a usual name into capitals. One such as enP5p1s0 has capitals of its own.
    if (name.isupper() or name[1:].islower()) and re.match(r"(?:swp|eth|bond|en[ospx])[0-9]", name.lower()):
        name = name.lower()
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*[0-9][a-z0-9]*", name) or len(name) > LONGEST or _TAKEN.fullmatch(name):
        return None
    return Interface(name, "bond" if name.startswith("bond") else "port")


def svi(vlan: int) -> Interface:
    """Return the interface that routes for a VLAN."""
    return Interface(f"vlan{vlan}", "svi", vlan=vlan)


def subinterface(port: str, tag: int) -> Interface:
    """Return the subinterface of a port for one VLAN tag."""
    return Interface(f"{port}.{tag}", "subinterface", parent=port)


def tunnel(vni: int) -> str:
    """Return the name of a VNI's VXLAN device."""
    return f"vni{vni}"


def tunnel_bridge(vni: int) -> str:
    """Return the name of the bridge that joins an L3 VNI's VXLAN device to its VRF."""
    return f"brvni{vni}"


def why_no_vrf(name: str) -> str | None:
    """Return why a VRF cannot have this name, or None if it can."""
    if len(name) > LONGEST:
        return f"on Linux a VRF is a network device, and its name has at most {LONGEST} characters"
    if _TAKEN.fullmatch(name) or _NO_VRF.fullmatch(name):
        return "on Linux that name is kept for a port, a device of fabctl's or a routing table"
    return None
