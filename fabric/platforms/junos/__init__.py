"""Junos and Junos OS Evolved, read only."""

import re
from typing import TYPE_CHECKING, Literal

from fabric.model.facts import Interface
from fabric.platforms.base import Login, ReadOnly
from fabric.platforms.junos import parse, secrets, text

if TYPE_CHECKING:
    from napalm.base import NetworkDriver


class Junos:
    """The reader of Junos configs, in braces or as `set` lines. `ReadOnly` documents its methods."""

    kind: Literal["switch"] = "switch"
    verbatim = False
    transports: tuple[str, ...] = ("ssh",)
    needs_live = False
    recognises = staticmethod(text.recognises)
    parse = staticmethod(parse.parse)
    scrub = staticmethod(secrets.scrub)

    def port(self, name: str) -> Interface | None:
        name = name.lower()
        if re.fullmatch(r"ae[0-9]+", name):
            return Interface(name, "bond")
        return Interface(name, "port") if re.fullmatch(r"[a-z]{2,3}-[0-9]+/[0-9]+/[0-9]+(?::[0-9]+)?", name) else None

    def numbered_port(self, number: int) -> str:
        return f"et-0/0/{number}"

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.junos.driver import driver

        return driver(login)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return {}


PARSER: ReadOnly = Junos()
