"""How EOS orders, replaces and negates the lines of its config."""

import re

from fabric.platforms.common.differ import EVERY_LINE, Lines, Rules
from fabric.platforms.common.layout import Layout, Order
from fabric.platforms.common.secrets import REMOVED

ADDRESS_LINES = ("ip address", "ipv6 address", "ip virtual-router address", "ipv6 virtual-router address")
PRIMARY = re.compile(r"ip address (?:virtual )?[\d./]+$")
SWITCHING = re.compile(r"switchport (?:access vlan|trunk native vlan|trunk allowed vlan|mode|trunk group \S+)")
_FIRST_WORDS = (
    r"(?:seq \d+|mtu|rd|state|encapsulation dot1q vlan|redistribute \S+|vxlan vlan \d+ flood vtep"
    r"|switchport phone vlan|route-target \S+ \S+ route-map|leak routes source-vrf \S+|ip ospf area"
    r"|network \S+|aggregate-address \S+|default-route export \S+|isis enable"
    r"|neighbor \S+ (?:description|password|maximum-routes))(?= )"
)

RULES = Rules(
    settings=(
        r"hostname|name|description|state|mtu|rd(?! evpn)|router-id|vrf(?= \S+$)|seq \d+|\d+|channel-group",
        r"switchport (?:access vlan|trunk native vlan|trunk allowed vlan|mode|phone vlan)|encapsulation dot1q vlan",
        r"ip address(?= [\d./]+$)|ip address virtual(?= [\d./]+$)",
        r"vxlan (?:vlan \d+|vrf \S+) vni|vxlan (?:vlan \d+ )?flood vtep|vxlan source-interface",
        r"redistribute \S+|match ip(?:v6)? address prefix-list|route-target \S+ \S+ route-map",
        r"leak routes source-vrf \S+|neighbor \S+ (?:remote-as|peer group(?= )|description|password|maximum-routes)",
    ),
    # A session is committed as a whole, so negating first costs nothing.
    not_overwritten=(EVERY_LINE,),
    erases={Lines("vrf ", under="interface "): Lines(*ADDRESS_LINES)},
    negations={SWITCHING.pattern: "no {}", _FIRST_WORDS: "no {}"},
    # EOS prints `no ip routing` for a VRF that does not route. The line goes with the VRF, or when routing begins.
    permanent=(Lines(r"interface Ethernet[\d/]+$", "no ip routing"),),
    opaque=(Lines(f".*{re.escape(REMOVED)}"),),
    # A port comes up only when all else is back.
    negated_last=(Lines("shutdown$"),),
)

# The order of a change. What is referred to comes before what refers to it, and removal goes the other way round.
SECTION_ORDER = Order(
    "vlan ",
    "vrf ",
    "ip routing",
    "ipv6 unicast",
    "ip prefix",
    "ipv6 prefix",
    "ip extcommunity-list",
    "route-map",
    "ip access-list",
    "ipv6 access-list",
    "interface(?! Vxlan1)",
    "interface Vxlan1",
    "ip route ",
    "ipv6 route ",
    "router ",
)
# On an interface, the mode comes before the VRF, which erases addresses, and a port comes up last.
INTERFACE_ORDER = Order(
    "shutdown",
    "no ip.* (?:secondary$|virtual-router )",
    "no ip",
    "no vrf",
    "no switchport ",
    "no switchport",
    "switchport access",
    "switchport trunk",
    "switchport",
    "mtu",
    "encapsulation",
    "vrf",
    "ip(?!.* (?:secondary$|virtual-router ))",
    "ip",
    "no shutdown",
)
# A peer group is there before its settings and its listen ranges, and goes after them.
BGP_ORDER = Order(r"neighbor \S+ peer group$", r"(?!no neighbor \S+ peer group$)", "no ")

# The order in which EOS prints.
_TOP = Order(
    r"vlan \d",
    "vrf ",
    "interface Port-Channel",
    "interface Ethernet",
    "interface Loopback",
    "interface Management",
    "interface Vlan",
    "interface Vxlan",
    "ip virtual-router",
    "ip routing",
    "ip prefix-list",
    "ipv6 prefix-list",
    "ipv6 unicast-routing",
    "mlag configuration",
    "ip route ",
    "ipv6 route ",
    "route-map ",
    "router ",
)
_INTERFACE = Order(
    "shutdown",
    "mtu",
    "switchport access",
    "switchport trunk native",
    "switchport trunk allowed",
    "switchport mode",
    "no switchport",
    "encapsulation",
    "vrf",
    r"ip address \S+$",
    r"ip address \S+ secondary",
    "ip helper-address",
    "ipv6 dhcp relay destination",
    "ipv6 enable",
    r"ipv6 address \S+$",
    r"ip address virtual \S+$",
    "ip address virtual",
    "ipv6 address virtual",
    "ipv6 nd managed-config-flag",
    "ip virtual-router",
    "ipv6 virtual-router",
    "vxlan vlan",
    "vxlan vrf",
)
LAYOUT = Layout(
    indent="   ",
    orders={
        "$": _TOP,
        "interface ": _INTERFACE,
        "router bgp ": Order(r"vlan \d", "vlan-aware-bundle", "address-family", "vrf "),
        "vlan |vrf ": Order("rd ", "route-target (?:both|import)", "route-target export", "redistribute", "address-f"),
        ".* prefix-list ": Order("seq "),
    },
    separator="!",
)
