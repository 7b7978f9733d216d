"""Which facts of a switch are fabctl's, and whose: the cabled ports and the IDs in the lock, and no more."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from fabric import platforms
from fabric.compiler.claims import FABRIC, Claim
from fabric.compiler.exempt import Exempt
from fabric.intent.design import Design
from fabric.intent.provider import STAGING
from fabric.model import facts as f
from fabric.model.device import Facts, Port
from fabric.planes.ethernet.compile import filters, sharing
from fabric.platforms.common.stepwise import Unfinished, in_transit

# These stay with the underlay even on a tenant's port.
_NOT_OURS = (f.BondMember, f.SharedBond, f.Mirror, f.Caveat, f.PortQos)


def _interfaces_with_mtu(design: Design) -> set[Port]:
    """The routed ports and subinterfaces whose network asks for an MTU."""
    found: set[Port] = set()
    for network in chain.from_iterable(tenant.networks for tenant in design.tenants.values()):
        if not (network.routed and network.mtu):
            continue
        for device, port in chain.from_iterable(member.nic.carriers for member in network.members):
            platform = platforms.get(design.inventory.switches[device].platform)
            found.add(
                Port(device, platform.subinterface(port, network.vlans[device]).interface if network.vlans else port)
            )
    return found


def _released_ports(design: Design) -> Iterator[Port]:
    """The ports by which the lock knows the hosts in staging, on the switches where those have a VLAN."""
    for key in chain((entry.key for entry in design.lock.retiring), design.lock.held):
        if key.owner != STAGING or key.kind != "vlan":
            continue
        host, _, switch = key.name.partition(" ")
        if release := design.stored.released.get(host):
            yield from (Port(switch, port.split(" ")[1]) for port in release.ports if port.startswith(f"{switch} "))


class Claims:
    """Tells which of a switch's facts fabctl manages, and for whom. A push leaves all others alone."""

    def __init__(self, design: Design) -> None:
        self._design, self._exempt = design, Exempt(design)
        self._svis: dict[str, dict[str, int]] = defaultdict(dict)
        self._everywhere: dict[f.Subject, str] = {}
        self._on: dict[str, dict[f.Subject, str]] = defaultdict(dict)
        self._targets: dict[str, str] = {}
        self._vnis: dict[int, str] = {}
        self._owners = design.lock.owners
        self._services = design.services | design.departed
        self.ports: dict[Port, str] = {}
        for nic in design.inventory.cabling.nics():
            self.ports |= dict.fromkeys(nic.carriers, FABRIC)
        uplinks = set(chain.from_iterable(design.inventory.cabling.links))
        self._indexes: dict[int, str] = {}
        self._with_mtu = _interfaces_with_mtu(design)
        # What is wanted now overrides what is being given up.
        for key, value in (*design.lock.retiring, *design.lock.held.items()):
            words = key.name.split(" ")
            if key.kind == "vrf":
                self._everywhere[f.Subject("vrf", value)] = key.owner
            elif key.kind == "route-target":
                self._targets[value] = key.owner
            elif key.kind == "index":
                self._indexes[int(value)] = key.owner
            elif key.kind == "vni":
                self._vnis[int(value)] = key.owner
            elif key.kind == "port":
                port = Port(words[0], words[1])
                if port not in uplinks:
                    self.ports[port] = key.owner
            elif key.kind in ("vlan", "tag") and words[1] in design.inventory.switches:
                platform = platforms.get(design.inventory.switches[words[1]].platform)
                on_switch = self._on[words[1]]
                if key.kind == "vlan":
                    svi = platform.svi(int(value))
                    on_switch[svi.subject] = on_switch[f.Subject("vlan", value)] = key.owner
                    self._svis[words[1]][svi.interface] = int(value)
                else:
                    on_switch[platform.subinterface(words[2], int(value)).subject] = key.owner
        # The lock has no entry for a port in staging, and one that is no longer to be there must be parked.
        for port in _released_ports(design):
            if port not in uplinks and self.ports.get(port, FABRIC) == FABRIC:
                self.ports[port] = STAGING
        for nic in design.inventory.staged:
            self.ports |= dict.fromkeys(nic.carriers, STAGING)
        for port, owner in self.ports.items():
            self._on[port.device][f.Subject("interface", port.name)] = owner

    def owners_on(self, device: str) -> set[str]:
        """The owners that have a port, a VLAN or a subinterface on a switch."""
        return set(self._on[device].values())

    def owner_of(self, device: str, subject: f.Subject) -> str | None:
        """Who owns an interface, a VLAN or a VRF of a switch, or None if it is not fabctl's."""
        return self._on[device].get(subject, self._everywhere.get(subject))

    def of(self, device: str, facts: Facts) -> dict[f.Fact, Claim]:
        """Picks out the facts of a switch that fabctl manages, each with its owner."""
        claims = self._with_unmanaged(device, facts)
        for fact in self._unmanaged_among(device, claims):
            del claims[fact]
        return claims

    def unmanaged(self, device: str, facts: Facts) -> dict[f.Fact, Claim]:
        """Picks out the facts that would be an owner's, but for its `unmanaged` entries."""
        return self._unmanaged_among(device, self._with_unmanaged(device, facts)) if self._exempt.on(device) else {}

    def _unmanaged_among(self, device: str, claims: dict[f.Fact, Claim]) -> dict[f.Fact, Claim]:
        if not self._exempt.on(device):
            return {}
        svis = self._svis[device]
        return {fact: claim for fact, claim in claims.items() if self._exempt.covers(device, claim.owner, fact, svis)}

    def _with_unmanaged(self, device: str, facts: Facts) -> dict[f.Fact, Claim]:
        subjects = self._on[device] | self._dependents(device, facts)
        claims: dict[f.Fact, Claim] = {}
        # The platform makes and removes these with the VNI, so no layer lists them.
        implied = {fact for fact in in_transit(facts) if fact.subject not in self._on[device]}
        for fact in facts:
            if fact in implied:
                continue
            subject = fact.subject
            if isinstance(fact, f.FilterRule):
                if claim := self._filter(fact):
                    claims[fact] = claim
            elif (owner := subjects.get(subject, self._everywhere.get(subject))) is not None:
                if self._is_left_to_others(device, fact):
                    continue
                user = self._user(owner, fact)
                claims[fact] = Claim(user, owner) if user else Claim(owner)
        return claims

    def _is_left_to_others(self, device: str, fact: f.Fact) -> bool:
        """Whether a fact about an owner's interface is not fabctl's all the same."""
        if isinstance(fact, f.PortMtu):
            return Port(device, fact.interface) not in self._with_mtu
        if isinstance(fact, f.DhcpRelay):
            return fact.via not in self._svis[device]
        return isinstance(fact, _NOT_OURS) or (isinstance(fact, f.Interface) and fact.kind in ("port", "bond"))

    def _dependents(self, device: str, facts: Facts) -> dict[f.Subject, str]:
        """A logical interface is ours if it is in our VRF, or on a host's port."""
        found: dict[f.Subject, str] = {}
        logical = {}
        for fact in facts:
            if isinstance(fact, f.Interface) and fact.kind in ("svi", "loopback", "subinterface"):
                logical[fact.interface] = fact
        for interface in logical.values():
            if interface.parent and (owner := self.ports.get(Port(device, interface.parent))):
                found[interface.subject] = owner
        for fact in facts:
            in_vrf = isinstance(fact, f.InVrf) and self._everywhere.get(f.Subject("vrf", fact.vrf))
            if in_vrf and fact.subject.name in logical:
                found.setdefault(fact.subject, in_vrf)
        return {subject: owner for subject, owner in found.items() if subject not in self._on[device]}

    def _user(self, owner: str, fact: f.Fact) -> str | None:
        """The tenant whose routes a service's VRF takes with this fact, if that is what it does."""
        fact = fact.whole if isinstance(fact, Unfinished) else fact
        if isinstance(fact, f.RouteTarget) and fact.direction == "in" and fact.instance.kind == "vrf":
            user = self._targets.get(fact.value, owner)
        elif isinstance(fact, f.LocalLeak):
            user = self._everywhere.get(f.Subject("vrf", fact.source_vrf), owner)
        else:
            return None
        return user if owner in self._services and user != owner and not self._is_service(user) else None

    def _is_service(self, name: str) -> bool:
        return name in self._design.tenants and self._design.tenants[name].is_service

    def _filter(self, rule: f.FilterRule) -> Claim | None:
        """Whose an entry of a prefix list or a route map is. The filter's name says."""
        prefix, service, *_ = [*rule.name.split("."), ""]
        if prefix != filters.PREFIX or service not in self._owners:
            return None
        # A numbered copy stands in for a route map while that is edited.
        if isinstance(rule, f.Clause) and rule.name.rpartition(".")[2].isdigit():
            return Claim(service)
        names: list[str] = []
        if isinstance(rule, f.Clause):
            for match in rule.matches:
                names += match.names
        start = filters.filter_name(service, "from", "")
        for name in (*names, rule.name):
            if name.startswith(start) and name.removeprefix(start) in self._owners:
                return Claim(name.removeprefix(start), service)
        if rule.name == filters.filter_name(service, "in") and (user := self._indexes.get(sharing.index_of(rule))):
            return Claim(user, service)
        return Claim(service)

    def intrusions(self, facts: Facts, claimed: dict[f.Fact, Claim]) -> Iterator[tuple[f.Fact, str]]:
        """Yields the facts that are not fabctl's, yet use an owner's VRF, VNI or route target, with that owner.

        An `unmanaged` entry excuses no use of another owner's.
        """
        implied = in_transit(facts)
        device = next((sources[0].device for sources in facts.values() if sources), "")
        unmanaged = self.unmanaged(device, facts)
        for fact in facts:
            if fact in claimed or fact in implied:
                continue
            owner = None
            match fact:
                case f.RouteTarget():
                    owner = self._targets.get(fact.value)
                case f.VlanVni() | f.VrfVni():
                    owner = self._vnis.get(fact.vni)
                case f.InVrf(vrf=vrf) | f.LocalLeak(source_vrf=vrf) | f.StaticRoute(egress_vrf=str(vrf)):
                    owner = self._everywhere.get(f.Subject("vrf", vrf))
            if not owner:
                continue
            if claim := unmanaged.get(fact):
                excused = claim.owner == owner or self._imports_its_service(claim.owner, owner, fact)
            else:
                local = isinstance(fact, f.InVrf) or fact.subject.kind == "vlan"
                excused = local and self._exempt.covers(device, owner, fact)
            if not excused:
                yield fact, owner

    def _imports_its_service(self, user: str, service: str, fact: f.Fact) -> bool:
        imports = isinstance(fact, f.RouteTarget) and (fact.direction, fact.instance.kind) == ("in", "vrf")
        return imports and service in self._design.tenants[user].services
