"""The files of two leaves with the tenants red and blue, in each way in which ifupdown2 can bridge them."""

CUMULUS, DEBIAN = 'NAME="Cumulus Linux"\nID=cumulus-linux\n', "ID=debian\n"
BASE = """auto lo
iface lo inet loopback
    address 10.0.0.{own}/32
    vxlan-local-tunnelip 10.0.0.{own}
auto swp51
iface swp51
    address 10.9.0.{own}/30
auto red
iface red
    vrf-table auto
auto blue
iface blue
    vrf-table auto
"""
ACCESS = """auto swp1
iface swp1
    bridge-access 10
auto swp2
iface swp2
    bridge-access 20
auto vlan10
iface vlan10
    address 10.1.0.{own}/24
    address-virtual 02:00:00:00:00:01 10.1.0.254/24
    vlan-raw-device bridge
    vrf red
auto bridge.20
iface bridge.20
    address 10.2.0.{own}
    netmask 255.255.255.0
    vrf blue
"""
BRIDGE = "auto bridge\niface bridge\n    bridge-vlan-aware yes\n    bridge-vids 10 20\n    bridge-ports glob swp1-2\n"


def tunnel(vni, more=""):
    return f"auto vni{vni}\niface vni{vni}\n    vxlan-id {vni}\n    bridge-learning off\n{more}"


def l3_svis(bridge):
    stanza = "auto l3{0}\niface l3{0}\n    vlan-id {1}\n    vlan-raw-device {2}\n    vrf {0}\n"
    return stanza.format("red", 901, bridge) + stanza.format("blue", 902, bridge)


def plain_bridge(name, ports, vrf, more=""):
    return f"auto {name}\niface {name}\n    bridge-ports {ports}\n    vrf {vrf}\n{more}"


LAYOUTS = {
    "vlan-aware": ACCESS
    + l3_svis("bridge")
    + "".join(
        tunnel(vni, f"    bridge-access {vlan}\n") for vlan, vni in ((10, 110), (20, 120), (901, 5001), (902, 5002))
    )
    + BRIDGE
    + "    bridge-ports vni110 vni120 \\\n        vni5001 vni5002\n",
    "single device": ACCESS
    + l3_svis("br_l3vni")
    + "auto vxlan48\niface vxlan48\n    bridge-vlan-vni-map 10=110 20=120\n    bridge-learning off\n"
    + "auto vxlan99\niface vxlan99\n    bridge-vlan-vni-map 901-902=5001-5002\n    bridge-learning off\n"
    + "auto br_l3vni\niface br_l3vni\n    bridge-ports vxlan99\n    bridge-vlan-aware yes\n"
    + BRIDGE
    + "    bridge-ports vxlan48\n",
    "traditional": "".join(map(tunnel, (110, 120, 5001, 5002)))
    + plain_bridge("br10", "swp1 vni110", "red", "    address 10.1.0.{own}/24\n")
    + plain_bridge("br20", "swp2 vni120", "blue", "    address 10.2.0.{own}/24\n")
    + plain_bridge("brred", "vni5001", "red")
    + plain_bridge("brblue", "vni5002", "blue"),
}
FRR = """hostname leaf{own}
vrf red
 vni 5001
exit-vrf
vrf blue
 vni 5002
exit-vrf
router bgp 65000
 neighbor 10.9.0.{peer} remote-as internal
 network 10.0.0.{own}/32
 address-family l2vpn evpn
  neighbor 10.9.0.{peer} activate
  advertise-all-vni
 exit-address-family
router bgp 65000 vrf red
 address-family ipv4 unicast
  redistribute connected
 exit-address-family
 address-family l2vpn evpn
  advertise ipv4 unicast
 exit-address-family
router bgp 65000 vrf blue
 address-family ipv4 unicast
  redistribute connected
 exit-address-family
 address-family l2vpn evpn
  advertise ipv4 unicast
 exit-address-family
"""
INTERFACES, FRR_CONF = "etc/network/interfaces", "etc/frr/frr.conf"


def files(own=1, layout="vlan-aware", release=CUMULUS):
    texts = {INTERFACES: BASE + LAYOUTS[layout], FRR_CONF: FRR, "etc/os-release": release}
    return {path: text.format(own=own, peer=3 - own) for path, text in texts.items() if text}
