"""The kernel's network devices, as facts. `kernel.py` and `ifupdown.py` both describe them in these terms."""

from dataclasses import dataclass, field

from fabric.model import facts as f
from fabric.model.device import Port, Source
from fabric.model.ip import Ip
from fabric.platforms.reader import Reader

# A bridge that ignores VLANs is one segment, and gets a number that no VLAN has.
_FIRST_PLAIN_BRIDGE = 5000
_MANAGEMENT_VRFS = ("mgmt", "management")


@dataclass(slots=True)
class Link:
    """`kind` is the kernel's word, or `port` for a NIC."""

    name: str
    source: Source
    kind: str = "port"
    up: bool = True
    master: str | None = None
    parent: str | None = None
    # The tag of a VLAN device, or the VNI of a VXLAN device.
    number: int | None = None
    addresses: list[tuple[Ip, int, Source]] = field(default_factory=list)
    vlan_aware: bool = False
    pvid: int | None = None
    # Each VLAN that the link is in, and whether it leaves untagged.
    vlans: dict[int, bool] = field(default_factory=dict)
    vlan_source: Source | None = None
    local: Ip | None = None
    floods: list[Ip | None] = field(default_factory=list)


class Links:
    def __init__(self, reader: Reader, links: dict[str, Link]) -> None:
        self.reader, self.links = reader, links
        bridges = [link for link in links.values() if link.kind == "bridge"]
        self._aware = next((link.name for link in bridges if link.vlan_aware), None)
        self._plain = {x.name: _FIRST_PLAIN_BRIDGE + n for n, x in enumerate(bridges) if not x.vlan_aware}
        # The VLAN of each VNI, and the VLAN that each interface routes for.
        self.vlan_of_vni: dict[int, int] = {}
        self.vlan_of: dict[str, int] = {}
        for link in links.values():
            try:
                self._add(link)
            except ValueError as error:
                if link.up:
                    text = link.source.text if link.source.line else f"{link.source.text}: {error}"
                    reader.device.unparsed.append(link.source._replace(text=text))

    def vrf_of(self, name: str) -> str:
        link = self.links[name]
        master = self.links.get(link.master or "")
        return name if link.kind == "vrf" else master.name if master and master.kind == "vrf" else f.DEFAULT_VRF

    def _add(self, link: Link) -> None:
        master = self.links.get(link.master or "")
        if link.master and (master is None or master.kind not in ("vrf", "bridge", "bond")):
            raise ValueError(f"enslaved to {link.master}, which is no VRF, bridge or bond")
        if link.kind == "vxlan":
            self._add_tunnel(link, master)
            return
        interface = self._interface(link)
        self.reader.add(interface, link.source)
        if not link.up:
            self.reader.add(f.Shutdown(link.name), link.source)
        if link.kind == "veth" and link.parent:
            self.reader.device.neighbors.append((link.name, Port(self.reader.device.name, link.parent)))
        if master and master.kind == "bond":
            self.reader.add(f.BondMember(link.name, master.name), link.source)
        elif master and master.kind == "bridge":
            self._add_bridged(link, interface, master)
        else:
            self._add_routed(link, interface)

    def _interface(self, link: Link) -> f.Interface:
        name, parent = link.name, self.links.get(link.parent or "")
        if link.kind == "vlan" and not (link.number and link.number <= 4094):
            raise ValueError("a VLAN device with no usable tag")
        if link.kind in ("port", "veth"):
            manages = name.startswith("eth") if link.master in _MANAGEMENT_VRFS else name == "eth0" and not link.master
            return f.Interface(name, "management" if manages else "port")
        if link.kind == "bond":
            return f.Interface(name, "bond")
        if link.kind in ("loopback", "dummy", "vrf"):
            return f.Interface(name, "loopback")
        if link.kind == "vlan" and parent and parent.kind in ("port", "veth", "bond"):
            return f.Interface(name, "subinterface", parent=parent.name)
        if link.kind == "macvlan" and parent and parent.kind != "macvlan" and (vlan := self._interface(parent).vlan):
            return f.Interface(name, "svi", vlan=vlan)
        if link.kind == "vlan" and parent and parent.name == self._aware:
            return f.Interface(name, "svi", vlan=link.number)
        if link.kind == "bridge" and (name in self._plain or name == self._aware):
            # The bridge is itself an interface, in the VLAN that it has untagged.
            untagged = self._plain.get(name) or link.pvid
            if link.vlan_aware and link.master:
                raise ValueError("a VLAN-aware bridge inside a VRF takes frames with a second tag")
            if any(bare and vlan != untagged for vlan, bare in link.vlans.items()):
                raise ValueError("a bridge with more than one untagged VLAN of its own")
            return f.Interface(name, "svi", vlan=untagged) if untagged else f.Interface(name, "loopback")
        raise ValueError(f"a {link.kind} device of this form is not modelled")

    def _add_routed(self, link: Link, interface: f.Interface) -> None:
        add, vrf = self.reader.add, self.vrf_of(link.name)
        if link.kind == "vrf":
            add(f.Vrf(vrf), link.source)
        if vrf != f.DEFAULT_VRF:
            add(f.InVrf(link.name, vrf), link.source)
        if interface.kind in ("port", "bond"):
            add(f.RoutedPort(link.name), link.source)
        if interface.kind == "subinterface" and link.number:
            add(f.Encapsulation(link.name, link.number), link.source)
        if interface.vlan:
            self.vlan_of[link.name] = interface.vlan
        # Linux routes what arrives on an interface, whether or not that has an address.
        add(f.IpEnabled(link.name, 4), link.source)
        for address, length, source in link.addresses:
            if address != Ip(6, 1) and (address.family == 6 or address.value >> 24 != 127):
                add(f.Address(link.name, address, length), source)

    def _vlans(self, link: Link, bridge: Link) -> tuple[int | None, dict[int, bool]]:
        if bridge.name in self._plain:
            return self._plain[bridge.name], {self._plain[bridge.name]: True}
        if bridge.name != self._aware:
            raise ValueError("a port of a second VLAN-aware bridge")
        return link.pvid, link.vlans

    def _add_bridged(self, link: Link, interface: f.Interface, bridge: Link) -> None:
        pvid, vlans = self._vlans(link, bridge)
        sources = [link.vlan_source or link.source]
        if interface.kind == "subinterface" and interface.parent and len(vlans) == 1:
            self.reader.add(f.ExtraVlan(interface.parent, link.number, next(iter(vlans))), *sources)
        elif interface.kind in ("port", "bond"):
            tagged = frozenset(vlan for vlan, untagged in vlans.items() if vlan != pvid or not untagged)
            self.reader.add(f.Switchport(link.name, pvid, tagged), *sources)
            for vlan in (vlan for vlan, untagged in vlans.items() if untagged and vlan != pvid):
                self.reader.add(f.ExtraVlan(link.name, None, vlan), *sources)
        else:
            raise ValueError(f"a {link.kind} device inside a bridge is not modelled")
        for vlan in vlans:
            self.reader.add(f.Vlan(vlan), *sources)

    def _add_tunnel(self, link: Link, bridge: Link | None) -> None:
        if not link.number or bridge is None or bridge.kind != "bridge":
            raise ValueError("only a VXLAN device with one VNI, inside a bridge, is modelled")
        if link.parent and (link.parent not in self.links or self.vrf_of(link.parent) != f.DEFAULT_VRF):
            raise ValueError("a tunnel that runs inside a VRF")
        _, vlans = self._vlans(link, bridge)
        if len(vlans) > 1 or link.number in self.vlan_of_vni or not set(vlans).isdisjoint(self.vlan_of_vni.values()):
            raise ValueError("a VNI and a VLAN that are not one to one")
        for vlan in vlans:
            self.vlan_of_vni[link.number] = vlan
            self.reader.add(
                f.VlanVni(vlan, link.number), *dict.fromkeys((link.source, link.vlan_source or link.source))
            )
            for vtep in link.floods:
                self.reader.add(f.Flood(vlan, vtep), link.source)
        owners = (x.name for x in self.links.values() if any(each[0] == link.local for each in x.addresses))
        # A VRF may repeat the address. The tunnel is then the underlay's.
        source = min(owners, key=lambda name: self.vrf_of(name) != f.DEFAULT_VRF, default="lo")
        self.reader.add(f.VtepSource(source), link.source)
