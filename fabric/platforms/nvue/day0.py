"""The day-0 config of a twin or a lab switch: an eBGP underlay and an EVPN overlay, with no tenants."""

from collections.abc import Iterator

from fabric.model.underlay import Underlay
from fabric.platforms.common.syntax import underlay_peers
from fabric.platforms.nvue import dpu
from fabric.platforms.nvue.config import Config
from fabric.platforms.nvue.dialect import NEW, OLD, Dialect
from fabric.platforms.nvue.names import BRIDGE, DPU_PORT, LOOPBACK, PEER_LINK

# NVIDIA keeps 44:38:39:ff:00:00 and above for MLAG pairs and Ethernet segments.
_SEGMENT_MAC = "44:38:39:ff:ff:01"


def day0(underlay: Underlay) -> Config:
    """Build the config that a switch or a DPU has before any tenant is pushed to it."""
    is_dpu = any(DPU_PORT.fullmatch(uplink.port) for uplink in underlay.uplinks)
    config = Config(dpu.as_comments(dpu.RESTRICTED).splitlines() if is_dpu else ())
    config.edit("set", [tuple(setting.split()) for setting in _settings(underlay, OLD if is_dpu else NEW)])
    return config


def _settings(underlay: Underlay, words: Dialect) -> Iterator[str]:
    on, address = words.on, f"{words.ip(4)} address"
    yield f"system hostname {underlay.name}"
    yield f"interface {LOOPBACK} type loopback"
    yield f"interface {LOOPBACK} {address} {underlay.router_id}/32"
    for uplink in underlay.uplinks:
        yield from (f"interface {uplink.port} type swp", f"interface {uplink.port} {address} {uplink.address}/31")
    if underlay.vtep:
        yield from (f"evpn {on}", f"nve vxlan {on}", f"nve vxlan arp-nd-suppress {words.yes}", f"router vrr {on}")
        yield f"nve vxlan source address {underlay.router_id if underlay.pairing else underlay.vtep}"
        if not underlay.pairing:
            yield f"interface {LOOPBACK} {address} {underlay.vtep}/32"
    yield from _bonds(underlay, words)
    yield from _bgp(underlay, on, words.off)


def _bonds(underlay: Underlay, words: Dialect) -> Iterator[str]:
    on, numbers = words.on, dict(underlay.shared_bonds)
    for bond, members in underlay.bonds:
        yield f"interface {bond} type bond"
        yield from (f"interface {bond} bond member {member}" for member in members)
        if bond in numbers and not underlay.pairing:
            segment = f"interface {bond} evpn multihoming segment"
            yield from (
                f"{segment} {on}",
                f"{segment} local-id {numbers[bond]}",
                f"{segment} mac-address {_SEGMENT_MAC}",
            )
        elif bond in numbers:
            number = numbers[bond] % 65535 + 1
            yield from (f"interface {bond} bond mlag {on}", f"interface {bond} bond mlag id {number}")
    if numbers and not underlay.pairing:
        yield f"evpn multihoming {on}"
        yield from (f"interface {uplink.port} evpn multihoming uplink {words.yes}" for uplink in underlay.uplinks)
    if underlay.pairing and underlay.vtep:
        mac = f"44:38:39:ff:{underlay.vtep.value >> 8 & 0x7F:02x}:{underlay.vtep.value & 0xFF:02x}"
        yield from (f"interface {PEER_LINK} type peerlink", f"interface {PEER_LINK} bridge domain {BRIDGE}")
        yield from (f"interface {PEER_LINK} bond member {port}" for port in underlay.pairing.ports)
        yield from (
            f"mlag {on}",
            "mlag peer-ip linklocal",
            f"mlag mac-address {mac}",
            f"system global anycast-mac {mac}",
        )
        if underlay.pairing.peer_router_id:
            yield f"mlag backup {underlay.pairing.peer_router_id}"
        yield f"nve vxlan mlag shared-address {underlay.vtep}"


def _bgp(underlay: Underlay, on: str, off: str) -> Iterator[str]:
    yield f"router bgp {on}"
    yield f"router bgp autonomous-system {underlay.asn}"
    yield f"router bgp router-id {underlay.router_id}"
    loopbacks = [address for address in (underlay.router_id, underlay.vtep) if address]
    settings = [
        on,
        f"address-family ipv4-unicast {on}",
        *(f"address-family ipv4-unicast network {address}/32" for address in loopbacks),
        f"address-family l2vpn-evpn {on}",
        f"peer-group OVERLAY address-family ipv4-unicast {off}",
        f"peer-group OVERLAY address-family l2vpn-evpn {on}",
        "peer-group OVERLAY multihop-ttl 3",
        f"peer-group OVERLAY update-source {underlay.router_id}",
        f"peer-group UNDERLAY address-family ipv4-unicast {on}",
    ]
    for address, (group, asn) in underlay_peers(underlay).items():
        neighbor = f"neighbor {address}"
        settings += (f"{neighbor} type numbered", f"{neighbor} peer-group {group}", f"{neighbor} remote-as {asn}")
    yield from (f"vrf default router bgp {setting}" for setting in settings)
