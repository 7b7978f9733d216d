"""Whose each VLAN of each switch is, and which of the owner's networks."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, product

from fabric.importer.own_filters import sessions_of
from fabric.importer.relock.survey import RelockSurvey, only
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE, Nic
from fabric.intent.design import RELAY, RELAY_NETWORK
from fabric.intent.lock import Key
from fabric.model import facts as f
from fabric.model.device import Device, Port
from fabric.model.ip import BITS, Ip, Prefix
from fabric.planes.ethernet.intent.layout import Layout


@dataclass
class LiveVlan:
    """One VLAN of one switch."""

    switch: str
    number: int
    label: str = ""
    vni: int | None = None
    vrf: str | None = None
    subnets: list[Prefix] = field(default_factory=list)
    # The leaf's own addresses, and those that all leaves have.
    own: list[Ip] = field(default_factory=list)
    gateways: list[Ip] = field(default_factory=list)
    # The network that the filters of its hosts' BGP sessions are named after.
    peering: str | None = None
    # The cabled NICs in it, each with its port and whether that is tagged.
    members: list[tuple[Nic, Port, bool]] = field(default_factory=list)
    owner: str | None = None
    network: str | None = None
    guessed: bool = False

    def add_address(self, fact: f.Address) -> None:
        """Record an address of its SVI."""
        (self.own if fact.kind == "own" else self.gateways).append(fact.address)
        subnet = fact.address.subnet(fact.length)
        if fact.kind != "virtual" and fact.length < BITS[subnet.family] and subnet not in self.subnets:
            self.subnets.append(subnet)

    @property
    def may_relay(self) -> bool:
        """Whether it looks like a relay VLAN, which has the leaf's own addresses and nothing else."""
        return bool(self.own) and not (self.gateways or self.members)

    @property
    def host_ports(self) -> list[str]:
        """The ports in it, without those of arrays and gateways, which serve many tenants."""
        return [str(port) for nic, port, _ in self.members if nic.role not in (ARRAY_ROLE, GATEWAY_ROLE)]


def identify(survey: RelockSurvey, nics: dict[Port, Nic]) -> list[LiveVlan]:
    """Return the VLANs that have an owner and a network, and add the ports in them to the survey."""
    vlans: list[LiveVlan] = []
    for switch in survey.switches:
        vlans += _of_switch(survey, switch, nics)
    # Stronger signs come first, and each may tell of the VLANs that are left.
    for sign in (_by_lock_in_step, _by_vrf, _by_label, _by_old_lock, _by_hosts, _by_files, _by_name_alone):
        found = [(vlan, owner) for vlan in vlans if not vlan.owner and (owner := sign(survey, vlan))]
        for vlan, owner in found:
            vlan.owner, vlan.guessed = owner, sign is _by_files
            for port in vlan.host_ports:
                survey.see_port(owner, port, vlan.guessed)
    _along_tunnels(vlans)
    by_owner: dict[str, list[LiveVlan]] = defaultdict(list)
    for vlan in vlans:
        if vlan.owner in survey.owners:
            by_owner[vlan.owner].append(vlan)
    for owner, own in by_owner.items():
        _name_networks(survey, owner, own)
    return [vlan for vlan in vlans if vlan.owner and vlan.network]


def _of_switch(survey: RelockSurvey, switch: Device, nics: dict[Port, Nic]) -> list[LiveVlan]:
    vlans: dict[int, LiveVlan] = {}
    svis: dict[str, LiveVlan] = {}
    for fact in switch.facts:
        if isinstance(fact, f.Vlan):
            vlans[fact.vlan] = LiveVlan(switch.name, fact.vlan, fact.label or "")
    vlans.pop(survey.inventory.settings.parking_vlan, None)
    for fact in switch.facts:
        if isinstance(fact, f.VlanVni) and fact.vlan in vlans:
            vlans[fact.vlan].vni = fact.vni
        elif isinstance(fact, f.Interface) and fact.kind == "svi" and fact.vlan in vlans:
            svis[fact.interface] = vlans[fact.vlan]
        elif isinstance(fact, f.Switchport) and (port := Port(switch.name, fact.interface)) in nics:
            for number in vlans.keys() & {fact.untagged, *fact.tagged}:
                vlans[number].members.append((nics[port], port, number != fact.untagged))
    for fact in switch.facts:
        if isinstance(fact, f.InVrf) and fact.interface in svis and fact.vrf != f.DEFAULT_VRF:
            svis[fact.interface].vrf = fact.vrf
        elif isinstance(fact, f.Address) and fact.interface in svis and not fact.address.link_local:
            svis[fact.interface].add_address(fact)
    for session, vlan in product(sessions_of(switch.facts), svis.values()):
        if session.neighbor.vrf == vlan.vrf and session.neighbor.listen in vlan.subnets:
            vlan.peering = session.network
    # A VLAN that a platform needs for an L3 VNI is no network unless a file says so, nor is one that leads nowhere.
    l3_vnis = {fact.vni for fact in switch.facts if isinstance(fact, f.VrfVni)}
    only_bridges = survey.inventory.switches[switch.name].role == "access"
    usable = [vlan for vlan in vlans.values() if vlan.vni or vlan.vrf or (only_bridges and vlan.number != 1)]
    return [vlan for vlan in usable if vlan.vni not in l3_vnis or survey.keys_for("vlan", vlan.number, switch.name)]


def _expected_keys(survey: RelockSurvey, vlan: LiveVlan) -> Iterator[Key]:
    """The networks that are expected to have both its number and its VNI, and those that pin the VNI."""
    of_vni = survey.keys_for("vni", vlan.vni)
    for key in survey.keys_for("vlan", vlan.number, vlan.switch):
        network = Key(key.owner, "vni", key.name.split(" ")[0])
        is_pinned = survey.pins.get(key) == str(vlan.number) and network not in survey.pins
        if is_pinned or vlan.vni is None or network in of_vni or network not in survey.expected:
            yield network
    yield from (key for key in of_vni if survey.pins.get(key) == str(vlan.vni) and key.name != "vrf")


def _by_lock_in_step(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    """Such a lock says more than a VRF or a name, which may have drifted."""
    for lock in survey.current:
        for key in survey.keys_for("vlan", vlan.number, vlan.switch):
            vni = lock.held.get(Key(key.owner, "vni", key.name.split(" ")[0]))
            if lock.held.get(key) == str(vlan.number) and (vlan.vni is None or vni == str(vlan.vni)):
                return key.owner
    return None


def _by_vrf(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    return survey.owner_of_vrf(vlan.vrf) if vlan.vrf else None


def _by_label(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    """A push calls a VLAN `tenant-network`, and both names may have hyphens."""
    words = vlan.label.split("-")
    splits = [("-".join(words[:cut]), "-".join(words[cut:])) for cut in range(1, len(words))]
    known = [(owner, network) for owner, network in splits if owner in survey.owners]
    # `acme-eu-nfs` may be of acme-eu, whose file is missing, and not of acme.
    live = survey.live_owner(survey.host_of[port] for port in vlan.host_ports)
    if live in dict(splits):
        return live
    return only(owner for owner, network in known if network in survey.layouts.get(owner, ()))


def _by_old_lock(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    """Unless its hosts are live in another tenant, which has been given the IDs since."""
    owner = only(key.owner for key in _expected_keys(survey, vlan))
    return owner if _by_hosts(survey, vlan) in (None, owner) else None


def _by_hosts(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    return survey.live_owner(survey.host_of[port] for port in vlan.host_ports)


def _by_files(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    """The weakest sign, as a file may have been edited. A VLAN that is named after another is that one's."""
    owner = survey.listing_owner(vlan.host_ports)
    if owner and (not vlan.label or vlan.label.startswith(f"{owner}-")):
        return owner if any(_fits(layout, vlan) for layout in survey.layouts[owner].values()) else None
    return None


def _by_name_alone(survey: RelockSurvey, vlan: LiveVlan) -> str | None:
    if not vlan.host_ports:
        return None
    return vlan.label.rpartition("-")[0] or f"VLAN {vlan.number}"


def _along_tunnels(vlans: list[LiveVlan]) -> None:
    """A VLAN with no host, as on an MLAG peer or an array's leaf, is whose its VNI is elsewhere."""
    owners: dict[int, set[str]] = defaultdict(set)
    for vlan in vlans:
        if vlan.vni and vlan.owner:
            owners[vlan.vni].add(vlan.owner)
    for vlan in vlans:
        if vlan.vni and not vlan.owner and not vlan.host_ports:
            vlan.owner = only(owners[vlan.vni])


def _fits(layout: Layout, vlan: LiveVlan) -> bool:
    if layout.routed or (vlan.vrf and layout.kind == "storage"):
        return False
    if layout.kind == RELAY:
        return vlan.may_relay
    if not vlan.members:
        return vlan.switch in layout.devices
    roles = {nic.role for nic in layout.nics}
    return any(nic.role in roles and layout.is_tagged_on(nic.role) == tagged for nic, _, tagged in vlan.members)


def _name_networks(survey: RelockSurvey, owner: str, vlans: list[LiveVlan]) -> None:
    """The VLANs with one VNI are one network. On a switch that only bridges, the number says which."""
    vni_of_number = {vlan.number: vlan.vni for vlan in vlans if vlan.vni}
    segments: dict[int, list[LiveVlan]] = defaultdict(list)
    named: set[tuple[str, str]] = set()
    for vlan in vlans:
        # An import may have made two networks of one VNI, so each VLAN that is expected speaks for itself.
        expected = (key.name for key in _expected_keys(survey, vlan) if key.owner == owner)
        vlan.network = next((name for name in expected if (name, vlan.switch) not in named), None)
        if vlan.network:
            named.add((vlan.network, vlan.switch))
        segments[vlan.vni or vni_of_number.get(vlan.number) or -vlan.number].append(vlan)
    # VNIs are handed out in the order of the file, which settles what nothing else does.
    in_order = [segments[vni] for vni in sorted(segments, key=lambda vni: (vni < 0, abs(vni)))]
    for sign in (_names_elsewhere, _labelled_names, _telling_names, _fitting_names, _former_names):
        for segment in in_order:
            if not (nameless := [vlan for vlan in segment if not vlan.network]):
                continue
            offered = dict.fromkeys(sign(survey, owner, segment))
            names = [name for name in offered if all((name, vlan.switch) not in named for vlan in nameless)]
            if not names:
                continue
            for vlan in nameless:
                vlan.network = names[0]
                vlan.guessed |= sign is _fitting_names and len(names) > 1
                named.add((names[0], vlan.switch))


def _names_elsewhere(survey: RelockSurvey, owner: str, segment: list[LiveVlan]) -> Iterator[str]:
    return (vlan.network for vlan in segment if vlan.network)


def _labelled_names(survey: RelockSurvey, owner: str, segment: list[LiveVlan]) -> Iterator[str]:
    labels = {vlan.label for vlan in segment}
    for name, layout in survey.layouts.get(owner, {}).items():
        if f"{owner}-{name}" in labels and not layout.routed:
            yield name


def _telling_names(survey: RelockSurvey, owner: str, segment: list[LiveVlan]) -> Iterator[str]:
    """Where VLANs have no names, what they are for may tell."""
    layouts = survey.layouts.get(owner, {})
    for vlan in segment:
        if survey.is_staging(owner):
            yield from (nic.host for nic, _, _ in vlan.members)
        elif vlan.peering in layouts and vlan.peering:
            yield vlan.peering
        elif vlan.may_relay and RELAY_NETWORK in layouts:
            yield RELAY_NETWORK


def _fitting_names(survey: RelockSurvey, owner: str, segment: list[LiveVlan]) -> Iterator[str]:
    telling = [vlan for vlan in segment if vlan.host_ports] or segment
    layouts = survey.layouts.get(owner, {}).values()
    fitting = [layout for layout in layouts if any(_fits(layout, vlan) for vlan in telling)]
    subnets = list(chain.from_iterable(vlan.subnets for vlan in segment))

    def unlikeness(layout: Layout) -> tuple[bool, bool]:
        pinned = any(layout.spec.subnet(subnet.family) == subnet for subnet in subnets)
        return not pinned, bool(subnets) == (layout.kind == "storage")

    return (layout.name for layout in sorted(fitting, key=unlikeness))


def _former_names(survey: RelockSurvey, owner: str, segment: list[LiveVlan]) -> Iterator[str]:
    """A network that has left the file is held, so that the next push removes it. What is unmanaged is not."""
    if owner in survey.inventory.owners and survey.inventory.owners[owner].spec.unmanaged:
        return
    for vlan in segment:
        name = vlan.label.removeprefix(f"{owner}-")
        if name != vlan.label and name.replace("-", "_").isidentifier() and name != "vrf":
            yield name
    if any(vlan.host_ports for vlan in segment):
        yield f"vlan{segment[0].number}"
