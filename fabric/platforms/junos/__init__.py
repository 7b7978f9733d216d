"""Junos and Junos OS Evolved, read only."""

from typing import Literal

from fabric.platforms.base import Parser
from fabric.platforms.junos import parse, secrets, text


class Junos:
    """The reader of Junos configs, in braces or as `set` lines. `Parser` documents its methods."""

    kind: Literal["switch"] = "switch"
    verbatim = False
    recognises = staticmethod(text.recognises)
    parse = staticmethod(parse.parse)
    scrub = staticmethod(secrets.scrub)


PARSER: Parser = Junos()
