"""NVUE: Cumulus Linux 5 on a switch, and HBN on a BlueField DPU."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal, cast

from fabric.model.facts import Fact
from fabric.model.underlay import Underlay
from fabric.platforms.base import Feature, LabNode, Login, Platform
from fabric.platforms.common import frr
from fabric.platforms.common.ssh import netmiko_arguments
from fabric.platforms.nvue import change, day0, dialect, dpu, names, parse, secrets, statements, text, twin, yamlform
from fabric.platforms.nvue.config import Config

if TYPE_CHECKING:
    from napalm.base import NetworkDriver

    from fabric.platforms.nvue.driver import NvueDriver

_NO_RELAY6 = "Cumulus Linux runs a DHCPv6 relay inside the server's VRF, where it does not hear the hosts of another"


class Nvue:
    """The platform for switches and DPUs that are configured with NVUE. `Platform` documents its methods."""

    kind: Literal["switch"] = "switch"
    segmentation: Literal["addresses"] = "addresses"
    # NVUE has no filter on what a VRF imports from EVPN.
    leaking: Literal["local"] = "local"
    verbatim = False
    transports: tuple[str, ...] = ("ssh",)
    # After a failed apply the config is the old one, and only the live state shows what runs.
    needs_live = True
    scrub = staticmethod(secrets.scrub)
    svi = staticmethod(names.svi)
    subinterface = staticmethod(names.subinterface)
    distinguisher = staticmethod(frr.distinguisher)
    settle = staticmethod(statements.settle)
    apply = staticmethod(twin.apply)
    restore = staticmethod(change.restore)
    change = staticmethod(change.change)
    parse = staticmethod(parse.parse)
    port = staticmethod(names.port)

    def recognises(self, config: str) -> bool:
        return text.recognises(config)

    def cannot(self, feature: Feature, name: str) -> str | None:
        match feature:
            case "vrf":
                return names.why_no_vrf(name)
            case "vlan":
                return names.why_no_vlan(int(name))
            case "subinterface" if len(names.subinterface(name, 4094).interface) > names.LONGEST:
                return f"with its tag, a name has at most {names.LONGEST} characters under NVUE"
        return _NO_RELAY6 if feature == "relay6-across-vrfs" else None

    def numbered_port(self, number: int) -> str:
        return f"swp{number}"

    def spell(self, fact: Fact) -> str:
        return statements.Speller(dialect.NEW).spell(fact)

    def render(self, facts: Iterable[Fact], underlay: Underlay | None = None) -> str:
        config = day0.day0(underlay) if underlay else Config()
        return str(change.stating(statements.settle(dict.fromkeys(facts, ())), config))

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.nvue.driver import NvueDriver

        arguments = netmiko_arguments(login) | {"port": login.port or 22, "sudo": login.sudo}
        return NvueDriver(login.host, login.username, login.password, login.timeout, arguments)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return cast("NvueDriver", driver).read_live()

    def faces_dpu_host(self, port: str) -> bool:
        """Whether a port is a DPU's end of one of its host's PCI functions."""
        return bool(dpu.HOST_PORT.fullmatch(port))

    def lab_node(self, config: str) -> LabNode:
        # No image emulates a DPU, so Cumulus VX stands in for one. One of vrnetlab's launchers gives it only 16 NICs.
        settings: dict[str, str | list[str]] = {
            "kind": "nvidia_cumulusvx",
            "image": "vrnetlab/nvidia_cumulus-vx:5.16.1",
            "binds": ["{files}/startup.yaml:/config/startup.yaml:ro"],
        }
        return LabNode(
            settings, {"startup.yaml": yamlform.write(config)}, password="Clab123!", username="cumulus", ports=16
        )

    def lab_port(self, port: str) -> str:
        return port


PLATFORM: Platform = Nvue()
PARSER = PLATFORM
