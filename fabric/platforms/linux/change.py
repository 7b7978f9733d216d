"""The commands that take a switch from one state to another.

Linux has no transaction, so the order does the work: all that takes away comes first, a VRF has its guards before
it has a member, and a port is down for as long as it is between two masters.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from fabric.model.device import Facts
from fabric.model.ip import FAMILIES
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, Statement, by_text, find
from fabric.platforms.linux import build, commands, nft, relays, stanzas, statements, vtysh
from fabric.platforms.linux.links import routed_tunnel
from fabric.platforms.linux.policy import PolicyChange
from fabric.platforms.linux.rules import EVPN
from fabric.platforms.linux.state import L3MDEV_ACCEPT, KernelLink, KernelTableRoute, RelayProcess, State
from fabric.platforms.linux.twin import Machine, boot

_PHYSICAL = ("port", "loopback")
# What a device needs comes before it.
_CREATION_ORDER = ("vrf", "bond", "bridge", "vlan", "vxlan")


def change(before: Facts, after: Facts, config: str = "") -> list[str]:
    """Return the commands that take a switch with this config from the facts `before` to `after`."""
    wanted = boot(config)
    try:
        edit(wanted, before, after)
    except ValueError as error:
        raise RejectedCommand(str(error)) from None
    return _between(boot(config), wanted)


def edit(machine: Machine, before: Facts, after: Facts) -> None:
    """Change a twin's kernel and FRR config in place, so that they state `after` and no longer `before`."""
    build.edit(machine.kernel, before, after, statements.router_id(machine.frr))
    statements.edit(machine.frr, before, after)


def restore(config: str, wanted: str) -> list[str]:
    """Return the commands that turn one config into another, for a rollback."""
    return _between(boot(config), boot(wanted))


def _between(old: Machine, new: Machine) -> list[str]:
    change = _Change(old.kernel, new.kernel, _retargeted(old, new))
    settings = list(_switch_wide(old.kernel, new.kernel))
    # Switch-wide settings go first, unless they leave more holes open than before.
    if _count_holes(new.kernel) <= _count_holes(old.kernel):
        early_settings, late_settings = settings, []
    else:
        early_settings, late_settings = [], settings
    kept = by_text(new.frr)
    gone = [header for header in by_text(old.frr) if header not in kept]
    instances = [header for header in gone if header.startswith("router bgp ")]
    vrfs = [header for header in gone if header.startswith("vrf ") and header.split()[1] not in new.kernel.links]
    policy = PolicyChange(old.frr, new.frr)
    return [
        *early_settings,
        *change.stop_relays(),
        # A discard route of FRR's may have stood in for a guard until now.
        *change.add_guards(new_vrfs=False),
        *change.detach(),
        # A VNI that FRR no longer knows of would get automatic route targets, so its device goes first.
        *change.delete("vxlan"),
        *vtysh.removals(policy.old_rest, policy.new_rest),
        *_deletions(instances),
        *change.delete("other"),
        # zebra 8.4 can crash on a route in a table that had a VRF and has none now, so guards never outlast theirs.
        *change.drop_guards(),
        *change.delete("vrf"),
        *_deletions(vrfs),
        *change.create(vrfs=True),
        *change.add_guards(new_vrfs=True),
        *vtysh.block(policy.updates()),
        *vtysh.additions(policy.old_rest, policy.new_rest),
        *vtysh.block(policy.deletions()),
        *change.resize_ports(),
        *change.create(vrfs=False),
        *_new_tables(old.kernel, new.kernel, change.doomed),
        *change.attach(),
        *change.start(),
        *change.start_relays(),
        *(nft.removal(port) for port in old.kernel.tables if port not in new.kernel.tables),
        *late_settings,
    ]


def _new_tables(old: State, new: State, remade: set[str]) -> Iterator[str]:
    """A table loses its hooks with its device, so that of a subinterface which is made anew is sent again."""
    for port, table in sorted(new.tables.items()):
        if port not in old.tables or port in remade or table.keys() != old.tables[port].keys():
            yield nft.command(port, table)


def _retargeted(old: Machine, new: Machine) -> set[str]:
    """Name the tunnels of VRFs whose EVPN lines change. FRR 8.4 loses their neighbours unless they are down."""
    vrfs = set()
    kept = by_text(new.frr)
    for header, section in by_text(old.frr).items():
        if header in kept and _contents(find(section, EVPN)) != _contents(find(kept[header], EVPN)):
            vrfs.add(header.partition(" vrf ")[2])
    bridges = (link for link in old.kernel.of_kind("bridge") if link.master in vrfs)
    return {tunnel.name for bridge in bridges if (tunnel := routed_tunnel(old.kernel, bridge))}


def _contents(section: Line | None) -> object:
    """Return what a section holds, whatever its order and its export maps, or None if it is not there."""
    return section and {line.text.partition(" route-map ")[0]: _contents(line) for line in section.children}


def _deletions(headers: list[str]) -> Iterator[str]:
    """Delete each section in a `vtysh` of its own, which can be tried again until zebra has caught up."""
    for header in headers:
        yield from vtysh.block([Statement((), f"no {header}")])


def _count_holes(state: State) -> int:
    """Count the switch-wide settings that let a tenant's packets into the underlay."""
    early_rules = sum(len(state.early_rules(family)) for family in FAMILIES)
    return early_rules + state.setting(L3MDEV_ACCEPT) + (not state.filtered)


def _switch_wide(old: State, new: State) -> Iterator[str]:
    if bool(old.filtered) != bool(new.filtered):
        yield commands.ADD_FILTER if new.filtered else commands.REMOVE_FILTER
    for key in sorted({*old.sysctls, *new.sysctls}):
        if old.setting(key) != new.setting(key):
            yield commands.sysctl(key, new.setting(key))
    # The new rule comes before the old one goes, or the switch would not find its own addresses in between.
    yield from (commands.rule("add", rule) for rule in sorted(new.rules.keys() - old.rules.keys()))
    yield from (commands.rule("del", rule) for rule in sorted(old.rules.keys() - new.rules.keys()))


def _identity(link: KernelLink) -> tuple[object, ...]:
    """What cannot be changed once the device is made."""
    return (
        link.kind,
        link.parent,
        link.number,
        link.vlan_aware,
        link.kind == "vxlan" and (link.local, link.floods, link.gbp),
    )


class _Change:
    """The kernel's side of a change, as the phases that `_between` puts in order.

    A link is `doomed` if it is deleted, perhaps to be made anew, and otherwise `kept`. A kept link is `moved` if its
    master changes, and `stopped` if it is taken down. A guard is the unreachable default route that ends a VRF's table.
    """

    def __init__(self, old: State, new: State, resting: set[str]) -> None:
        self.old, self.new = old, new
        self.doomed = {
            name
            for name, link in old.links.items()
            if link.kind not in _PHYSICAL and (name not in new.links or _identity(link) != _identity(new.links[name]))
        }
        while orphans := {link.name for link in old.links.values() if link.parent in self.doomed} - self.doomed:
            self.doomed |= orphans
        self.wanted = sorted(new.links.values(), key=stanzas.position)
        # A port that the new state does not mention is left down and bare.
        self.wanted += (KernelLink(port.name, up=False) for port in old.of_kind("port") if port.name not in new.links)
        self.kept: dict[str, KernelLink] = {}
        self.moved: set[str] = set()
        self.stopped: set[str] = set()
        for link in self.wanted:
            name = link.name
            if name not in old.links or name in self.doomed:
                continue
            was = self.kept[name] = old.links[name]
            if was.master != link.master or was.master in self.doomed:
                self.moved.add(name)
            if was.up and (name in self.moved or name in resting or not link.up):
                self.stopped.add(name)

    def _survives(self, route: KernelTableRoute) -> bool:
        return not any(hop.device in self.doomed or hop.device in self.stopped for hop in route.hops)

    def _keeps_running(self, relay: RelayProcess) -> bool:
        """A relay learns its interfaces and their addresses once, as it starts."""
        if relay not in self.old.relays or relay not in self.new.relays:
            return False
        for name in filter(None, (relay.interface, relay.vrf, relay.via)):
            was, link = self.kept.get(name), self.new.links.get(name)
            if (
                not (was and link)
                or name in self.moved
                or (was.up, was.addresses.keys()) != (link.up, link.addresses.keys())
            ):
                return False
        return [*relays.preparations(self.old, relay)] == [*relays.preparations(self.new, relay)]

    def stop_relays(self) -> Iterator[str]:
        for relay in self.old.relays:
            if not self._keeps_running(relay):
                yield from relays.clearing(relay)

    def start_relays(self) -> Iterator[str]:
        for relay in self.new.relays:
            if not self._keeps_running(relay):
                yield from relays.preparations(self.new, relay)
                yield relays.start(relay)

    def detach(self) -> Iterator[str]:
        for route in self.old.routes:
            if route not in self.new.routes and not route.closes:
                yield commands.route("del", route)
        for link in reversed(self.wanted):
            if link.name not in self.kept:
                continue
            name, was = link.name, self.kept[link.name]
            if name in self.stopped:
                yield f"ip link set dev {name} down"
            if name not in self.moved:
                yield from commands.vlans_removed(was, link)
            if name in self.stopped or name in self.moved:
                if was.addresses:
                    yield f"ip address flush dev {name}"
            else:
                for address, length in was.addresses:
                    if (address, length) not in link.addresses:
                        yield f"ip address del {address}/{length} dev {name}"
            if name in self.moved and was.master:
                yield f"ip link set dev {name} nomaster"

    def delete(self, kind: Literal["vxlan", "other", "vrf"]) -> Iterator[str]:
        links = (self.old.links[name] for name in self.doomed)
        for link in sorted(links, key=_creation_order, reverse=True):
            if kind == (link.kind if link.kind in ("vxlan", "vrf") else "other"):
                yield f"ip link del dev {link.name}"

    def drop_guards(self) -> Iterator[str]:
        for route in self.old.routes:
            if route.closes and route not in self.new.routes:
                yield commands.route("del", route)

    def add_guards(self, new_vrfs: bool) -> Iterator[str]:
        fresh = {str(link.number) for link in self.new.of_kind("vrf") if link.name not in self.kept}
        for route in self.new.routes:
            if route.closes and route not in self.old.routes and (route.table in fresh) == new_vrfs:
                yield commands.route("replace", route)

    def resize_ports(self) -> Iterator[str]:
        """A port's MTU comes before its subinterfaces are made, as it limits theirs."""
        for link in self.wanted:
            was = self.kept.get(link.name) or KernelLink(link.name)
            exists = link.kind == "port" or (link.kind == "bond" and link.name in self.kept)
            if exists and link.mtu != was.mtu:
                yield f"ip link set dev {link.name} mtu {link.mtu}"

    def create(self, vrfs: bool) -> Iterator[str]:
        for link in sorted(self.wanted, key=_creation_order):
            if link.name not in self.kept and link.kind not in _PHYSICAL and (link.kind == "vrf") == vrfs:
                yield commands.create(link)

    def _before_attaching(self, link: KernelLink) -> KernelLink:
        """The link as `detach` or `create` left it."""
        was = self.kept.get(link.name)
        if was is None:
            made = replace(link, up=False, master=None, addresses={}, pvid=None, vlans={}, tags_only=False)
            if link.kind in _PHYSICAL:
                return replace(made, mtu=KernelLink(link.name).mtu)
            return replace(made, pvid=1, vlans={1: True}) if link.vlan_aware else made
        addresses = {} if link.name in self.stopped | self.moved else was.addresses
        if link.name in self.moved and link.kind != "bridge":
            return replace(was, up=False, master=None, addresses=addresses, pvid=None, vlans={})
        vlans = {vlan: bare for vlan, bare in was.vlans.items() if vlan in link.vlans}
        master = None if link.name in self.moved else was.master
        return replace(
            was, up=was.up and link.name not in self.stopped, master=master, addresses=addresses, vlans=vlans
        )

    def attach(self) -> Iterator[str]:
        for link in self.wanted:
            name, was = link.name, self._before_attaching(link)
            if link.kind == "port" and name not in self.kept:
                yield f"ip link set dev {name} down"
            if link.tags_only != was.tags_only:
                yield commands.group(link)
            if link.mtu != was.mtu and link.kind not in ("port", "bond"):
                yield f"ip link set dev {name} mtu {link.mtu}"
            if link.mac and link.mac != was.mac:
                yield f"ip link set dev {name} address {link.mac}"
            if link.master != was.master:
                yield f"ip link set dev {name} master {link.master}"
                master = self.new.links[link.master or ""]
                if master.vlan_aware:
                    was = replace(was, pvid=1, vlans={1: True})
                if link.kind == "vxlan" and None not in link.floods:
                    yield f"bridge link set dev {name} learning off"
            yield from commands.vlans_removed(was, link)
            yield from commands.vlans_added(was, link)
            if (name not in self.kept or name in self.moved) and (tuning := commands.tuning(link)):
                yield tuning
            for address, length in sorted(link.addresses.keys() - was.addresses.keys()):
                command = f"ip address add {address}/{length} dev {name}"
                yield f"{command} nodad" if address.family == 6 else command

    def start(self) -> Iterator[str]:
        def order(link: KernelLink) -> int:
            """Ports come up last, except before the VLAN devices that are on them."""
            parent = self.new.links.get(link.parent or "")
            if link.kind in ("port", "bond"):
                return len(_CREATION_ORDER) + (link.kind == "port")
            return order(parent) + 1 if link.kind == "vlan" and parent else _creation_order(link)[0]

        for link in sorted(self.wanted, key=order):
            if link.up and not self._before_attaching(link).up:
                yield f"ip link set dev {link.name} up"
        for route in self.new.routes:
            if not route.closes and not (route in self.old.routes and self._survives(route)):
                yield commands.route("replace", route)


def _creation_order(link: KernelLink) -> tuple[int, tuple[object, ...]]:
    return _CREATION_ORDER.index(link.kind) if link.kind in _CREATION_ORDER else len(_CREATION_ORDER), stanzas.position(
        link
    )
