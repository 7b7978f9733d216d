"""Cumulus Linux 5.15 renamed many settings. A change is written in the words that the device's config has."""

from dataclasses import dataclass

from fabric.platforms.nvue.config import Config
from fabric.platforms.nvue.text import Words


@dataclass(frozen=True, slots=True)
class Dialect:
    """A dialect has the keywords that differ between releases before 5.15 and those from 5.15 on."""

    on: str
    off: str
    yes: str
    no: str
    vrf: str
    vrr_up: str
    families: tuple[str, str]

    def ip(self, family: int) -> str:
        """Return the keyword under which an interface has its addresses of this family."""
        return self.families[family == 6]


OLD = Dialect(
    on="enable on", off="enable off", yes="on", no="off", vrf="ip vrf", vrr_up="state up", families=("ip", "ip")
)
NEW = Dialect(
    on="state enabled",
    off="state disabled",
    yes="enabled",
    no="disabled",
    vrf="vrf",
    vrr_up="vrr-state up",
    families=("ipv4", "ipv6"),
)


def of_words(words: Words) -> Dialect | None:
    """Return the only dialect that has this setting, or None if it does not tell. `system` had the new words early."""
    if words[0] not in ("interface", "vrf", "router", "evpn", "nve", "mlag"):
        return None
    third = words[2] if words[0] == "interface" and len(words) > 2 else None
    if third == "ip" or words[-2:] in (("enable", "on"), ("enable", "off")):
        return OLD
    renamed = words[0] != "interface" and words[-2:] in (("state", "enabled"), ("state", "disabled"))
    return NEW if third in ("ipv4", "ipv6", "vrf") or (renamed and "bgp" in words[:4]) else None


def of_config(config: Config) -> Dialect | None:
    """Return the dialect of the first setting that belongs to only one, or None if there is no such setting."""
    return next(filter(None, (of_words(setting.words) for setting in config.settings())), None)
