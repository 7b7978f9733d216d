"""Hypothesis draws of whole fabrics. They follow FRR's grammar, and owe nothing to fabctl's renderer."""

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.lab.routing import state as plan
from tests.lab.routing.policies import COMMUNITIES, Policies
from tests.lab.routing.state import DEFAULT, FAMILIES, OUTSIDE, SPINE, End, Line, Setting, State, Table

EVPN = "l2vpn evpn"
UNICAST = {4: "ipv4 unicast", 6: "ipv6 unicast"}
_VNIS = {"red": 5001, "blue": 5002, "green": 5003}
_SWITCH_ASNS = {"spine": 65100, "leaf1": 65101, "leaf2": 65102, OUTSIDE: 64900}
_DRAWS_PER_SEED = 50
_UNHURRIED = {"deadline": None, "suppress_health_check": list(HealthCheck)}


class Fabric:
    """A healthy spine and two leaves with three tenants, and the means to add lines to them."""

    def __init__(self, numbering="per switch", automatic_targets=False, peer_groups=False, allowas_in=False):
        self.numbering, self.automatic_targets = numbering, automatic_targets
        self.peer_groups, self.allowas_in = peer_groups, allowas_in
        self.vnis = {table: _VNIS[table.vrf] for table in plan.TENANT_TABLES}
        # Each end of a session: its table, the names that stand for its neighbour, and its address families.
        self.neighbors = []
        self.settings = []
        for table in plan.UNDERLAY:
            self.add_underlay(table)
        for table in plan.TENANT_TABLES:
            self.add_tenant(table)
        self.base, self.settings = tuple(self.settings), []

    def state(self):
        return State(tuple(self.vnis.items()), self.base, tuple(self.settings))

    def asn(self, table):
        if self.numbering == "one AS" and table.switch != OUTSIDE:
            return _SWITCH_ASNS["spine"]
        if self.numbering == "per VRF" and table.vrf != DEFAULT:
            return 65200 + table.number
        return _SWITCH_ASNS[table.switch]

    def target(self, table):
        """The route target that the table exports while it is healthy."""
        return f"{self.asn(table) if self.automatic_targets else 65000}:{self.vnis[table]}"

    def line(self, table, family, text):
        router = f"router bgp {self.asn(table)}" + ("" if table.vrf == DEFAULT else f" vrf {table.vrf}")
        return Line(table.switch, (router, f"address-family {family}", text) if family else (router, text))

    def add(self, table, family, text, originates=None):
        originated = ((originates, table),) if originates else ()
        self.settings.append(Setting((self.line(table, family, text),), originated))

    def add_router(self, table):
        # Updates go out at once, and a busy machine costs no session.
        timers = "coalesce-time 10", "timers bgp 60 180"
        texts = f"bgp router-id {table.address(4)}", "no bgp network import-check", *timers
        lines = [self.line(table, None, text) for text in texts]
        self.settings.append(Setting((Line(table.switch, ("bgp route-map delay-timer 0",)), *lines)))

    def add_underlay(self, table):
        self.add_router(table)
        for family in FAMILIES:
            self.add(table, UNICAST[family], f"network {table.connected(family)}")
        if table != SPINE:
            self.add(table, EVPN, "advertise-all-vni")
            self.add_session(SPINE, table, [*UNICAST.values(), EVPN])

    def add_tenant(self, table):
        self.add_router(table)
        for family in FAMILIES:
            self.add(table, UNICAST[family], "redistribute connected")
            self.add(table, EVPN, f"advertise {UNICAST[family]}")
        if not self.automatic_targets:
            self.add(table, EVPN, f"route-target both {self.target(table)}")

    def add_session(self, one, other, families, naming=("ipv4", "ipv4")):
        """`naming` says how each end names the other: by "ipv4" or "ipv6" address, "interface", or listen "range"."""
        number = len(self.neighbors) // 2 + 1
        near, far = End(one, number, 0), End(other, number, 1)
        lines = []
        for ends, form in zip(((near, far), (far, near)), naming, strict=True):
            names, texts = self._neighbor(*ends, form)
            table, peer = (end.table for end in ends)
            self.neighbors.append((table, names, families))
            lines += [self.line(table, None, text) for text in texts]
            lines += self._activation(table, peer, names[0], families)
        self.settings.append(Setting(tuple(lines), cable=(near, far)))

    def _neighbor(self, near, far, form):
        """The names under which the neighbour takes settings, its group's first, and the lines that define it."""
        name = near.port if form == "interface" else far.address(6 if form == "ipv6" else 4)
        neighbor = f"neighbor {name}{' interface' * (form == 'interface')}"
        remote_as, group = f"remote-as {self.asn(far.table)}", f"GROUP{near.port}"
        if not self.peer_groups and form != "range":
            return (name,), [f"{neighbor} {remote_as}", f"neighbor {name} timers connect 1"]
        texts = [f"neighbor {group} {text}" for text in ("peer-group", remote_as, "timers connect 1")]
        if form == "range":
            return (group,), [*texts, f"bgp listen range {far.subnet(4)} peer-group {group}"]
        return (group, name), [*texts, f"{neighbor} peer-group {group}"]

    def _activation(self, table, peer, name, families):
        if UNICAST[4] not in families:
            yield self.line(table, UNICAST[4], f"no neighbor {name} activate")
        for family in families:
            yield self.line(table, family, f"neighbor {name} activate")
            if self.allowas_in and OUTSIDE not in (table.switch, peer.switch) and table != SPINE:
                yield self.line(table, family, f"neighbor {name} allowas-in 1")
            if table == SPINE and self.asn(table) == self.asn(peer):
                yield self.line(table, family, f"neighbor {name} route-reflector-client")
            if self.numbering == "one AS" and family != EVPN:
                yield self.line(table, family, f"neighbor {name} next-hop-self force")


class Changes:
    """Draws changes to a fabric. Most fall on a few tables, so that they bear on each other."""

    def __init__(self, draw, fabric):
        self.fabric = fabric
        leaf, other_leaf = draw(st.permutations(plan.LEAVES))
        vrfs = draw(st.permutations([*plan.TENANTS, DEFAULT]))
        self.leaf, self.vrfs = leaf, vrfs
        self.tables = [Table(leaf, vrfs[0]), Table(leaf, vrfs[1])] * 3
        self.tables += [Table(other_leaf, vrfs[0]), Table(other_leaf, vrfs[1]), Table(leaf, vrfs[2])]
        self.tenants = [table for table in self.tables if table.vrf != DEFAULT]
        if DEFAULT in vrfs[:2]:
            self.tables += [SPINE] * 3
        self.targets = [*dict.fromkeys(map(fabric.target, self.tenants)), "65000:999"]
        self.policies = Policies(draw, fabric.settings, self.tables, self.targets)
        self.pick, self.chance = self.policies.pick, self.policies.chance
        # Where routes may cross from. Their tables get more of the origins and of the maps that mark.
        self.sources = []
        self._outside_routers = list(plan.OUTSIDE_ROUTERS)

    def draw(self):
        joins = [self.import_vrf] * 6 + [self.route_target] * 3 + [self.session] * 2 + [self.outside_router] * 2
        joins += [self.partners] * 3 + [self.filtered_outsider] * 2
        for _ in range(self.pick(1, 1, 1, 1, 2, 2, 3, 0)):
            self.pick(*joins, self.import_chain, self.import_chain, self.outside_vtep, self.other_vni)()
        others = [self.redistribute] * 4 + [self.session_filter] * 3 + [self.advertise_map] * 2
        others += [self.network, self.network, self.aggregate, self.aggregate, self.static]
        others += [self.neighbor_default, self.evpn_default, self.send_community]
        for _ in range(self.pick(2, 1, 2, 3, 3, 4, 6)):
            self.pick(*others)()

    def _families(self):
        return self.pick(FAMILIES, FAMILIES, (4,), (6,))

    def _naming(self):
        return self.pick(*[("ipv4", "ipv4")] * 3, ("ipv6", "ipv6"), ("interface", "interface"), ("range", "ipv4"))

    def _source(self):
        return self.pick(*self.sources * 6, *self.tables)

    def _tenant_source(self):
        return self.pick(*(table for table in self.sources * 6 + self.tables if table.vrf != DEFAULT))

    def _map(self, table, purpose, percent):
        return f" route-map {self.policies.route_map(table.switch, purpose)}" if self.chance(percent) else ""

    def import_vrf(self):
        table = self.pick(*(table for table in self.tables if table != SPINE))
        neighbours = [other for other in self.tables if other.switch == table.switch and other != table]
        self._import(table, self.pick(*neighbours))

    def import_chain(self):
        """A VRF imports one that imports a third: on one leaf, or on two, with EVPN between them."""
        first, middle, last = self.vrfs[:3]
        self._import(Table(self.leaf, middle), Table(self.leaf, first))
        leaf = self.pick(*plan.LEAVES)
        self._import(Table(leaf, last), Table(leaf, middle))

    def _import(self, table, source):
        self.sources += [source, SPINE] if source.vrf == DEFAULT else [source]
        route_map, families = self._map(table, "filter", 75), self._families()
        for family in families:
            if route_map and self.chance(90):
                self.fabric.add(table, UNICAST[family], f"import vrf{route_map}")
            self.fabric.add(table, UNICAST[family], f"import vrf {source.vrf}")

    def partners(self):
        """Two tenants share as peers do, or a service and its user: by prefix, and with nothing exported again."""
        one, other = [vrf for vrf in self.vrfs if vrf != DEFAULT][:2]
        for taker, giver in ((one, other), (other, one)):
            givers = [Table(leaf, giver) for leaf in plan.LEAVES]
            self.sources += givers
            for table in (Table(leaf, taker) for leaf in plan.LEAVES if self.chance(80)):
                inward = self._prefix_map(table, givers, "permit", "deny")
                outward = self._prefix_map(table, givers, "deny", "permit") if self.chance(75) else None
                for family in FAMILIES:
                    self.fabric.add(table, UNICAST[family], f"import vrf route-map {inward}")
                    self.fabric.add(table, UNICAST[family], f"import vrf {giver}")
                    if outward:
                        self.fabric.add(table, EVPN, f"advertise {UNICAST[family]} route-map {outward}")

    def filtered_outsider(self):
        """A gateway, or a tenant's host behind a listen range, that may announce its own block and no route target."""
        if not self._outside_routers:
            return
        table, outsider = self.pick(*self.tenants), self._outside_routers.pop()
        self.sources.append(table)
        self.fabric.add_router(outsider)
        self.fabric.add_session(table, outsider, list(UNICAST.values()), self.pick(("ipv4", "ipv4"), ("range", "ipv4")))
        name = self.fabric.neighbors[-2][1][0]
        stripping = ["set extcommunity none"] if self.chance(75) else []
        inward = self._prefix_map(table, [outsider], "permit", "deny", *stripping)
        outward = self._prefix_map(table, [table], "permit", "deny")
        for family in FAMILIES:
            for setting in (f"route-map {inward} in", f"route-map {outward} out", "maximum-prefix 100"):
                self.fabric.add(table, UNICAST[family], f"neighbor {name} {setting}")
        self._announce_from_outside(outsider)

    def _prefix_map(self, table, owners, action, otherwise, *sets):
        """Add a route map that does one thing with the blocks of some tables and another with the rest, and name it."""
        name, paths = f"BLOCKS{len(self.fabric.settings)}", []
        for family, longest in ((4, 32), (6, 128)):
            for number, owner in enumerate(owners, 1):
                paths.append(
                    (f"{plan.IP[family]} prefix-list {name} seq {number} permit {owner.block(family)} le {longest}",)
                )
            header = f"route-map {name} {action} {family}"
            paths += ((header, text) for text in (f"match {plan.IP[family]} address prefix-list {name}", *sets))
        paths.append((f"route-map {name} {otherwise} 65535",))
        self.fabric.settings.append(Setting(tuple(Line(table.switch, path) for path in paths)))
        return name

    def route_target(self):
        table, other = self.pick(*self.tenants), self.pick(*self.tenants)
        way, vni = self.pick("import", "import", "export", "both"), self.fabric.vnis[other]
        value = self.pick(*self.targets, *self.targets, f"64999:{vni}", f"*:{vni}" if way == "import" else f"1:{vni}")
        self.sources += [table, other]
        self.fabric.add(table, EVPN, f"route-target {way} {value}")
        if self.chance(40):
            self._filter(*self.pick(*(end for end in self._inside_neighbors() if EVPN in end[2]))[:2], [EVPN])

    def other_vni(self):
        """Automatic targets follow the VNI, so two tenants that swap theirs on one leaf import each other's routes."""
        vnis, table = self.fabric.vnis, self.pick(*self.tenants)
        other = Table(table.switch, self.pick(*plan.TENANTS))
        vnis[table], vnis[other] = vnis[other], vnis[table]

    def session(self):
        one = self.pick(*self.tables)
        other = self.pick(*(table for table in self.tables if table.vrf != one.vrf))
        self.sources += [one, other]
        self.fabric.add_session(one, other, [UNICAST[family] for family in self._families()], self._naming())
        for neighbor in self.fabric.neighbors[-2:]:
            for _ in range(self.pick(1, 1, 0, 2)):
                self._filter(*neighbor)

    def outside_router(self):
        if not self._outside_routers:
            return
        table, outsider = self.pick(*self.tables), self._outside_routers.pop()
        self.fabric.add_router(outsider)
        self.fabric.add_session(table, outsider, list(UNICAST.values()), self._naming())
        if self.chance(60):
            self._filter(*self.fabric.neighbors[-2], direction="in")
        self._announce_from_outside(outsider)

    def outside_vtep(self):
        if plan.OUTSIDE_TENANT not in self.fabric.vnis:
            self.fabric.vnis[plan.OUTSIDE_TENANT] = self.pick(5009, *_VNIS.values())
            self.fabric.add_underlay(plan.OUTSIDE_VTEP)
            self.fabric.add_tenant(plan.OUTSIDE_TENANT)
            self._announce_from_outside(plan.OUTSIDE_TENANT)

    def _announce_from_outside(self, outsider):
        for third in (2, 3):
            name = f"{outsider.vrf}{third}"
            header = f"route-map {name} permit 10"
            self.fabric.settings.append(Setting((Line(OUTSIDE, (header,)),)))
            for text in (f"community {self.pick(*COMMUNITIES)}", f"extcommunity rt {self.pick(*self.targets)}"):
                if self.chance(70):
                    self.fabric.settings.append(Setting((Line(OUTSIDE, (header, f"set {text}")),)))
            is_default = third == 3 and self.chance(30)
            for family in FAMILIES:
                prefix = plan.EVERYTHING[family] if is_default else outsider.subnet(family, third)
                self.fabric.add(outsider, UNICAST[family], f"network {prefix} route-map {name}", prefix)

    def redistribute(self):
        table = self._source()
        route_map = self._map(table, "mark", 90)
        for family in self._families():
            self.fabric.add(table, UNICAST[family], f"redistribute connected{route_map}")

    def static(self):
        table, is_default = self._source(), self.chance(25)
        route_map, section = self._map(table, "mark", 60), () if table.vrf == DEFAULT else (f"vrf {table.vrf}",)
        for family in self._families():
            prefix = plan.EVERYTHING[family] if is_default else table.subnet(family, 2)
            route = Line(table.switch, (*section, f"{plan.IP[family]} route {prefix} blackhole"))
            self.fabric.settings.append(Setting((route,), ((prefix, table),)))
            self.fabric.add(table, UNICAST[family], f"redistribute static{route_map}")

    def network(self):
        table = self._source()
        route_map = self._map(table, "mark", 60)
        for family in self._families():
            prefix = self.pick(table.subnet(family, 3), table.connected(family), plan.EVERYTHING[family])
            self.fabric.add(table, UNICAST[family], f"network {prefix}{route_map}", prefix)

    def aggregate(self):
        table, is_wide = self._source(), self.chance(50)
        options = " as-set" * self.chance(50) + " summary-only" * self.chance(25) + self._map(table, "mark", 40)
        for family in self._families():
            prefix = plan.ALL_BLOCKS[family] if is_wide else table.block(family)
            self.fabric.add(table, UNICAST[family], f"aggregate-address {prefix}{options}", prefix)

    def advertise_map(self):
        table = self._tenant_source()
        route_map = self._map(table, self.pick("mark", "filter"), 100)
        for family in self._families():
            self.fabric.add(table, EVPN, f"advertise {UNICAST[family]}{route_map}")

    def evpn_default(self):
        table = self._tenant_source()
        for family in self._families():
            self.fabric.add(table, EVPN, f"default-originate ipv{family}", plan.EVERYTHING[family])

    def _inside_neighbors(self):
        return [neighbor for neighbor in self.fabric.neighbors if neighbor[0].switch != OUTSIDE]

    def _neighbor(self):
        """Sessions that were drawn come up more often than the fabric's own."""
        neighbors = self._inside_neighbors()
        return self.pick(*neighbors, *neighbors[4:] * 2)

    def neighbor_default(self):
        table, names, families = self._neighbor()
        text = f"neighbor {self.pick(*names)} default-originate{self._map(table, 'mark', 50)}"
        for family in self._families():
            if UNICAST[family] in families:
                self.fabric.add(table, UNICAST[family], text, plan.EVERYTHING[family])

    def send_community(self):
        table, names, families = self._neighbor()
        kind = self.pick("", " standard", " extended", " all", " large")
        # FRR 8.4 has no such command for EVPN.
        family = self.pick(*(family for family in families if family != EVPN))
        self.fabric.add(table, family, f"no neighbor {self.pick(*names)} send-community{kind}")

    def session_filter(self):
        table, names, families = self._neighbor()
        if EVPN in families:
            families = self.pick([EVPN], [EVPN], list(UNICAST.values()))
        self._filter(table, names, families)

    def _filter(self, table, names, families, direction=None):
        name, direction = self.pick(*names), direction or self.pick("in", "out")
        if len(families) > 1 and self.chance(30):
            families = [self.pick(*families)]
        if EVPN not in families and self.chance(20):
            for family in (family for family in FAMILIES if UNICAST[family] in families):
                prefix_list = self.policies.prefix_list(table.switch, family)
                self.fabric.add(table, UNICAST[family], f"neighbor {name} prefix-list {prefix_list} {direction}")
            return
        route_map = self._map(table, self.pick("filter", "mark"), 100)
        for family in families:
            self.fabric.add(table, family, f"neighbor {name}{route_map} {direction}")


@st.composite
def states(draw):
    """A fabric in one of several styles, with changes that may or may not let routes cross."""
    fabric = Fabric(
        numbering=draw(st.sampled_from(("per switch", "per switch", "per VRF", "one AS"))),
        automatic_targets=draw(st.booleans()),
        peer_groups=draw(st.sampled_from((False, False, False, True))),
        allowas_in=draw(st.sampled_from((False, False, False, True))),
    )
    Changes(draw, fabric).draw()
    return fabric.state()


def sample(count, first_seed):
    """`count` distinct states, the same ones for the same seed.

    They are drawn first and run afterwards, as FRR spends its time waiting and many states can wait at once.
    """
    drawn = {}

    @settings(max_examples=_DRAWS_PER_SEED, database=None, phases=[Phase.generate], **_UNHURRIED)
    @given(states())
    def collect(state):
        batch.append(state)

    number = 0
    while len(drawn) < count:
        batch = []
        seed(f"{first_seed} {number}")(collect)()
        # Hypothesis begins with its simplest examples, and follows each new one with near copies.
        drawn |= dict.fromkeys(batch[_DRAWS_PER_SEED // 5 :: 2])
        number += 1
    return list(drawn)[:count]
