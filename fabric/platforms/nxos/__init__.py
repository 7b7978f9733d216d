"""Cisco NX-OS on Nexus 9000."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, cast

from fabric.model.facts import Fact, Interface
from fabric.model.ip import Ip
from fabric.model.underlay import Underlay
from fabric.platforms.base import Feature, LabNode, Leaking, Login, Platform
from fabric.platforms.nxos import change, day0, names, parse, secrets, settle, statements, twin

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

    from fabric.platforms.nxos.driver import NexusDriver

_OWN_LINES = re.compile(
    r"^(?:feature [a-z]|nv overlay evpn|vrf context |boot nxos |vdc \S+ id |version \S+ Bios:)", re.MULTILINE
)
# Two such names, and what fabctl puts around them, fit the 63 characters of a prefix list's name.
_LONGEST_SHARING_NAME = 23


class Nxos:
    """The NX-OS platform: it reads, renders and changes the config of a Nexus 9000."""

    kind: Literal["switch"] = "switch"
    segmentation: Literal["contracts"] = "contracts"
    leaking: Leaking = "route-targets"
    verbatim = False
    transports: tuple[str, ...] = ("https", "ssh", "http")
    needs_live = False
    parse = staticmethod(parse.parse)
    scrub = staticmethod(secrets.scrub)
    settle = staticmethod(settle.settle)
    spell = staticmethod(statements.spell)
    apply = staticmethod(twin.apply)
    restore = staticmethod(change.restore)
    undo = staticmethod(change.undo)
    change = staticmethod(change.change)
    svi = staticmethod(names.svi)
    subinterface = staticmethod(names.NAMES.subinterface)

    def recognises(self, config: str) -> bool:
        return _OWN_LINES.search(config) is not None

    def cannot(self, feature: Feature, name: str) -> str | None:
        if feature == "service" and len(name) > _LONGEST_SHARING_NAME:
            return f"on NX-OS, a service and its users have names of at most {_LONGEST_SHARING_NAME} characters"
        if feature == "multihoming":
            return "on NX-OS, fabctl shares a bond only within a vPC pair"
        if feature == "vlan" and int(name) in names.RESERVED_VLANS:
            return f"NX-OS keeps the VLANs from {names.RESERVED_VLANS.start} up for itself"
        return None

    def port(self, name: str) -> Interface | None:
        try:
            interface = names.interface(name)
        except ValueError:
            return None
        whole = re.fullmatch(r"Ethernet[1-9]\d*(?:/[1-9]\d*){1,2}|port-channel[1-9]\d*", interface.interface)
        return interface if whole else None

    def numbered_port(self, number: int) -> str:
        return f"Ethernet1/{number}"

    def distinguisher(self, router_id: Ip, number: int) -> str:
        return f"{router_id}:{number}"

    def render(self, facts: Iterable[Fact], underlay: Underlay | None = None) -> str:
        return change.render(facts, day0.day0(underlay) if underlay else "")

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.nxos.driver import NexusDriver

        return NexusDriver(login)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return cast("NexusDriver", driver).tables()

    def lab_node(self, config: str) -> LabNode:
        settings: dict[str, str | list[str]] = {
            "kind": "cisco_n9kv",
            "image": "vrnetlab/cisco_n9kv:latest",
            "startup-config": "{files}/startup.cfg",
        }
        return LabNode(settings, {"startup.cfg": config}, password="admin", ports=64)

    def lab_port(self, port: str) -> str:
        return port.replace("Ethernet1/", "eth")


PLATFORM: Platform = Nxos()
PARSER = PLATFORM
