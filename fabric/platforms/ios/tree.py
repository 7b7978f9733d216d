"""The text of an IOS config: telling it from its look-alikes, and reading it as a tree of lines."""

import re

from fabric.platforms.common import outline
from fabric.platforms.common.config_tree import Line
from fabric.platforms.common.grammar import HARMLESS_SECTION, grammar_beside

_OWN_LINES = re.compile(
    r"^(?:boot-start-marker$|version (?:1[2-9]|2[6-9])\.\d+$|Current configuration : \d+ bytes|service timestamps "
    r"|ip cef| (?:ip )?vrf forwarding )",
    re.MULTILINE,
)
# A firewall forwards by rules of its own, and IOS XR has another grammar. Both have lines that IOS has too.
_LOOK_ALIKES = re.compile(
    r"^(?:(?:ASA|PIX|FWSM|NGFW) Version |: Saved|: Hardware: |Cryptochecksum:| +(?:no )?(?:nameif|security-level)\b"
    r"|same-security-traffic |!! IOS XR| +ipv4 address |frr (?:version|defaults) |feature [a-z]|vrf context )",
    re.MULTILINE,
)
# IOS prints the delimiter as `^C`, whichever was typed.
_BANNER = re.compile(r"^banner [a-z-]+ (\^C|(?!\^C)\S)(.*?)\1+", re.MULTILINE | re.DOTALL)
_CONFIG_LINE = re.compile(r"^(?:banner|interface|router|vrf definition|ip vrf|ip nat|ip(?:v6)? route) \S", re.MULTILINE)
_SECTION = re.compile(r"(?:interface|router|vrf definition|route-map) \S")


def recognises(config: str) -> bool:
    """Says whether a text is the config of IOS or IOS-XE."""
    return _OWN_LINES.search(config) is not None and not is_look_alike(config)


def is_look_alike(config: str) -> bool:
    """Says whether a text has a line that only an ASA, IOS XR, NX-OS or FRR prints."""
    return _LOOK_ALIKES.search(config) is not None


def without_banners(config: str) -> str:
    """Blanks the banners. Their lines stay, so that all others keep their numbers.

    One that holds config lines may have lost its closing mark. It stays, and is `unparsed`.
    """
    return _BANNER.sub(lambda found: found[0] if _CONFIG_LINE.search(found[2]) else "\n" * found[0].count("\n"), config)


def read(config: str) -> list[Line]:
    """Returns the top-level lines of a config without banners, each with its children and its reading."""
    top = outline.read(config)
    grammar_beside(__file__).annotate(top, "top")
    # IOS ignores indentation, so these leave a harmless section, whatever they hold.
    for section in top:
        if section.reading and section.reading.rule == HARMLESS_SECTION and not section.reading.opens:
            leaving = [line for line in section.walk() if line is not section and _SECTION.match(line.text)]
            section.strays += tuple(line for line in leaving if line not in section.strays)
    return top
