"""The names of interfaces and VRFs on Cumulus Linux and HBN."""

import re
from collections.abc import Iterable

from fabric.model.facts import Fact, Interface, InterfaceFact
from fabric.model.ip import parse_ip, parse_prefix

BRIDGE = "br_default"
LOOPBACK, PEER_LINK, MANAGEMENT_VRF = "lo", "peerlink", "mgmt"
# An empty VRF for the untagged side of a gateway's port, which would else be in the underlay.
DEAD_END = "fabctl-untagged"
# An extended community list, and the regular expression in it that matches only a route with no such community.
NO_TARGETS, NOTHING = "fabctl-no-targets", "^$"
BFD_PROFILE = "fabctl"
DEFAULT_MTU = 9216
LONGEST = 15
SWITCH_PORT = re.compile(r"swp[1-9][0-9]{0,2}(?:s[0-7])?")
# The uplinks, and one for each function of the host or of the DPU itself. Before HBN 2.3 they ended in `_sf`.
DPU_PORT = re.compile(r"(?:p[01]|pf[01](?:hpf|vf[0-9]{1,3}|dpu[0-9]{1,2}))_(?:if|sf)")
# Cumulus keeps the first range for its bridges, and the second for the L3 VNIs of an MLAG pair.
RESERVED_VLANS = (range(3725, 4000), range(4000, 4065), range(4094, 4095))
# The VLAN interface that NVUE makes for a VRF's VNI.
L3_VNI_INTERFACE = re.compile(r"vlan[0-9]+_l3")
_NO_VRF = re.compile(
    rf"default|mgmt|lo|none|auto|all|local|main|unspec|{PEER_LINK}|{DEAD_END}|{BRIDGE}|br_l3vni|[0-9].*"
    r"|(?:swp|eth|bond|vlan|vxlan|vni)[0-9].*"
)


def on_a_dpu(facts: Iterable[Fact]) -> bool:
    """Return whether the facts are a DPU's, which shows in the names of its ports."""
    return any(isinstance(fact, InterfaceFact) and DPU_PORT.fullmatch(fact.interface) for fact in facts)


def port(name: str) -> Interface | None:
    """Return the port or bond that a name stands for, as NVUE spells it, or None if it is neither."""
    if SWITCH_PORT.fullmatch(name.lower()) or DPU_PORT.fullmatch(name.lower()):
        return Interface(name.lower(), "port")
    name = name.lower() if name.isupper() else name[:4].lower() + name[4:]
    return Interface(name, "bond") if re.fullmatch(r"bond\w{1,11}", name, re.ASCII) else None


def svi(vlan: int) -> Interface:
    """Return the interface that routes for a VLAN."""
    return Interface(f"vlan{vlan}", "svi", vlan=vlan)


def subinterface(port: str, tag: int) -> Interface:
    """Return the subinterface of a port for one VLAN tag."""
    return Interface(f"{port}.{tag}", "subinterface", parent=port)


def policy(name: str, family: int | None = None) -> str:
    """Return the name of one of fabctl's route maps, or with `family` of a prefix list, as NVUE has it.

    NVUE allows no dot there, and a prefix list has one family. So `fabctl.a_b.in` is `fabctl_a__b_in`, with `_v4` for
    an IPv4 list.
    """
    if not name.startswith("fabctl."):
        return name
    return name.replace("_", "__").replace(".", "_") + (f"_v{family}" if family else "")


def model_policy(name: str, family: int | None = None) -> str:
    """Undo `policy`. No two of NVUE's names come out the same."""
    if name.startswith("fabctl."):
        return f"'{name}'"
    stem = name.removesuffix(f"_v{family}") if family else name
    dotted = re.sub("__?", lambda found: "." if found[0] == "_" else "_", stem)
    return dotted if policy(dotted, family) == name else name


def peer(name: str) -> str:
    """Spell a BGP neighbour's address or listen range in one way. The name of an interface or a group stays."""
    try:
        return str(parse_prefix(name) if "/" in name else parse_ip(name))
    except ValueError:
        return name


def why_no_vrf(name: str) -> str | None:
    """Return why a VRF cannot have this name, or None if it can."""
    if len(name) > LONGEST:
        return f"under NVUE a VRF is a network device, and its name has at most {LONGEST} characters"
    if _NO_VRF.fullmatch(name):
        return "under NVUE that name is kept for a port, a keyword or a routing table"
    return None


def why_no_vlan(vlan: int) -> str | None:
    """Return why a tenant cannot have this VLAN, or None if it can."""
    reserved = any(vlan in part for part in RESERVED_VLANS)
    return "Cumulus Linux keeps VLANs 3725 to 4064, and 4094, for itself" if reserved else None
