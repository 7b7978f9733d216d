"""The switch's own services that pass on what tenants send: DHCP relays, sFlow and telemetry."""

from fabric.model import facts as f
from fabric.platforms.nvue import names, parse_relays
from fabric.platforms.nvue.nodes import Settings


def read(settings: Settings) -> None:
    """Add the collectors, and the DHCP relays. The interfaces must have been read."""
    root = settings.root
    for export in root.each("telemetry", "ipfix"):
        settings.state(f.Collector(export.key, "telemetry"), export)
    if not root.each("relay", "relay6", "sflow"):
        return
    vrfs = _vrfs_of_interfaces(settings)
    parse_relays.read(settings, vrfs)
    for collector in root.each("sflow"):
        port = collector.given("interface")
        vrf = vrfs.get(port.key) if port else f.DEFAULT_VRF
        if vrf:
            settings.state(f.Collector(vrf, collector.key), collector, also=[port])
        else:
            settings.doubt(collector)


def _vrfs_of_interfaces(settings: Settings) -> dict[str, str | None]:
    """Map each interface to its VRF. A port of the bridge has None: a socket on it hears every VLAN."""
    facts = settings.device.facts
    vrfs: dict[str, str | None] = {names.LOOPBACK: f.DEFAULT_VRF, "eth0": names.MANAGEMENT_VRF}
    vrfs |= {fact.interface: f.DEFAULT_VRF for fact in facts if isinstance(fact, f.Interface)}
    vrfs |= {fact.interface: fact.vrf for fact in facts if isinstance(fact, f.InVrf)}
    vrfs |= {fact.interface: None for fact in facts if isinstance(fact, f.Switchport | f.BondMember | f.TagsOnly)}
    for vrf in settings.root.each("vrf"):
        vrfs[vrf.key] = vrf.key
        if (evpn := vrf.feature("evpn")) and (vlan := evpn.value("vlan")):
            vrfs[f"vlan{vlan}_l3"] = vrf.key
    return vrfs
