"""DHCP relays: an interface's lines, and those of the whole switch that they need."""

from fabric.model import facts as f
from fabric.model.device import Facts
from fabric.platforms.base import RejectedCommand
from fabric.platforms.common.config_tree import Line, discard, find, remove, section
from fabric.platforms.common.stepwise import Unfinished
from fabric.platforms.common.syntax import ip

FEATURE = "feature dhcp"
_MANAGED = "ipv6 nd managed-config-flag"
_ON_BY_DEFAULT = {4: ("service dhcp", "ip dhcp relay"), 6: ("ipv6 dhcp relay",)}
# These name the client's link and VRF in each request, so that the relay can send from another interface.
_OPTIONS = {
    4: ("ip dhcp relay information option", "ip dhcp relay information option vpn"),
    6: ("ipv6 dhcp relay option vpn",),
}
DEVICE_WIDE = (FEATURE, *_ON_BY_DEFAULT[4], *_OPTIONS[4], *_ON_BY_DEFAULT[6], *_OPTIONS[6])


def lines_of(relay: f.DhcpRelay) -> list[str]:
    """Returns the lines of the relay's interface."""
    start = f"{ip(relay.server.family)} dhcp relay"
    lines = [f"{start} source-interface {relay.via}"] if relay.via else []
    lines.append(f"{start} address {relay.server} use-vrf {relay.server_vrf}")
    return [*lines, _MANAGED] if relay.server.family == 6 else lines


def lacking(top: set[str], relay: f.DhcpRelay) -> list[str]:
    """Returns the lines of the whole switch that a relay needs, and that are not among these top-level ones."""
    family = relay.server.family
    lines = [text for text in _ON_BY_DEFAULT[family] if f"no {text}" in top]
    if relay.via:
        lines += (text for text in _OPTIONS[family] if text not in top)
    return lines


def edit(root: Line, before: Facts, after: Facts) -> None:
    """Adds what new relays need of the whole switch, and removes what only served the relays that go."""
    old, new = ([fact for fact in facts if isinstance(fact, f.DhcpRelay)] for facts in (before, after))
    working = [relay for relay in new if Unfinished(relay) not in after]
    changed = [relay for relay in working if relay not in before or Unfinished(relay) in before]
    others = [relay for relay in old if relay in after and relay not in changed]
    # Relays of one family, with or without a source interface, need the same lines.
    for relay in {(relay.server.family, bool(relay.via)): relay for relay in changed}.values():
        _switch_on(root, relay, others)
    staying = {(relay.interface, relay.server.family) for relay in new}
    sourced = {(relay.interface, relay.server.family) for relay in new if relay.via}
    for relay in old:
        interface = find(root, f"interface {relay.interface}") if relay not in after else None
        if interface and (relay.interface, relay.server.family) not in sourced:
            remove(interface, f"{ip(relay.server.family)} dhcp relay source-interface")
        if relay.server.family == 6 and (relay.interface, 6) not in staying:
            discard(interface, _MANAGED)


def _switch_on(root: Line, relay: f.DhcpRelay, others: list[f.DhcpRelay]) -> None:
    missing = lacking({line.text for line in root.children}, relay)
    for other in others:
        if missing and other.server.family == relay.server.family:
            cause = f"{missing[0]}: it holds for the whole switch, and would change the relay on {other.interface}"
            commands = " and ".join(f"`{text}`" for text in missing)
            raise RejectedCommand(cause, f"configure {commands} by hand, once that relay's server is ready for it")
    for text in (FEATURE, *_ON_BY_DEFAULT[relay.server.family], *missing):
        discard(root, f"no {text}")
        section(root, text)
