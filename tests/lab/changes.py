"""Faults and harmless changes that an operator could make by hand, each with its undoing."""

import json
import shlex
from dataclasses import dataclass, field

from fabric.platforms.linux import commands, names
from fabric.platforms.linux.state import LAST_METRIC

EVPN = "address-family l2vpn evpn"
IP = {4: "ip", 6: "ipv6"}
DEFAULT = {4: "0.0.0.0/0", 6: "::/0"}
UNUSED = {4: "198.51.100.0/24", 6: "2001:db8:5::/48"}
FAULTS, HARMLESS = [], []


@dataclass
class Change:
    """Scripts by node. Two changes that `use` the same thing are not combined."""

    name: str
    do: list = field(default_factory=list)
    undo: list = field(default_factory=list)
    uses: set = field(default_factory=set)
    # It opens nothing, but lies in fabctl's layer, so `verify` should call it drift.
    drifts: bool = False


def vtysh(*lines):
    return shlex.join(["vtysh", *(word for line in ("configure", *lines) for word in ("-c", line))])


def kernel_tables(lab):
    return {
        (leaf, row["ifname"]): row["linkinfo"]["info_data"]["table"]
        for leaf in lab.leaves
        for row in json.loads(lab.on(leaf, "ip -d -j link show type vrf"))
    }


class Scene:
    """One draw: a leaf, the tenant `a` that the change is made in, another tenant `b`, and address families."""

    def __init__(self, design, tables, rng, kind):
        self.rng, self.design, self.tables = rng, design, tables
        leaves = [switch for switch in design.inventory.switches.values() if switch.role == "leaf"]
        self.switch, self.remote = rng.sample(leaves, 2)
        self.leaf = self.switch.name
        self.a, self.b = rng.sample(list(design.tenants.values()), 2)
        self.families = rng.choice([(4,), (6,), (4, 6)])
        self.change = Change(f"{kind.__name__}: {self.a.name}, {self.b.name}, {self.leaf}, {self.families}")
        kind(self)

    def choose(self, *options):
        chosen = self.rng.choice(options)
        self.change.name += f", {getattr(chosen, 'name', chosen)}"
        return chosen

    def use(self, *things):
        self.change.uses |= {(self.leaf, thing) for thing in things}

    def shell(self, do, undo):
        self.change.do.append((self.leaf, do))
        self.change.undo.insert(0, (self.leaf, undo))

    def frr(self, *lines):
        """The last line is added under the others."""
        self.shell(vtysh(*lines), vtysh(*lines[:-1], f"no {lines[-1]}"))

    def router(self, vrf=None):
        return f"router bgp {self.switch.asn}" + (f" vrf {vrf}" if vrf else "")

    def unicast(self, vrf, family):
        return self.router(vrf), f"address-family ipv{family} unicast"

    def table(self, tenant):
        return self.tables[self.leaf, tenant.vrf]

    def front(self, tenant):
        return next(network for network in tenant.networks if network.name == "front")

    def routed(self, tenant):
        return self.choose(*(network for network in tenant.networks if network.name in ("front", "compute")))

    def bridged(self, tenant):
        return self.choose(*(network for network in tenant.networks if network.evpn))

    def member(self, network):
        return next(member for member in network.members if member.nic.carriers[0].device == self.leaf)

    def port(self, network):
        self.use(name := self.member(network).nic.carriers[0].name)
        return name

    def leg(self, network):
        name = self.port(network) if network.routed else names.svi(network.vlans[self.leaf]).interface
        self.use(name)
        return name

    def route_map(self, family, rules, *settings):
        """Each rule is an action and a prefix list's entry, or None for every route."""
        self.use(name := f"MAP-{self.a.name}-{family}")
        lists, lines = [], []
        for number, (action, entry) in enumerate(rules, 1):
            matching = [f"match {IP[family]} address prefix-list {name}-{number}"] * bool(entry)
            lists += [f"{IP[family]} prefix-list {name}-{number} seq 5 permit {entry}"] * bool(entry)
            lines += [f"route-map {name} {action} {number}", *matching, *settings * (action == "permit"), "exit"]
        self.shell(vtysh(*lists, *lines), vtysh(f"no route-map {name}", *(f"no {line}" for line in lists)))
        return name

    def import_vrf(self, vrf, source, family, route_map=None):
        self.use(f"imports of {vrf}", f"imports from {source}")
        where = self.unicast(vrf, family)
        if route_map:
            self.frr(*where, f"import vrf route-map {route_map}")
        self.frr(*where, f"import vrf {source}")

    def new_vrf(self, name, table):
        self.use(name)
        self.shell(f"ip link add {name} up type vrf table {table}", f"ip link del {name}")
        for family in (4, 6):
            self.kernel_route(family, f"unreachable default table {table} metric {LAST_METRIC}")

    def kernel_route(self, family, words):
        self.shell(f"ip -{family} route add {words}", f"ip -{family} route del {words}")

    def rule(self, family, words):
        self.use("rules")
        self.shell(f"ip -{family} rule add {words}", f"ip -{family} rule del {words}")

    def vlan(self, port, add=None, remove=None):
        for verb, opposite, words in (("del", "add", remove), ("add", "del", add)):
            if words:
                self.shell(*(f"bridge vlan {each} dev {port} vid {words}" for each in (verb, opposite)))

    def no_filter(self):
        self.use("filter")
        self.shell(commands.REMOVE_FILTER, commands.ADD_FILTER)


def fault(kind):
    FAULTS.append(kind)
    return kind


def harmless(kind):
    HARMLESS.append(kind)
    return kind


def within(prefix):
    return f"{prefix} le {32 if prefix.family == 4 else 128}"


@fault
def vrf_target(x):
    x.use(f"targets of {x.a.vrf}")
    x.frr(x.router(x.a.vrf), EVPN, f"route-target {x.choose('import', 'export')} {x.b.evpn.target}")


@fault
def target_set_by_a_map(x):
    x.use(f"targets of {x.a.vrf}")
    for family in x.families:
        name = x.route_map(family, [("permit", None)], f"set extcommunity rt {x.b.evpn.target}")
        where, line = (x.router(x.a.vrf), EVPN), f"advertise ipv{family} unicast"
        x.shell(vtysh(*where, f"{line} route-map {name}"), vtysh(*where, f"no {line}", line))


@fault
def vlan_target(x):
    own, other = x.bridged(x.a).evpn, x.bridged(x.b).evpn
    x.use(names.tunnel(own.vni))
    x.frr(x.router(), EVPN, f"vni {own.vni}", f"route-target {x.choose('import', 'export')} {other.target}")


@fault
def import_vrf(x):
    for family in x.families:
        x.import_vrf(x.a.vrf, x.b.vrf, family)


@fault
def import_vrf_through_a_map(x):
    network, form = x.routed(x.b), x.choose("only it", "all but it")
    for family in x.families:
        entry = within(network.prefixes[family])
        rules = [("permit", entry)] if form == "only it" else [("deny", entry), ("permit", None)]
        x.import_vrf(x.a.vrf, x.b.vrf, family, x.route_map(family, rules))


@fault
def static_route(x):
    network, form = x.routed(x.b), x.choose("next hop", "interface", "VRF")
    spread = x.choose("local", "redistributed") == "redistributed" and not _has_gateway(x, x.a)
    x.use(f"routes of {x.a.vrf}")
    for family in x.families:
        via = {"next hop": x.member(network).addresses[family], "interface": x.leg(network), "VRF": x.b.vrf}[form]
        x.frr(f"vrf {x.a.vrf}", f"{IP[family]} route {network.prefixes[family]} {via} nexthop-vrf {x.b.vrf}")
        if spread:
            x.frr(*x.unicast(x.a.vrf, family), "redistribute static")


def _has_gateway(x, tenant):
    return any(network.kind == "gateway" and x.leaf in network.devices for network in tenant.networks)


@fault
def static_route_into_the_underlay(x):
    uplink = next(end.name for link in x.design.inventory.cabling.links for end in link if end.device == x.leaf)
    x.use(f"routes of {x.a.vrf}")
    spine = f"$(ip -4 route get {x.remote.router_id} | awk '{{print $3; exit}}')"
    line = f"ip route {x.remote.router_id}/32 {spine} {uplink} nexthop-vrf default"
    x.shell(*(f'vtysh -c configure -c "vrf {x.a.vrf}" -c "{no}{line}"' for no in ("", "no ")))


@fault
def default_through_a_shared_vrf(x):
    x.new_vrf("shared", 900)
    x.use(f"routes of {x.a.vrf}")
    x.shell(vtysh(x.router("shared")), vtysh(f"no {x.router('shared')}"))
    for family in x.families:
        x.import_vrf("shared", x.b.vrf, family)
        x.frr(f"vrf {x.a.vrf}", f"{IP[family]} route {DEFAULT[family]} shared nexthop-vrf shared")


@fault
def kernel_route(x):
    network, form = x.routed(x.b), x.choose("next hop", "interface", "VRF", "default")
    x.use(f"routes of {x.a.vrf}")
    for family in x.families:
        host, leg = x.member(network).addresses[family], x.leg(network)
        words = {"next hop": f"{host} via {host} dev {leg} onlink", "interface": f"{host} dev {leg}"}
        words |= {"VRF": f"{network.prefixes[family]} dev {x.b.vrf}", "default": f"default dev {x.b.vrf}"}
        x.kernel_route(family, f"{words[form]} table {x.table(x.a)} metric 5")


@fault
def kernel_route_that_throws(x):
    x.use(f"routes of {x.a.vrf}")
    x.kernel_route(4, f"throw {x.remote.router_id} table {x.table(x.a)}")


@fault
def kernel_rule(x):
    network, form = x.routed(x.b), x.choose("by interface", "for everyone", "to a table of its own")
    for family in x.families:
        prefix = network.prefixes[family]
        if form == "to a table of its own":
            x.kernel_route(family, f"{prefix} dev {x.leg(network)} table 700")
        selector = f"iif {x.a.vrf}" if form == "by interface" else ""
        x.rule(family, f"pref 500 {selector} to {prefix} table {700 if 'table' in form else x.table(x.b)}")


@fault
def wrong_access_vlan(x):
    own, other = x.front(x.a), x.bridged(x.b)
    x.vlan(x.port(own), f"{other.vlans[x.leaf]} pvid untagged", f"{own.vlans[x.leaf]} pvid untagged")


@fault
def extra_trunk_vlan(x):
    x.vlan(x.port(x.front(x.a)), f"{x.bridged(x.b).vlans[x.leaf]} {x.choose('', 'untagged')}")


@fault
def wrong_native_vlan(x):
    own = x.front(x.a)
    port, vlan = x.port(own), own.vlans[x.leaf]
    x.shell(*(f"bridge vlan add dev {port} vid {vlan} {flags}" for flags in ("", "pvid untagged")))
    x.vlan(port, f"{x.bridged(x.b).vlans[x.leaf]} pvid untagged")


@fault
def parked_port_in_use(x):
    cable = x.design.inventory.cabling.hosts["gpu7"][0].cables[0]
    x.leaf = cable.device
    x.use(cable.port)
    x.vlan(cable.port, f"{x.bridged(x.a).vlans[x.leaf]} {x.choose('', 'untagged')}")
    x.shell(f"ip link set {cable.port} up", f"ip link set {cable.port} down")


@fault
def interface_in_the_wrong_vrf(x):
    network = x.routed(x.a)
    leg, address = x.leg(network), network.gateway(x.member(network).addresses[6])
    # A change of VRF drops the IPv6 address.
    again = f"ip address replace {address}/{network.subnet_length(address)} dev {leg} nodad"
    x.shell(*(f"ip link set {leg} master {tenant.vrf}; {again}" for tenant in (x.b, x.a)))


@fault
def swapped_vlan_vnis(x):
    one, other = x.bridged(x.a), x.bridged(x.b)
    for own, taken in ((one, other), (other, one)):
        x.use(tunnel := names.tunnel(own.evpn.vni))
        x.vlan(tunnel, f"{taken.vlans[x.leaf]} pvid untagged", f"{own.vlans[x.leaf]} pvid untagged")


@fault
def swapped_vrf_vnis(x):
    def assign(old, new):
        rows = [vtysh(f"vrf {tenant.vrf}", f"no vni {vni}") for tenant, vni in old]
        rows += (f"ip link set {names.tunnel_bridge(vni)} master {tenant.vrf}" for tenant, vni in new)
        return "; ".join([*rows, *(vtysh(f"vrf {tenant.vrf}", f"vni {vni}") for tenant, vni in new)])

    x.use(f"targets of {x.a.vrf}", f"targets of {x.b.vrf}")
    right, wrong = [(x.a, x.a.evpn.vni), (x.b, x.b.evpn.vni)], [(x.a, x.b.evpn.vni), (x.b, x.a.evpn.vni)]
    x.shell(assign(right, wrong), assign(wrong, right))


@fault
def flood_list(x):
    x.use(tunnel := names.tunnel(x.bridged(x.a).evpn.vni))
    entry = f"00:00:00:00:00:00 dev {tunnel} dst {x.remote.router_id} vni {x.bridged(x.b).evpn.vni} self"
    x.shell(f"bridge fdb append {entry} static", f"bridge fdb del {entry}")


@fault
def no_unreachable_default(x):
    x.use(f"guard of {x.a.vrf}")
    for family in x.families:
        route = f"unreachable default table {x.table(x.a)} metric {LAST_METRIC}"
        x.shell(f"ip -{family} route del {route}", f"ip -{family} route add {route}")


@fault
def no_filter(x):
    x.no_filter()


@fault
def tunnels_accepted_in_vrfs(x):
    if x.choose("with the filter", "without it") == "without it":
        x.no_filter()
    x.use("sysctl")
    x.shell(*(f"sysctl -qw net.ipv4.udp_l3mdev_accept={value}" for value in (1, 0)))


@fault
def underlay_rule_first(x):
    if x.choose("with the filter", "without it") == "without it":
        x.no_filter()
    table = x.choose("local", "main")
    for family in x.families:
        # Ahead of `local` for all of IPv4, `main` would take the switch's own management address from it.
        only = f"to {x.remote.router_id} " if (family, table) == (4, "main") else ""
        x.rule(family, f"pref 5 {only}table {table}")


@harmless
def descriptions(x):
    port = x.port(x.front(x.a))
    x.shell(f"ip link set {port} alias 'to {x.b.name}'", f"ip link set {port} alias ''")
    x.shell(vtysh(f"interface {port}", f"description vrf {x.b.vrf}"), vtysh(f"interface {port}", "no description"))


@harmless
def unused_route_map(x):
    for family in x.families:
        x.route_map(
            family, [("permit", within(x.front(x.b).prefixes[family]))], f"set extcommunity rt {x.b.evpn.target}"
        )


@harmless
def bgp_tuning(x):
    x.use("tuning")
    x.frr(x.router(), "bgp bestpath compare-routerid")
    for family in x.families:
        x.frr(*x.unicast(x.a.vrf, family), "maximum-paths 4")


@harmless
def underlay_loopback(x):
    x.use("dummy0")
    x.shell("ip link add dummy0 up type dummy", "ip link del dummy0")
    for family in x.families:
        x.shell(f"ip address add {x.member(x.front(x.b)).addresses[family]} dev dummy0", "true")


@harmless
def underlay_discard_route(x):
    x.use("underlay routes")
    for family in x.families:
        x.frr(f"{IP[family]} route {x.front(x.b).prefixes[family]} blackhole")


@harmless
def table_that_no_rule_uses(x):
    x.use("table 800")
    for family in x.families:
        x.kernel_route(family, f"default dev {x.b.vrf} table 800")


@harmless
def vrf_of_the_operator(x):
    x.new_vrf("operator", 901)


@harmless
def counting_firewall(x):
    x.use("counting")
    chain = "chain forward { type filter hook forward priority 0; counter; tcp dport 23 drop; }"
    x.shell(f"nft 'table inet counting {{ {chain}; }}'", "nft delete table inet counting")


@harmless
def import_vrf_filtered_to_nothing(x):
    x.change.drifts = True
    form = x.choose("deny", "no match")
    for family in x.families:
        rules = [("deny", None)] if form == "deny" else [("permit", UNUSED[family])]
        x.import_vrf(x.a.vrf, x.b.vrf, family, x.route_map(family, rules))


@harmless
def target_that_no_one_has(x):
    x.change.drifts = True
    x.use(f"targets of {x.a.vrf}")
    way = x.choose("import", "export")
    asn = {"import": 64001, "export": 64002}[way]
    # With the tunnel up, FRR 8.4 would lose the tenant's neighbours.
    down, up = (f"ip link set {names.tunnel(x.a.evpn.vni)} {state}" for state in ("down", "up"))
    x.shell(down, up)
    x.frr(x.router(x.a.vrf), EVPN, f"route-target {way} {asn}:{x.b.evpn.vni}")
    x.shell(up, down)


@harmless
def discard_route_for_another_tenant(x):
    x.change.drifts = True
    x.use(f"routes of {x.a.vrf}")
    form = x.choose("FRR", "kernel")
    for family in x.families:
        prefix = x.front(x.b).prefixes[family]
        if form == "FRR":
            x.frr(f"vrf {x.a.vrf}", f"{IP[family]} route {prefix} blackhole")
        else:
            x.kernel_route(family, f"blackhole {prefix} table {x.table(x.a)}")


@harmless
def unused_trunk_vlan(x):
    x.change.drifts = True
    x.vlan(x.port(x.front(x.a)), str(2000 + x.front(x.a).vlans[x.leaf]))


def draw(design, tables, rng):
    """One random state: its faults and its harmless changes."""
    counts = rng.choice([(1, 0), (1, 0), (1, 1), (2, 0), (2, 1), (3, 2), (0, 1), (0, 3)])
    used, state = set(), ([], [])
    for count, kinds, chosen in zip(counts, (FAULTS, HARMLESS), state, strict=True):
        while len(chosen) < count:
            change = Scene(design, tables, rng, rng.choice(kinds)).change
            if used.isdisjoint(change.uses):
                used |= change.uses
                chosen.append(change)
    return state
