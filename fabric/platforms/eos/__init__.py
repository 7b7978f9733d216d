"""Arista EOS, 4.23 or later, with the multi-agent routing model."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from fabric.model.facts import Fact
from fabric.model.ip import Ip
from fabric.model.underlay import Underlay
from fabric.platforms.base import Feature, LabNode, Leaking, Login, Platform
from fabric.platforms.eos import change, day0, names, parse, secrets, settle, statements, tree, twin

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

_OWN_LINES = re.compile(
    r"^(?:! device: .*EOS|!RANCID-CONTENT-TYPE: arista|service routing protocols model|transceiver qsfp"
    r"|vrf instance |no aaa root|management api |interface Vxlan1|mlag configuration|vlan internal order"
    r"|interface (?:Ethernet|Management)[\d/]+\n   [a-z])",
    re.MULTILINE,
)


class Eos:
    """This is the `Platform` for Arista EOS. It imports napalm only when a real switch is to be reached."""

    kind: Literal["switch"] = "switch"
    segmentation: Literal["addresses"] = "addresses"
    leaking: Leaking = "route-targets"
    verbatim = False
    transports: tuple[str, ...] = ("https", "ssh", "http")
    needs_live = False
    parse = staticmethod(parse.parse)
    read_ahead = staticmethod(tree.read_ahead)
    scrub = staticmethod(secrets.scrub)
    restore = staticmethod(change.restore)
    settle = staticmethod(settle.settle)
    change = staticmethod(change.change)
    spell = staticmethod(statements.spell)
    apply = staticmethod(twin.apply)
    port = staticmethod(names.port)
    svi = staticmethod(names.NAMES.svi)
    subinterface = staticmethod(names.NAMES.subinterface)

    def recognises(self, config: str) -> bool:
        return _OWN_LINES.search(config) is not None

    def cannot(self, feature: Feature, name: str) -> str | None:
        return None

    def numbered_port(self, number: int) -> str:
        return f"Ethernet{number}"

    def distinguisher(self, router_id: Ip, number: int) -> str:
        return f"{router_id}:{number}"

    def render(self, facts: Iterable[Fact], underlay: Underlay | None = None) -> str:
        return statements.render(facts, day0.day0(underlay) if underlay else "")

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.eos import connection

        return connection.driver(login)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        from fabric.platforms.eos import connection

        return connection.read_live(driver)

    def lab_node(self, config: str) -> LabNode:
        settings: dict[str, str | list[str]] = {
            "kind": "arista_ceos",
            "image": "ceos:latest",
            "startup-config": "{files}/startup.cfg",
        }
        return LabNode(settings, {"startup.cfg": day0.for_containerlab(config)}, password="admin")

    def lab_port(self, port: str) -> str:
        return port.replace("Ethernet", "eth").replace("/", "_")


PLATFORM: Platform = Eos()
PARSER = PLATFORM
