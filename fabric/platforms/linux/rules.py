"""How FRR orders, replaces and negates the lines of its config."""

from fabric.platforms.common.differ import EVERY_LINE, TOP, Lines, Rules
from fabric.platforms.common.layout import Layout, Order

EVPN = "address-family l2vpn evpn"
_HEADERS = ("vrf ", "interface ", "router ", "address-family ipv4", "address-family ipv6", EVPN, "route-map ")
_LEAK = "import vrf (?!route-map )"

RULES = Rules(
    settings=(
        "rd(?= )",
        r"neighbor \S+ (?:remote-as|maximum-prefix|password|description)",
        "import vrf route-map",
        "advertise ipv[46] unicast",
        "match ip(?:v6)? address prefix-list",
    ),
    split_settings=(r"(neighbor \S+ (?:route-map|prefix-list)) \S+ (in|out)", r"(route-map \S+) (?:permit|deny) (\d+)"),
    negations={r"neighbor \S+ (?:password|description)": "no {}", "advertise ipv[46] unicast": "no {}"},
    # A VRF or a BGP instance is only emptied of what keeps FRR from deleting it. It goes in step with the kernel's VRF.
    permanent=(Lines("address-family ", "vrf ", "router bgp "), Lines("interface ", under=TOP)),
    emptied={Lines("address-family ", "vrf ", "interface "): EVERY_LINE, Lines("router bgp "): Lines("import vrf")},
    sections=(Lines(*_HEADERS, under=TOP), Lines("vni ", under=EVPN)),
    implicit=(Lines("address-family "),),
    # A VNI comes after its route targets and goes before them, or it would get automatic ones.
    late=(Lines("vrf "),),
    # What lets routes in comes after its filters, and goes before them.
    removal_phases={Lines(_LEAK, "bgp listen range "): -1, Lines("no bgp default "): 1},
    addition_phases={Lines(_LEAK, r"neighbor \S+ activate"): 1, Lines("bgp listen range "): 2},
)

LAYOUT = Layout(
    indent=" ",
    orders={"": Order(*_HEADERS, numbered=False)},
    endings={"vrf": "exit-vrf", "address-family": "exit-address-family", "vni": "exit-vni"},
)
