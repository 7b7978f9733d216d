"""How NX-OS orders, replaces and negates the lines of its config, and in which phase of a change each is safe."""

import re
from enum import IntEnum, auto

from fabric.platforms.common.differ import EVERY_LINE, TOP, Lines, Rules
from fabric.platforms.common.layout import Layout, Order
from fabric.platforms.nxos import acls
from fabric.platforms.nxos.temporary_filters import USE


class Phase(IntEnum):
    """One step of a change. The phases are sent in this order, and each is read back before the next."""

    COPY = auto()  # Copies of the route maps and ACLs that are in use and must change.
    CLOSE = auto()  # The copies are put to use, and the ports that change are shut.
    DETACH = auto()  # Routes, logical interfaces, VNIs and contracts go. A VNI without its targets would get `auto`.
    DEFINE = auto()  # Old targets go. New VLANs, VRFs, filters and policies come, and nothing uses them yet.
    SILENCE = auto()  # Where hosts only leave groups, their ports get their ACLs first.
    UNSELECT = auto()  # Hosts leave their groups.
    SELECT = auto()  # Hosts join their groups.
    ALLOW = auto()  # Contracts come, or get wider.
    ENFORCE = auto()  # VRFs start to enforce their contracts.
    GUARD = auto()  # Elsewhere ports get their ACLs now, and still before any VLAN.
    BIND = auto()  # Filters are put to use, and interfaces get their VLANs, VRFs and addresses.
    TARGET = auto()  # New route targets.
    ATTACH = auto()  # VNIs and routes.
    OPEN = auto()  # Interfaces come up, and guards are lifted.
    CLEAN = auto()  # What nothing uses any more.


# A guard holds traffic back. It comes before what it guards, and is lifted after that has gone.
GUARD = re.compile(
    rf"(?:im|ex)port map|route-map \S+ (?:in|out)$|{acls.BINDING.pattern}|.* [Nn]ull0|state suspend|shutdown"
)
# An attachment lets traffic or routes in. It comes after its guards, and goes first.
_ATTACHMENT = (
    rf"(?!{GUARD.pattern})"
    r"(?:vn-segment|vni \d+(?: l3)?$|member vni|ip(?:v6)? route |redistribute|neighbor |default-inf)"
)
_FIRST_WORDS = r"(?:\d+|vn-segment|mtu|name|description|channel-group|switchport (?:access|trunk \S+) vlan)(?= )"
# That of a BGP session, and not the rules for those of users.
_PASSWORD = r"password(?! (?:strength-check|secure-mode|prompt|required))"

RULES = Rules(
    settings=(
        r"hostname|name|description|state|mtu|rd|router-id|vrf member|channel-group|vn-segment|vni(?= \d+(?: l3)?$)",
        r"switchport (?:access vlan|trunk native vlan|trunk allowed vlan|mode)|encapsulation dot1q|source-interface",
        r"ip address(?= [\d./]+(?: (?:tag|route-preference) \d+)*$)|ip(?:v6)? dhcp relay source-interface",
        r"redistribute (?:direct|static) route-map|match ip(?:v6)? address prefix-list",
        rf"remote-as|inherit peer|{_PASSWORD}|maximum-prefix|(?:im|ex)port map|security enforce|\d+",
    ),
    split_settings=(
        r"(import map)(?: .*)? (evpn)",
        r"(route-map) \S+ (in|out)",
        r"(ip(?:v6)? (?:port )?(?:access-group|traffic-filter)) \S+ (in|out)",
    ),
    # An ACL's entry does not replace the one that has its number. Of the attachments, only a route map is swapped.
    not_overwritten=(Lines(r"\d", rf"(?!{USE.pattern}$){_ATTACHMENT}"),),
    negations={
        "switchport mode(?= |$)": "switchport mode access",
        "state(?= |$)": "state active",
        _FIRST_WORDS: "no {}",
        _PASSWORD: "no {}",
    },
    permanent=(Lines("evpn$"),),
    emptied={Lines("evpn$"): EVERY_LINE, Lines("vlan ", "vrf context ", under=TOP): Lines(_ATTACHMENT)},
    sections=(
        Lines("vlan ", "vrf ", "neighbor ", "member vni", "address-family", *acls.HEADERS),
        Lines("route-map ", under=TOP),
    ),
    declared=(Lines("vlan ", "vrf "),),
    # A route target without `evpn`, on its own, is read as a local leak that is passed on. It must never stand alone.
    late=(Lines("route-target(?!.* evpn$)"),),
    removal_phases={
        Lines(_ATTACHMENT): Phase.DETACH,
        Lines("vlan ", "vrf context ", "feature ", *acls.HEADERS, under=TOP): Phase.CLEAN,
        Lines("vrf ", under="router bgp"): Phase.DETACH,
        Lines(GUARD.pattern): Phase.OPEN,
        EVERY_LINE: Phase.DEFINE,
    },
    addition_phases={
        Lines(GUARD.pattern): Phase.BIND,
        Lines("route-target ", "import vrf ", "export vrf "): Phase.TARGET,
        Lines(_ATTACHMENT): Phase.ATTACH,
        Lines("no shutdown$"): Phase.OPEN,
        EVERY_LINE: Phase.DEFINE,
    },
    overwrite_phases={Lines(f"{USE.pattern}$"): Phase.BIND},
)

_TOP = Order(
    "ip access-list",
    "ipv6 access-list",
    "security-group ",
    "class-map type security",
    "policy-map type security",
    r"vlan \d",
    "ip prefix-list",
    "ipv6 prefix-list",
    "ip extcommunity-list",
    "route-map ",
    "vrf context",
    "vpc domain",
    "interface Vlan",
    "interface port-channel",
    "interface nve",
    "interface Ethernet",
    "interface mgmt",
    "interface loopback",
    "line ",
    "router ",
    "evpn$",
)
# A port is shut before all else and comes up last, so that a rendered file can be pasted.
INTERFACE = Order(
    "shutdown",
    "(?:no )?switchport$",
    "switchport mode",
    "switchport access",
    "switchport trunk native",
    "switchport trunk allowed",
    "mtu",
    "encapsulation",
    "vrf member",
    "ip (?:forward|address (?!.* secondary))",
    "ip address",
    "(?:no )?ip (?!dhcp relay)",
    "(?:no )?ipv6 (?!dhcp relay)",
    "fabric forwarding",
    "ip(?:v6)? dhcp relay source-interface",
    "ip(?:v6)? dhcp relay",
    "member vni",
    "(?:vpc|channel-group) ",
    "no shutdown",
)
_OTHER = Order(
    "vn-segment",
    "vni ",
    "security contract",
    "security enforce",
    r"\d+ ",
    "match (?!ip(?:v6)? address)",
    "set extcomm-list",
    "ip route",
    "ipv6 route",
    "rd ",
    "import map",
    "route-target import",
    "route-target export",
    "redistribute",
    "default-information",
    r"route-map \S+ in$",
    r"route-map \S+ out$",
    "maximum-prefix",
    "address-family",
    "template ",
    "neighbor ",
    "vrf ",
)
# A new session is shut before it has anything else.
_NEIGHBOR = Order("shutdown", "bfd", "inherit peer", "remote-as", "description", "password", "address-family")
LAYOUT = Layout(indent="  ", orders={"$": _TOP, "interface ": INTERFACE, "neighbor ": _NEIGHBOR, "": _OTHER})
