"""The day-0 config of a twin or a lab switch: an eBGP underlay and an EVPN overlay, with no tenants."""

from fabric.model.underlay import Pairing, Underlay
from fabric.platforms.common.syntax import underlay_peers

_MLAG_VLAN = 4094
_PEER_LINK = "Port-Channel2000"


def day0(underlay: Underlay) -> str:
    """Write the config that a switch has before any tenant: loopbacks, uplinks, the VTEP, shared bonds and BGP."""
    rows = [
        "service routing protocols model multi-agent",
        f"hostname {underlay.name}",
        "ip routing",
        "interface Loopback0",
        f" ip address {underlay.router_id}/32",
    ]
    for uplink in underlay.uplinks:
        rows += [f"interface {uplink.port}", " mtu 9214", " no switchport", f" ip address {uplink.address}/31"]
    if underlay.vtep:
        rows += [
            "ipv6 unicast-routing",
            "ip virtual-router mac-address 00:1c:73:00:00:99",
            "interface Loopback1",
            f" ip address {underlay.vtep}/32",
            "interface Vxlan1",
            " vxlan source-interface Loopback1",
            " vxlan udp-port 4789",
        ]
    segments = dict(underlay.shared_bonds)
    for bond, members in underlay.bonds:
        if underlay.pairing:
            rows += _bond(bond, members, [f" mlag {_number(bond)}"])
        else:
            rows += _bond(bond, members, _ethernet_segment(segments[bond]) if bond in segments else [])
    if underlay.pairing:
        rows += _mlag(underlay.pairing)
    return "\n".join(rows + _bgp(underlay))


def for_containerlab(config: str) -> str:
    """Add an account and the management port to a start-up config, as it replaces containerlab's own."""
    access = (
        "username admin privilege 15 secret admin",
        "aaa authorization exec default local",
        "interface {{ .MgmtIntf }}",
        "   ip address {{ .MgmtIPv4Address }}/{{ .MgmtIPv4PrefixLength }}",
    )
    return config.removesuffix("end\n") + "\n".join((*access, "end\n"))


def _number(bond: str) -> str:
    return bond.removeprefix("Port-Channel")


def _bond(bond: str, members: tuple[str, ...], lines: list[str]) -> list[str]:
    rows = [f"interface {bond}", *lines]
    for member in members:
        rows += [f"interface {member}", f" channel-group {_number(bond)} mode active"]
    return rows


def _ethernet_segment(number: int) -> list[str]:
    """Make a bond all-active by EVPN multihoming. Its host sees one LACP system on all the switches."""
    octets = b"\x02\x1c" + number.to_bytes(4)
    return [
        " evpn ethernet-segment",
        f"  identifier 0000:0000:{octets.hex(':', 2)}",
        f"  route-target import {octets.hex(':')}",
        f" lacp system-id {octets.hex('.', 2)}",
    ]


def _mlag(pairing: Pairing) -> list[str]:
    own, other = (0, 1) if pairing.first else (1, 0)
    return [
        f"no spanning-tree vlan-id {_MLAG_VLAN}",
        f"vlan {_MLAG_VLAN}",
        " trunk group MLAG",
        *_bond(_PEER_LINK, pairing.ports, [" switchport mode trunk", " switchport trunk group MLAG"]),
        f"interface Vlan{_MLAG_VLAN}",
        " no autostate",
        f" ip address 169.254.255.{own}/31",
        "mlag configuration",
        f" domain-id {pairing.domain}",
        f" local-interface Vlan{_MLAG_VLAN}",
        f" peer-address 169.254.255.{other}",
        f" peer-link {_PEER_LINK}",
    ]


def _bgp(underlay: Underlay) -> list[str]:
    rows = [
        f"router bgp {underlay.asn}",
        f" router-id {underlay.router_id}",
        " no bgp default ipv4-unicast",
        " maximum-paths 64",
        " neighbor OVERLAY peer group",
        " neighbor OVERLAY next-hop-unchanged",
        " neighbor OVERLAY update-source Loopback0",
        " neighbor OVERLAY ebgp-multihop 3",
        " neighbor OVERLAY send-community",
        " neighbor OVERLAY maximum-routes 0",
        " neighbor UNDERLAY peer group",
    ]
    for address, (group, asn) in underlay_peers(underlay).items():
        rows += [f" neighbor {address} peer group {group}", f" neighbor {address} remote-as {asn}"]
    return [
        *rows,
        " address-family evpn",
        "  neighbor OVERLAY activate",
        " address-family ipv4",
        "  neighbor UNDERLAY activate",
        *(f"  network {address}/32" for address in (underlay.router_id, underlay.vtep) if address),
    ]
