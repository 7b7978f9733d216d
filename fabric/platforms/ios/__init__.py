"""Cisco IOS and IOS-XE, which fabctl reads and never changes."""

from typing import Literal

from fabric.platforms.base import Parser
from fabric.platforms.ios import parse, tree


class Ios:
    """The reader of routers and Catalyst switches that run IOS or IOS-XE."""

    kind: Literal["switch"] = "switch"
    verbatim = False
    recognises = staticmethod(tree.recognises)
    scrub = staticmethod(parse.scrub)
    parse = staticmethod(parse.parse)


PARSER: Parser = Ios()
