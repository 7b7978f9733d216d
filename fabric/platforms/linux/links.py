"""The kernel's network devices, as facts."""

from collections.abc import Mapping

from fabric.model import facts as f
from fabric.model.device import Port, Source
from fabric.model.ip import BITS, Ip
from fabric.platforms.common.reader import Reader
from fabric.platforms.linux import names
from fabric.platforms.linux.state import DEFAULT_MTU, KernelLink, State

# A bridge that ignores VLANs is one segment, and gets a number that no VLAN has.
_FIRST_PLAIN_BRIDGE = 5000
_MANAGEMENT_VRFS = ("mgmt", "management")
_IN_ANOTHER_VRF = f.Caveat(
    "The interface of an L3 VNI is not in that VNI's VRF. FRR may still announce the VRF's routes, and packets for "
    "them are then routed in the interface's own VRF.",
    blind=True,
    remedy="put the interface into the VRF that has the VNI",
)


def routed_tunnel(state: State, bridge: KernelLink) -> KernelLink | None:
    """Return the VXLAN device of a bridge that does nothing but join a VRF to its L3 VNI, or else None."""
    if bridge.kind != "bridge" or bridge.vlan_aware or bridge.addresses:
        return None
    members = state.members(bridge.name)
    plain = len(members) == 1 and members[0].kind == "vxlan" and not (members[0].floods or members[0].parent)
    return members[0] if plain and not members[0].learns else None


class Links:
    """Making this adds the facts of every network device. It then knows which VLAN, VNI and VRF each one serves."""

    def __init__(self, reader: Reader, state: State, routed_vnis: Mapping[int, tuple[str, Source]]) -> None:
        """`routed_vnis` has the L3 VNIs, each with the VRF that FRR gives it to."""
        self.reader, self.links, self.routed_vnis = reader, state.links, routed_vnis
        # The VLAN of each VNI, the VLAN that each interface routes for, and the VNI that it routes into.
        self.vlan_of_vni: dict[int, int] = {}
        self.vlan_of: dict[str, int] = {}
        self.routed_vni_of: dict[str, int] = {}
        # The VRFs whose VNI has its devices, all of them up.
        self.tunnelled: set[str] = set()
        self._vteps: set[Ip | None] = set()
        folded = self._fold_routed_tunnels(state)
        bridges = [link for link in state.of_kind("bridge") if link.name not in folded]
        self._aware = next((link.name for link in bridges if link.vlan_aware), None)
        plain = sorted(link.name for link in bridges if not link.vlan_aware)
        self._plain = {name: _FIRST_PLAIN_BRIDGE + number for number, name in enumerate(plain)}
        for link in state.links.values():
            if link.name in folded:
                continue
            try:
                self._add(link)
            except ValueError as error:
                if link.up:
                    text = link.source.text if link.source.line else f"{link.source.text}: {error}"
                    reader.device.unparsed.append(link.source._replace(text=text))
        self._find_routed_vlans()
        for table in state.tables.values():
            for fact, source in table.items():
                reader.add(fact, source)
        ours = state.links.get(names.BRIDGE)
        if ours is None or ours.mac == names.ANYCAST_MAC:
            reader.add(f.AnycastMac(), reader.device.absence(f"{names.BRIDGE} has the anycast MAC"))

    def _fold_routed_tunnels(self, state: State) -> set[str]:
        """Name the bridges and tunnels that only carry an L3 VNI. `VrfVni` says all that there is to say of them."""
        folded: set[str] = set()
        for bridge in state.of_kind("bridge"):
            tunnel, vrf = routed_tunnel(state, bridge), state.links.get(bridge.master or "")
            vni = tunnel.number if tunnel and vrf and vrf.kind == "vrf" else None
            if tunnel and vrf and vni and vni in self.routed_vnis and self.routed_vnis[vni][0] == vrf.name:
                folded |= {bridge.name, tunnel.name}
                self.routed_vni_of[bridge.name] = vni
                self._add_vtep(tunnel)
                if tunnel.gbp:
                    self.reader.add(f.CarriesTags(f.Subject("vrf", vrf.name)), tunnel.source)
                if bridge.up and tunnel.up and vrf.up:
                    self.tunnelled.add(vrf.name)
        return folded

    def _find_routed_vlans(self) -> None:
        routed = {vlan: vni for vni, vlan in self.vlan_of_vni.items() if vni in self.routed_vnis}
        for name, vlan in self.vlan_of.items():
            if vni := routed.get(vlan):
                self.routed_vni_of[name] = vni
                if self.links[name].up and self.vrf_of(name) == self.routed_vnis[vni][0]:
                    self.tunnelled.add(self.vrf_of(name))
                elif self.links[name].up:
                    self.reader.add(_IN_ANOTHER_VRF, self.links[name].source, self.routed_vnis[vni][1])

    def vrf_of(self, name: str) -> str:
        """Return the VRF that a device is in. A VRF's own device is in that VRF."""
        link = self.links[name]
        if link.kind == "vrf":
            return name
        master = self.links.get(link.master or "")
        return master.name if master and master.kind == "vrf" else f.DEFAULT_VRF

    def _add(self, link: KernelLink) -> None:
        master = self.links.get(link.master or "")
        if link.master and (master is None or master.kind not in ("vrf", "bridge", "bond")):
            raise ValueError(f"enslaved to {link.master}, which is no VRF, bridge or bond")
        if master and master.kind == "bond" and link.kind not in ("port", "veth"):
            raise ValueError(f"a {link.kind} device inside a bond is not modelled")
        if link.kind == "vxlan":
            self._add_tunnel(link, master)
            return
        if link.name == self._aware and not (link.addresses or link.master or any(link.vlans.values()) or link.pvid):
            return
        interface, parent = self._interface(link), self.links.get(link.parent or "")
        self.reader.add(interface, link.source)
        # A VLAN device hears nothing unless the bridge itself is in its VLAN.
        deaf = link.kind == "vlan" and parent and parent.vlan_aware and link.number not in parent.vlans
        if not link.up or deaf:
            self.reader.add(f.Shutdown(link.name), link.source)
        if link.tags_only:
            self.reader.add(f.TagsOnly(link.name), link.source)
        if link.kind == "veth" and link.parent:
            self.reader.device.neighbors.append((link.name, Port(self.reader.device.name, link.parent)))
        if master and master.kind == "bond":
            self.reader.add(f.BondMember(link.name, master.name), link.source)
            return
        if interface.kind in ("port", "bond", "subinterface") and link.mtu != DEFAULT_MTU:
            self.reader.add(f.PortMtu(link.name, link.mtu), link.source)
        if master and master.kind == "bridge":
            self._add_bridged(link, interface, master)
        else:
            self._add_routed(link, interface)

    def _interface(self, link: KernelLink) -> f.Interface:
        name, parent = link.name, self.links.get(link.parent or "")
        if link.kind == "vlan" and not (link.number and link.number <= 4094):
            raise ValueError("a VLAN device with no usable tag")
        if link.kind in ("port", "veth"):
            manages = name == names.MANAGEMENT_PORT or (name.startswith("eth") and link.master in _MANAGEMENT_VRFS)
            master = self.links.get(link.master or "")
            if manages and master and master.kind != "vrf":
                raise ValueError(f"the management port is inside a {master.kind}")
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

    def _add_routed(self, link: KernelLink, interface: f.Interface) -> None:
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
        gateway = interface.kind == "svi" and link.kind == "vlan"
        if gateway and link.mtu != DEFAULT_MTU:
            add(f.Mtu(link.name, link.mtu), link.source)
        anycast = gateway and link.mac == names.ANYCAST_MAC
        for (address, length), source in link.addresses.items():
            # Beside the gateway that all leaves share, a leaf's own address is a host address.
            shared = anycast and length < BITS[address.family]
            add(f.Address(link.name, address, length, "anycast" if shared else "own"), source)

    def _vlans(self, link: KernelLink, bridge: KernelLink) -> tuple[int | None, dict[int, bool]]:
        if bridge.name in self._plain:
            return self._plain[bridge.name], {self._plain[bridge.name]: True}
        if bridge.name != self._aware:
            raise ValueError("a port of a second VLAN-aware bridge")
        return link.pvid, link.vlans

    def _add_bridged(self, link: KernelLink, interface: f.Interface, bridge: KernelLink) -> None:
        pvid, vlans = self._vlans(link, bridge)
        sources = [link.vlan_source or link.source]
        if link.kind == "veth" and bridge.name in self._plain:
            raise ValueError("a veth in a bridge that ignores VLANs, and so passes every tag on")
        if interface.kind == "subinterface" and interface.parent and len(vlans) == 1:
            self.reader.add(f.ExtraVlan(interface.parent, link.number, next(iter(vlans))), *sources)
        elif interface.kind in ("port", "bond"):
            tagged = frozenset(vlan for vlan, untagged in vlans.items() if vlan != pvid or not untagged)
            self.reader.add(f.Switchport(link.name, pvid, tagged, q_in_q=not bridge.vlan_aware), *sources)
            for vlan, untagged in vlans.items():
                if untagged and vlan != pvid:
                    self.reader.add(f.ExtraVlan(link.name, None, vlan), *sources)
        else:
            raise ValueError(f"a {link.kind} device inside a bridge is not modelled")
        for vlan in vlans:
            self.reader.add(f.Vlan(vlan), *sources)
            if not bridge.up:
                self.reader.add(f.Suspended(vlan), bridge.source)

    def _add_tunnel(self, link: KernelLink, bridge: KernelLink | None) -> None:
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
            self.reader.add(f.Vlan(vlan), link.source)
            if not link.up:
                self.reader.add(f.Suspended(vlan), link.source)
            if link.gbp:
                self.reader.add(f.CarriesTags(f.Subject("vlan", str(vlan))), link.source)
            for vtep in link.floods:
                self.reader.add(f.Flood(vlan, vtep), link.source)
            if link.learns:
                self.reader.add(f.Flood(vlan, None, learned=True), link.source)
        self._add_vtep(link)

    def _add_vtep(self, link: KernelLink) -> None:
        if link.local in self._vteps:
            return
        self._vteps.add(link.local)
        owners = []
        for other in self.links.values():
            if any(address == link.local for address, _ in other.addresses):
                owners.append(other.name)
        # A VRF may repeat the address. The tunnel is then the underlay's.
        source = min(owners, key=lambda name: self.vrf_of(name) != f.DEFAULT_VRF, default="lo")
        self.reader.add(f.VtepSource(source), link.source)
