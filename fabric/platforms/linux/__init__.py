"""Linux switches: FRR, ifupdown2 and nftables, with the kernel's own links, VLANs, routes and rules."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, cast

from fabric.model.device import Facts
from fabric.model.facts import Fact, Switchport, Vrf
from fabric.model.underlay import Underlay
from fabric.platforms.base import Feature, LabNode, Leaking, Login, Platform
from fabric.platforms.common.frr import distinguisher
from fabric.platforms.common.ssh import netmiko_arguments
from fabric.platforms.linux import build, change, day0, names, parse, relays, stanzas, statements, twin, vtysh

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

    from fabric.platforms.linux.driver import LinuxDriver

_LACKS = {
    "mlag": "Linux has no MLAG of its own",
    "multihoming": "fabctl sets up no EVPN multihoming on Linux",
    "relay6-across-vrfs": relays.NO_IPV6_ACROSS_VRFS,
}


class Linux:
    """The platform for Linux switches that run FRR. `Platform` documents its methods."""

    kind: Literal["switch"] = "switch"
    segmentation: Literal["marks"] = "marks"
    # FRR 8 tunnels with the sender's VNI, so a route that was imported by its target would carry nothing.
    leaking: Leaking = "local"
    verbatim = False
    transports: tuple[str, ...] = ("ssh",)
    needs_live = True
    parse = staticmethod(parse.parse)
    port = staticmethod(names.port)
    svi = staticmethod(names.svi)
    subinterface = staticmethod(names.subinterface)
    distinguisher = staticmethod(distinguisher)
    settle = staticmethod(statements.settle)
    spell = staticmethod(statements.spell)
    apply = staticmethod(twin.apply)
    restore = staticmethod(change.restore)
    change = staticmethod(change.change)

    def recognises(self, config: str) -> bool:
        return re.search(r"^frr (?:version|defaults) ", config, re.MULTILINE) is not None

    def scrub(self, config: str) -> str:
        return parse.scrub(config)

    def cannot(self, feature: Feature, name: str) -> str | None:
        if feature == "subinterface":
            too_long = len(names.subinterface(name, 4094).interface) > names.LONGEST
            return f"with its tag, a name has at most {names.LONGEST} characters on Linux" if too_long else None
        return names.why_no_vrf(name) if feature == "vrf" else _LACKS.get(feature)

    def numbered_port(self, number: int) -> str:
        return f"swp{number}"

    def render(self, facts: Iterable[Fact], underlay: Underlay | None = None) -> str:
        machine = day0.day0(underlay) if underlay else day0.bare()
        stated: Facts = statements.settle(dict.fromkeys(facts, ()))
        if any(isinstance(fact, Switchport | Vrf) for fact in stated):
            build.close_holes(machine.kernel)
        change.edit(machine, {}, stated)
        return str(machine)

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.linux.driver import LinuxDriver

        arguments = netmiko_arguments(login) | {"port": login.port or 22, "sudo": login.sudo}
        return LinuxDriver(login.host, login.username, login.password, login.timeout, arguments)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return cast("LinuxDriver", driver).show

    def lab_node(self, config: str) -> LabNode:
        machine = twin.boot(config)
        files = {
            "interfaces": stanzas.write(machine.kernel),
            "frr.conf": vtysh.write(machine.frr),
            "start.sh": Path(__file__).with_name("start.sh").read_text(encoding="utf-8"),
        }
        settings: dict[str, str | list[str]] = {
            "kind": "linux",
            "cmd": "sh /startup/start.sh",
            "binds": ["{files}:/startup:ro"],
        }
        return LabNode(settings, files)

    def lab_port(self, port: str) -> str:
        return port


PLATFORM: Platform = Linux()
PARSER = PLATFORM
