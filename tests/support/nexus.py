"""A small Nexus fabric, the other ways in which such switches print their configs, and a loopback NX-API."""

import json
import re
import shutil
import threading

from fabric import platforms
from fabric.model import facts as f
from fabric.model.device import Capture
from fabric.platforms.base import RejectedCommand
from fabric.platforms.nxos import ports, tree
from fabric.platforms.nxos.twin import Console
from tests.support.site import ROOT, Site
from tests.support.switches import Api, Dropped, Refused

NXOS = platforms.get("nxos")
DEFAULTS = ("no system default switchport", "system default switchport shutdown")
_PUSHED = {}


def parse(config):
    return NXOS.parse("leaf", "leaf.cfg", Capture(config))


_SETTINGS = """posture: enterprise
platform: nxos
driver: twin
parking_vlan: 99
devices:
  rail: {asn: 65103, router_id: 10.1.0.3}
  left: {asn: 65101, router_id: 10.1.0.1, mlag_peer: right}
  right: {asn: 65101, router_id: 10.1.0.2, mlag_peer: left}
"""
_SHARED = """host,nic,role,device,port,bond
lake1,eth0,frontend,rail,Ethernet1/11,
fw1,eth1,gateway,rail,Ethernet1/20,
rail,Ethernet1/49,uplink,left,Ethernet1/49,
rail,Ethernet1/50,uplink,right,Ethernet1/49,
left,Ethernet1/51,peer-link,right,Ethernet1/51,
"""
HOST = """gpu{0},bond0,frontend,left,Ethernet1/{0},port-channel{0}
gpu{0},bond0,frontend,right,Ethernet1/{0},port-channel{0}
gpu{0},rdma0,backend,rail,Ethernet1/{0},
"""
RED = """hosts: gpu[1-2]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend}
  nfs: {nics: frontend, kind: storage}
uses: [lake]
"""
BLUE = """hosts: gpu3
vni: 50002
networks:
  front: {nics: frontend, ipv4: 172.20.0.0/24, mtu: 1400}
uses: [lake]
"""


def small(folder, dialect=None):
    """A vPC pair and a leaf, with nothing pushed. gpu4 is spare.

    The dialect `old` is a release whose VRFs need a VLAN, and `routed` a model whose ports start routed and shut.
    """
    site = Site(folder)
    site.write("fabric.yaml", _SETTINGS)
    site.write("cabling.csv", _SHARED + "".join(map(HOST.format, range(1, 5))))
    site.write("services/lake.yaml", "hosts: lake1\n")
    site.write("tenants/red.yaml", RED)
    site.write("tenants/blue.yaml", BLUE)
    for name, config in site.configs().items() if dialect else ():
        text = f"version 9.3(8) Bios:version\n{config}" if dialect == "old" else _routed_by_default(config)
        site.write(f".fabctl/twins/{name}.cfg", text)
    return site


def pushed(folder, dialect=None):
    """The same with everything pushed. That is done once for all tests."""
    site = Site(folder)
    if dialect not in _PUSHED:
        small(folder, dialect).push()
        _PUSHED[dialect] = {x.relative_to(folder): x.read_text() for x in folder.rglob("*") if x.is_file()}
    for file, text in _PUSHED[dialect].items():
        site.write(file, text)
    return site


GROUPS = """groups:
  train: gpu1
  serve: gpu[2-3]
allow:
  - {from: serve, to: train, tcp: 8000, udp: 5000-5009}
"""
_GUARDED = """hosts: gpu[1-3]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend}
gateway: fw1
guards: true
"""
_ONE_LEAF = """host,nic,role,device,port,bond
fw1,eth1,gateway,leaf,Ethernet1/20,
gpu1,eth0,frontend,leaf,Ethernet1/1,
gpu1,rdma0,backend,leaf,Ethernet1/11,
gpu2,bond0,frontend,leaf,Ethernet1/2,port-channel2
gpu3,rdma0,backend,leaf,Ethernet1/13,
gpu4,eth0,frontend,leaf,Ethernet1/4,
"""


def grouped(folder):
    """One leaf, and a tenant with groups on a switched port, a bond and routed ports, pushed once for all tests."""
    site = Site(folder)
    if "grouped" not in _PUSHED:
        site.write("fabric.yaml", _SETTINGS.partition("  rail:")[0] + "  leaf: {asn: 65101, router_id: 10.1.0.1}\n")
        site.write("cabling.csv", _ONE_LEAF)
        site.write("tenants/red.yaml", _GUARDED + GROUPS)
        site.push()
        _PUSHED["grouped"] = {x.relative_to(folder): x.read_text() for x in folder.rglob("*") if x.is_file()}
    for file, text in _PUSHED["grouped"].items():
        site.write(file, text)
    return site


def _routed_by_default(config):
    root, old, new = tree.load("\n".join((*DEFAULTS, config))), ports.Defaults(False, False), ports.Defaults(True, True)
    for port in (line for line in root.children if ports.kind_of(line) in ("port", "bond")):
        up = old.is_up(port)
        new.set_routed(port, old.is_routed(port))
        new.set_up(port, up)
    return tree.write(root)


def prefixes(config, commands):
    """The config after each command that changes it."""
    console = Console(tree.load(config), commands)
    for command in console.steps():
        if command != "exit" and (text := tree.write(console.root)) != config:
            yield command, (config := text)


class Ignored(Exception):
    """The switch answers that all is well, and does nothing."""


class Nexus:
    """`before` and `after` are called with each command, and may raise. `history` has each config that it ran."""

    def __init__(self, name, config):
        self.name, self.running, self.startup = name, config, config
        self.before = self.after = lambda command: None
        self.extra_routes = ""
        # Interfaces with no link, and those whose ACLs it leaves inactive all the same.
        self.no_link, self.unprogrammed = set(), set()
        self.history, self.commands = [], []
        self.lock = threading.RLock()

    def execute(self, command, mode):
        """`mode` holds the config commands of the request or the SSH session so far."""
        with self.lock:
            self.commands.append(command)
            try:
                self.before(command)
            except Ignored:
                return ""
            result = self._show(command) if command.startswith(("show ", "copy ")) else self._configure(command, mode)
            self.after(command)
            return result

    def _configure(self, command, mode):
        if not mode:
            mode.append(Console(tree.load(self.running), []))
        if command in ("configure terminal", "end"):
            del mode[0 if command == "end" else 1 :]
            return ""
        try:
            mode[0].enter(command)
        except RejectedCommand as error:
            raise Refused(f"% {str(error).partition('% ')[2]}\n") from None
        if (config := tree.write(mode[0].root)) != self.running:
            self.running = config
            self.history.append(config)
        return ""

    def _show(self, command):
        rows = self.running.splitlines(True)
        match command:
            case "show hostname":
                return self.name
            case "show running-config":
                # As on a model whose own defaults these are.
                body = "".join(row for row in rows if row.strip() not in DEFAULTS)
                body = body.replace("\nrouter bgp", "\nline vty\nrouter bgp")
                return f"\n!Command: show running-config\n!Time: {len(self.commands)}\n\n{body}"
            case "show running-config all | include 'system default switchport'":
                return "".join(row for row in rows if row.strip() in DEFAULTS) or "system default switchport\n"
            case "show ip route vrf all" | "show ipv6 route vrf all":
                return self._routes(6 if "ipv6" in command else 4)
            case "show access-lists summary":
                return self._acl_summary()
            case "show interface brief":
                short = (name.replace("Ethernet", "Eth").replace("port-channel", "Po") for name in self.no_link)
                return "".join(f"{name:14}1  eth  access down    Link not connected  auto(D) --\n" for name in short)
            case "copy run startup-config" | "copy running-config startup-config":
                self.startup = self.running
                return "Copy complete."
        raise Refused("% Invalid command\n")

    def _acl_summary(self):
        """In the shape that genieparser records."""
        facts, rows = parse(self.running).facts if "access-list" in self.running else {}, []
        for bound in (fact for fact in facts if isinstance(fact, f.AclBinding)):
            place = f"\t\t{bound.interface} - {'ingress' if bound.direction == 'in' else 'egress'} (Port ACL)"
            rows += [f"IPV{bound.family} ACL {bound.name}", "\tConfigured on interfaces:", place]
            rows.append("\tActive on interfaces:")
            if bound.interface not in self.no_link | self.unprogrammed:
                rows.append(place)
        return "\n".join(rows)

    def _routes(self, family):
        """Connected routes, in the shape of the corpus's IPv4 tables."""
        facts, title = parse(self.running).facts, "IP Route" if family == 4 else "IPv6 Routing"
        vrfs, rows = {x.interface: x.vrf for x in facts if isinstance(x, f.InVrf)}, []
        for x in (x for x in facts if isinstance(x, f.Address) and x.address.family == family):
            rows += [
                f'{title} Table for VRF "{vrfs.get(x.interface, "default")}"',
                f"{x.address.subnet(x.length)}, ubest/mbest: 1/0, attached",
                f"    *via {x.address}, {x.interface}, [0/0], 5d16h, direct",
            ]
        extra = self.extra_routes if self.extra_routes.startswith(f"{title} ") else ""
        return "\n".join([f'{title} Table for VRF "default"', *rows, extra])


class NxApi(Api):
    """It goes on after a command that fails, which is the worse of the two things that a switch may do."""

    def do_POST(self):
        calls, mode = json.loads(self.rfile.read(int(self.headers["Content-length"]))), []
        if not self._authorised():
            return self._reply(401, "<html>401 Authorization Required</html>")
        try:
            answers = [{"jsonrpc": "2.0", "id": call["id"], **self._answer(call, mode)} for call in calls]
        except Dropped:
            return None
        return self._reply(200, json.dumps(answers if answers[1:] else answers[0]))

    def _answer(self, call, mode):
        try:
            output = self.server.switch.execute(call["params"]["cmd"], mode)
        except Refused as error:
            return {"error": {"code": -32602, "message": "Invalid params", "data": {"msg": str(error)}}}
        return {"result": {"msg" if call["method"] == "cli_ascii" else "body": output} if output else None}


def cloud(folder):
    """`inventories/cloud` with a Nexus for every switch, and nothing pushed. leaf1 and leaf2 are a vPC pair."""
    shutil.copytree(ROOT / "inventories" / "cloud", folder, dirs_exist_ok=True)
    site = Site(folder)
    site.edit("fabric.yaml", "platform: eos", "platform: nxos")
    site.edit("fabric.yaml", "platform: nvue, ", "")
    site.edit("fabric.yaml", "leaf1: {", "leaf1: {mlag_peer: leaf2, ")
    site.edit("fabric.yaml", "leaf2: {asn: 65102", "leaf2: {mlag_peer: leaf1, asn: 65101")
    cabling = site.read("cabling.csv") + "leaf1,Ethernet51,peer-link,leaf2,Ethernet51,,\n"
    site.write("cabling.csv", re.sub("Ethernet|swp", "Ethernet1/", cabling).replace("Port-Channel", "port-channel"))
    return site
