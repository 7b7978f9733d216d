"""The day-0 state of a twin or a lab switch: an eBGP underlay and an EVPN overlay, with no tenants."""

from fabric.model.underlay import Underlay
from fabric.platforms.common.config_tree import Line, section
from fabric.platforms.common.syntax import underlay_peers
from fabric.platforms.linux.build import JUMBO
from fabric.platforms.linux.rules import EVPN
from fabric.platforms.linux.state import FORWARDING, NOWHERE, KernelLink, State
from fabric.platforms.linux.twin import Machine

_VERSION = "frr version 8.4"


def bare() -> Machine:
    """Return a switch with only a loopback, on which the tenant layer alone is rendered."""
    return Machine(State({"lo": KernelLink("lo", kind="loopback")}), Line(0, "", [Line(0, _VERSION)]))


def day0(underlay: Underlay) -> Machine:
    """Build a switch as it is before any tenant is pushed to it. Its router ID is its VTEP address too."""
    machine = bare()
    links = machine.kernel.links
    links["lo"].addresses[underlay.router_id, 32] = NOWHERE
    machine.kernel.sysctls = dict.fromkeys(FORWARDING, (1, NOWHERE))
    for uplink in underlay.uplinks:
        links[uplink.port] = KernelLink(uplink.port, addresses={(uplink.address, 31): NOWHERE}, mtu=JUMBO)
    for bond, members in underlay.bonds:
        links[bond] = KernelLink(bond, kind="bond")
        links |= {member: KernelLink(member, master=bond) for member in members}

    neighbors: list[str] = []
    for address, (group, asn) in underlay_peers(underlay).items():
        neighbors += (f"neighbor {address} remote-as {asn}", f"neighbor {address} peer-group {group}")
    evpn = ["neighbor OVERLAY activate"]
    if underlay.vtep:
        evpn.append("advertise-all-vni")
    router = f"router bgp {underlay.asn}"
    sections = {
        (): ["frr defaults datacenter", f"hostname {underlay.name}", "service integrated-vtysh-config"],
        (router,): [
            f"bgp router-id {underlay.router_id}",
            "no bgp default ipv4-unicast",
            # A lab on a busy machine would miss the usual 9 seconds.
            "timers bgp 20 60",
            "neighbor OVERLAY peer-group",
            "neighbor OVERLAY ebgp-multihop 3",
            # Or FRR 8.4 wants a connected route to a peer that called it, and drops a neighbouring leaf's routes.
            "neighbor OVERLAY disable-connected-check",
            f"neighbor OVERLAY update-source {underlay.router_id}",
            "neighbor OVERLAY timers connect 2",
            "neighbor UNDERLAY peer-group",
            "neighbor UNDERLAY timers connect 2",
            *neighbors,
        ],
        (router, "address-family ipv4 unicast"): [f"network {underlay.router_id}/32", "neighbor UNDERLAY activate"],
        (router, EVPN): evpn,
    }
    for path, lines in sections.items():
        section(machine.frr, *path).children += (Line(0, text) for text in lines)
    return machine
