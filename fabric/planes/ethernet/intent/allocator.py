"""Giving each owner its VRF, VNIs, route targets, VLANs, tags and addresses."""

from collections import defaultdict
from itertools import chain, count

from fabric import platforms
from fabric.intent.allocation import Allocation
from fabric.intent.cabling import ARRAY_ROLE
from fabric.intent.design import GATEWAY
from fabric.intent.inventory import Owner
from fabric.intent.ledger import Ledger, Need
from fabric.intent.lock import Key
from fabric.model.ip import FAMILIES, Prefix, parse_prefix
from fabric.planes.ethernet.intent import addressing
from fabric.planes.ethernet.intent.groups import is_staging
from fabric.planes.ethernet.intent.layout import Layout
from fabric.planes.ethernet.intent.needs import can_grow, further_key, prefix_key, vlan_keys

# Two route-map clauses a tenant, numbered below 65,535.
MAX_INDEX = 32_000
_NUMBERED = ("vni", "route-target", "rd", "index", "sgt")


class Allocator:
    """Gives every owner its IDs, VLANs and addresses from a ledger. What goes wrong is added to `problems`."""

    def __init__(self, allocation: Allocation, layouts: dict[str, list[Layout]], ledger: Ledger) -> None:
        self.inventory, self.stored, self.problems = allocation.inventory, allocation.stored, allocation.problems
        self.layouts, self.ledger, self.values = layouts, ledger, ledger.values
        self.pools = self.inventory.settings.pools
        used = list(ledger.prefixes())
        for layout in chain.from_iterable(layouts.values()):
            if layout.kind != GATEWAY:
                used += map(str, layout.accept)
        self.subnets = {family: addressing.FreeSubnets(self.pools.addresses(family), used) for family in FAMILIES}

    def allocate(self, needs: list[Need]) -> dict[tuple[str, str], list[Prefix]]:
        """Give a value to each need that has none yet, and an address to each NIC. Return each network's prefixes."""
        subnets: dict[tuple[str, str], list[Prefix]] = defaultdict(list)
        for need in needs:
            if need.key.kind == "prefix" and need.pin and need.key.name.count(" ") > 1:
                subnets[need.key.owner, need.key.name.split(" ")[0]].append(parse_prefix(need.pin))
            if need.key not in self.values and need.key.kind in _NUMBERED:
                self._number(need)
        for owner in self.inventory.owners.values():
            for layout in self.layouts[owner.name]:
                self._vlans(owner, layout)
                subnets[owner.name, layout.name] = self._addresses(owner, layout, subnets[owner.name, layout.name])
        self._check_numbers()
        return subnets

    def _number(self, need: Need) -> None:
        key = need.key
        if key.kind == "route-target":
            # A route target that repeats its VNI is easier to follow on a switch.
            first = int(self.values.get(key._replace(kind="vni"), 1))
            candidates = (f"{self.pools.route_target_asn}:{number}" for number in count(first))
            self.ledger.give(key, next(value for value in candidates if self.ledger.is_free(key, value)))
            return
        pool = (range(1, MAX_INDEX),) if key.kind == "index" else getattr(self.pools, key.kind)
        self.ledger.give_from(need, key.kind, map(str, chain(*pool)), key.kind.upper())

    def _vlans(self, owner: Owner, layout: Layout) -> None:
        """Give a network one VLAN ID on all switches where that is free, and prefer an ID that no other has."""
        keys = vlan_keys(owner, layout)
        units: dict[str, list[Key]] = defaultdict(list)
        for key in keys:
            device = key.name.split(" ")[1]
            units[min(device, self.inventory.switches[device].mlag_peer or device)].append(key)
        used = list(dict.fromkeys(self.values[key] for key in keys if key in self.values))

        names = {self.inventory.switches[device].platform for device in layout.devices}
        kinds = [platforms.get(name) for name in names]

        def first_free(wanted: list[Key], preferred: list[str]) -> str | None:
            for vlan in chain(preferred, map(str, chain(*self.pools.vlan))):
                if any(platform.cannot("vlan", vlan) for platform in kinds):
                    continue
                if all(self.ledger.is_free(key, vlan) for key in wanted):
                    return vlan
            return None

        if keys and not used:
            everywhere = self.ledger.fresh("vlan", map(str, chain(*self.pools.vlan))) or first_free(keys, [])
            used = [everywhere] if everywhere else []
        for device, unit in units.items():
            lacking = [key for key in unit if key not in self.values]
            # MLAG peers must agree on the ID, and so must a gateway's ports on one switch.
            agreed = next((self.values[key] for key in unit if key in self.values), None)
            value = agreed or first_free(lacking, used)
            if value is None or not all(self.ledger.is_unused(key, value) for key in lacking):
                self.ledger.report_empty(owner, layout.location, "vlan", f"VLAN on {device}")
                return
            for key in lacking:
                self.ledger.give(key, value)

    def _addresses(self, owner: Owner, layout: Layout, further: list[Prefix]) -> list[Prefix]:
        """Give a network its prefixes, beside the `further` ones that it has, and its NICs their addresses."""
        found: list[Prefix] = []
        for family in FAMILIES:
            key, asked = prefix_key(owner, layout, family), layout.spec.subnet(family)
            if isinstance(asked, int) and key not in self.values:
                length = asked or addressing.automatic_length(layout, family)
                if prefix := self._take(owner, layout, family, length):
                    self.ledger.give(key, str(prefix))
            if key in self.values:
                prefixes = [parse_prefix(self.values[key]), *sorted(more for more in further if more.family == family)]
                if isinstance(asked, int) and can_grow(owner, layout):
                    prefixes += self._grow(owner, layout, prefixes, asked)
                self.values |= addressing.assign(owner, layout, prefixes, self.stored, self.problems)
                found += prefixes
        # A port that is staged stays on record as its last tenant's, or its next one's.
        holds_ports = layout.kind != GATEWAY and not is_staging(self.inventory, owner)
        for nic in layout.nics:
            if holds_ports and nic.role != ARRAY_ROLE:
                self.values |= {Key(owner.name, "port", str(port)): nic.host for port in nic.carriers}
        return found

    def _grow(self, owner: Owner, layout: Layout, prefixes: list[Prefix], asked: int) -> list[Prefix]:
        """Give a network one more prefix, if it is full or asks for more room than it has."""
        length = addressing.further_length(layout, prefixes, asked)
        if length is None or (prefix := self._take(owner, layout, prefixes[0].family, length)) is None:
            return []
        self.ledger.give(further_key(owner, layout, prefix), str(prefix))
        return [prefix]

    def _take(self, owner: Owner, layout: Layout, family: int, length: int) -> Prefix | None:
        if value := self.subnets[family].take(length):
            return parse_prefix(value)
        self.ledger.report_empty(owner, layout.location, f"ipv{family}", f"/{length}")
        return None

    def _check_numbers(self) -> None:
        """Report clashes that the ledger cannot see: the parking VLAN, and an RD that is written in two ways."""
        settings, document = self.inventory.settings, self.inventory.document
        for key, value in self.stored.held.items():
            if key.kind == "vlan" and self.values.get(key) == value == str(settings.parking_vlan):
                cause = f"the parking VLAN {value} is in use by {key.owner}"
                self.problems.append(document.problem(("parking_vlan",), cause, "choose another parking_vlan"))
        numbers = {value: key for key, value in self.values.items() if key.kind == "rd"}
        router_ids = {
            platforms.get(switch.platform).distinguisher(switch.router_id, 1).rpartition(":")[0]
            for switch in self.inventory.switches.values()
            if switch.router_id
        }
        for value, key in numbers.items():
            router_id, _, number = value.rpartition(":")
            if router_id in router_ids and number in numbers:
                location = ("rd",) if key.name == "vrf" else ("networks", key.name, "rd")
                cause = f"rd {value} is used twice: {numbers[number].owner} has the number {number} on every switch"
                self.problems.append(self.inventory.owners[key.owner].document.problem(location, cause, "pin another"))
