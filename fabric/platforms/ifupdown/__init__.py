"""Cumulus Linux and Debian, from their files: ifupdown2's `interfaces` beside FRR's `frr.conf`. They are only read."""

from typing import Literal

from fabric.model.device import Capture, Device
from fabric.platforms.base import Parser
from fabric.platforms.common import bundle


class Ifupdown:
    """The parser for a bundle of such a device's files. `Parser` documents its methods."""

    kind: Literal["switch"] = "switch"
    verbatim = False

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


PARSER: Parser = Ifupdown()
