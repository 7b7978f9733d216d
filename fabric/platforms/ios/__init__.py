"""Cisco IOS and IOS-XE, which fabctl reads and never changes."""

from typing import TYPE_CHECKING, Literal

from fabric.model.facts import Interface
from fabric.platforms.base import Login, ReadOnly
from fabric.platforms.ios import names, parse, tree

if TYPE_CHECKING:
    from napalm.base import NetworkDriver


class Ios:
    """The reader of routers and Catalyst switches that run IOS or IOS-XE. `ReadOnly` documents its methods."""

    kind: Literal["switch"] = "switch"
    verbatim = False
    transports: tuple[str, ...] = ("ssh",)
    needs_live = False
    recognises = staticmethod(tree.recognises)
    scrub = staticmethod(parse.scrub)
    parse = staticmethod(parse.parse)

    def port(self, name: str) -> Interface | None:
        try:
            interface = names.interface(name)
        except ValueError:
            return None
        return interface if interface.kind in ("port", "bond") else None

    def numbered_port(self, number: int) -> str:
        return f"GigabitEthernet1/0/{number}"

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.ios.driver import driver

        return driver(login)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return {}


PARSER: ReadOnly = Ios()
