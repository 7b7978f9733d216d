"""Cumulus Linux and Debian, from their files: ifupdown2's `interfaces` beside FRR's `frr.conf`. They are only read."""

import re
from typing import TYPE_CHECKING, Literal

from fabric.model.device import Capture, Device
from fabric.model.facts import Interface
from fabric.platforms.base import Login, ReadOnly
from fabric.platforms.common import bundle

if TYPE_CHECKING:
    from napalm.base import NetworkDriver


class Ifupdown:
    """The parser for a bundle of such a device's files. `ReadOnly` documents its methods."""

    kind: Literal["switch"] = "switch"
    verbatim = False
    transports: tuple[str, ...] = ("ssh",)
    needs_live = False

    def recognises(self, config: str) -> bool:
        return "==> " in config and any(
            bundle.role(path) is bundle.Role.INTERFACES for path in bundle.HEADING.findall(config)
        )

    def parse(self, name: str, file: str, capture: Capture) -> Device:
        from fabric.platforms.ifupdown import parse

        return parse.parse(name, file, capture)

    def scrub(self, config: str) -> str:
        from fabric.platforms.ifupdown import parse

        return parse.scrub(config)

    def port(self, name: str) -> Interface | None:
        return Interface(name, "port") if re.fullmatch(r"[A-Za-z][\w-]{0,14}", name) else None

    def numbered_port(self, number: int) -> str:
        return f"swp{number}"

    def driver(self, login: Login) -> "NetworkDriver":
        from fabric.platforms.ifupdown.driver import FilesDriver

        return FilesDriver(login)

    def read_live(self, driver: "NetworkDriver") -> dict[str, str]:
        return {}


PARSER: ReadOnly = Ifupdown()
