"""What NVUE makes of commands: one revision, which is checked as a whole and then applied or refused."""

from collections import Counter
from collections.abc import Iterator, Sequence

from fabric.platforms.base import RejectedCommand
from fabric.platforms.nvue import dialect, names, paths, secrets, text
from fabric.platforms.nvue.config import Config, load


def apply(config: str, commands: Sequence[str]) -> str:
    """Return the config after the commands, or raise RejectedCommand where NVUE would refuse them."""
    if broken := text.read(config).broken:
        raise RejectedCommand(f"line {broken[1]} of its config: {broken[0]}")
    state, script = load(config), "\n".join(commands)
    read = text.read(script)
    if wrong := next(iter(read.strays), read.broken[1] if read.broken else None):
        raise RejectedCommand(f"{secrets.shown_row(script.splitlines()[wrong - 1])}: not a command")
    shapes = paths.shapes(statement.words for statement in read.statements)
    spoken = dialect.of_config(state)
    for verb, words, *_ in read.statements:
        unknown = verb == "set" and not shapes[words].known
        if unknown or (spoken and dialect.of_words(words) not in (None, spoken)):
            shown = text.command(verb, words[: secrets.public(words, shapes[words].end)])
            raise RejectedCommand(f"{shown}: this release has no such setting")
        if verb == "set" and shapes[words].emptied:
            raise RejectedCommand(f"{text.command(verb, words)}: the command is incomplete")
    faults, failed = set(_faults(state)), len(state.unknown)
    state.run(read.statements)
    for statement, _ in state.unknown[failed:]:
        raise RejectedCommand(f"{text.command(statement.verb, statement.words)}: not a range")
    for fault in _faults(state):
        if fault not in faults:
            raise RejectedCommand(f"nv config apply: {fault}")
    return str(state)


def _faults(config: Config) -> Iterator[str]:
    """Describe each inconsistency for which `nv config apply` refuses a config."""
    bridges = {name: config.under("bridge", "domain", name, "vlan") for name in config.under("bridge", "domain")}
    vrfs = {"default", names.MANAGEMENT_VRF, *config.under("vrf")}
    for name in config.under("interface"):
        at = ("interface", name)
        placed = [*config.under(*at, "vrf"), *config.under(*at, "ip", "vrf")]
        yield from (f"{name} is in the VRF {vrf}, which does not exist" for vrf in placed if vrf not in vrfs)
        for bridge in config.under(*at, "bridge", "domain"):
            if placed or any(config.under(*at, ip, "address") for ip in ("ip", "ipv4", "ipv6")):
                yield f"{name} is in a bridge, and has an address or a VRF"
            port = (*at, "bridge", "domain", bridge)
            for vlan in config.under(*port, "access") + config.under(*port, "vlan"):
                if vlan.isdigit() and vlan not in (bridges.get(bridge) or ["1"]):
                    yield f"{name} is in VLAN {vlan}, which {bridge} does not have"
    yield from _relay_faults(config)
    vnis: Counter[str] = Counter()
    for vrf in vrfs:
        vnis.update(config.under("vrf", vrf, "evpn", "vni"))
    for bridge, vlans in bridges.items():
        for vlan in vlans:
            vnis.update(config.under("bridge", "domain", bridge, "vlan", vlan, "vni"))
        if not config.under("system", "global", "reserved", "vlan"):
            yield from (f"VLAN {vlan} is reserved" for vlan in vlans if vlan.isdigit() and names.why_no_vlan(int(vlan)))
    yield from (f"VNI {vni} is used twice" for vni, count in vnis.items() if count > 1 and vni != "auto")


def _relay_faults(config: Config) -> Iterator[str]:
    for vrf in config.under("service", "dhcp-relay"):
        relay = ("service", "dhcp-relay", vrf)
        groups = config.under(*relay, "server-group")
        for group in groups:
            if not all(config.under(*relay, "server-group", group, part) for part in ("server", "upstream-interface")):
                yield f"the DHCP server group {group} needs a server and an upstream interface"
        for name in config.under(*relay, "downstream-interface"):
            named = config.under(*relay, "downstream-interface", name, "server-group-name")
            if not named or named[0] not in groups:
                yield f"{name} relays DHCP, and has no server group"
