"""DHCP relays: one process for each interface and family, so that a push restarts no other tenant's.

IPv4 has ISC's `dhcrelay`. It hears its interfaces through packet sockets, so it can run in the server's VRF and serve
a link of another. IPv6 has `dnsmasq`, which has one UDP socket, and so stays in one VRF.
"""

import re
import shlex
from collections.abc import Iterable, Iterator

from fabric.model import facts as f
from fabric.model.device import Source
from fabric.model.ip import BITS, parse_ip
from fabric.platforms.common.dhcp_relay import Relay
from fabric.platforms.linux.state import RelayProcess, State

PROGRAMS = {4: "dhcrelay", 6: "dnsmasq"}
PACKAGES = {4: "isc-dhcp-relay", 6: "dnsmasq-base"}
NO_IPV6_ACROSS_VRFS = "no DHCPv6 relay of Debian's can serve one VRF from another"
# Each row has a process's VRF and its command line. dnsmasq is listed only where its command line makes it a relay.
LISTING = r"""pgrep --ns $$ --nslist net -ax 'dhcrelay|dnsmasq' | while read -r pid command; do
  case $command in *dhcrelay*|*--dhcp-relay=*) echo "$(ip vrf identify $pid | grep . || echo default) $command" ;; esac
done"""
FILE = "relays.txt"
_TABLE = "fabctl-relay-"
_PID_FILE = re.compile(r"/run/fabctl-relay([46])-([\w.-]+)\.pid")
_NAME = r"[\w.-]+"
_REPLY = "udp dport 67 @th,64,8 2 drop"
_FILTER = re.compile(
    rf"add table (ip {_TABLE}{_NAME}); delete table \1; table \1 \{{"
    rf" chain prerouting \{{ type filter hook prerouting priority raw;"
    rf"(?: iifname \"{_NAME}\" ip daddr != [0-9.]+ {_REPLY};)* \}};"
    rf" chain forward \{{ type filter hook forward priority filter; oifname \"{_NAME}\" {_REPLY}; \}}; \}}"
)
_WITH_VALUE = ("-p", "-rp", "-c", "-A", "-m", "-g", "-pf", "-s", "-iu")


def of_facts(state: State, facts: Iterable[f.DhcpRelay]) -> RelayProcess:
    """Return the process for the relays of one interface in one family. Raises ValueError if there can be none."""
    first, *others = relays = sorted(facts, key=lambda relay: relay.server)
    link, family = state.links[first.interface], first.server.family
    where = f"the DHCP relay of {link.name}"
    if any((other.server_vrf, other.via) != (first.server_vrf, first.via) for other in others):
        raise ValueError(f"{where}: its servers of one family must be in one VRF")
    if first.server_vrf == f.DEFAULT_VRF:
        raise ValueError(f"{where}: its server cannot be in the default VRF")
    if family == 6 and first.server_vrf != link.master:
        raise ValueError(f"{where}: {NO_IPV6_ACROSS_VRFS}")
    subnets = sorted(
        address for address, length in link.addresses if address.family == family and length < BITS[family]
    )
    if not subnets:
        raise ValueError(f"{where}: the interface has no IPv{family} subnet")
    servers = tuple(relay.server for relay in relays)
    return RelayProcess(link.name, first.server_vrf, servers, first.via, subnets[0] if family == 6 else None)


def _pid_file(relay: RelayProcess) -> str:
    return f"/run/fabctl-relay{relay.family}-{relay.interface}.pid"


def is_ours(line: Source) -> bool:
    """Say whether a line of evidence is the start of a relay that fabctl runs."""
    return " start-stop-daemon " in line.text and bool(_PID_FILE.search(line.text))


def _arguments(relay: RelayProcess) -> list[str]:
    if relay.family == 6:
        relaying = (f"--dhcp-relay={relay.link_address},{server}" for server in relay.servers)
        # It sends from the gateway's address, and any leaf that has the link passes the answer on. It is told of
        # the relay VLAN only so as to leave it alone.
        unheard = f"--except-interface={relay.via or 'lo'}"
        return ["--conf-file=/dev/null", "--port=0", f"--pid-file={_pid_file(relay)}", unheard, *relaying]
    # A reply may come in on any interface of the VRF, and the VRF's own device hears them all.
    upstream = ["-U", relay.via] if relay.via else ["-a"]
    interfaces = ["-id", relay.interface, *upstream, "-iu", relay.vrf]
    return ["-q", "-D", "-pf", _pid_file(relay), *interfaces, *map(str, relay.servers)]


def start(relay: RelayProcess) -> str:
    """Return the command that starts a relay, unless it runs."""
    program = PROGRAMS[relay.family]
    starting = f"start-stop-daemon -Sqo -p {_pid_file(relay)} -n {program} -a /usr/sbin/{program}"
    return f"ip vrf exec {relay.vrf} {starting} -- {' '.join(_arguments(relay))}"


def stop(relay: RelayProcess) -> str:
    """Return the command that ends a relay, if it runs."""
    return f"start-stop-daemon -Kqo -R 5 --remove-pidfile -p {_pid_file(relay)} -n {PROGRAMS[relay.family]}"


def table_of(relay: RelayProcess) -> str | None:
    """Name the nftables table of a relay that needs one."""
    return f"{_TABLE}{relay.interface}" if relay.family == 4 and relay.via else None


def preparations(state: State, relay: RelayProcess) -> Iterator[str]:
    """Yield the commands that come before a relay's start."""
    if relay.family == 4:
        # dhcrelay drops what it hears on a device with no address.
        yield f"ip address replace 127.0.0.1/32 dev {relay.vrf}"
    if name := table_of(relay):
        yield f"nft {shlex.quote(_filter(state, relay, f'ip {name}'))}"


def _filter(state: State, relay: RelayProcess, table: str) -> str:
    """dhcrelay passes on any reply that it hears, even one that another tenant sends to a service in its VRF."""
    via = state.links.get(relay.via or "")
    own = sorted(address for address, _ in via.addresses if address.family == 4) if via else []
    tunnels = sorted(link.name for link in state.members(relay.vrf) if link.kind == "bridge")
    remote = "".join(f' iifname "{name}" ip daddr != {own[0]} {_REPLY};' for name in tunnels) if own else ""
    return (
        f"add table {table}; delete table {table}; table {table} {{"
        f" chain prerouting {{ type filter hook prerouting priority raw;{remote} }};"
        f' chain forward {{ type filter hook forward priority filter; oifname "{relay.vrf}" {_REPLY}; }}; }}'
    )


def clearing(relay: RelayProcess) -> Iterator[str]:
    """Yield the commands that end a relay and remove its filter."""
    yield stop(relay)
    if name := table_of(relay):
        yield f"nft 'add table ip {name}; delete table ip {name}'"


def run(state: State, words: list[str], source: Source) -> bool:
    """Carry out one of this module's commands on a twin, and say whether it was one."""
    match words:
        case ["ip", "address", "replace", "127.0.0.1/32", "dev", vrf]:
            return vrf in state.links
        case ["nft", script] if script.startswith("add table ip "):
            removal = re.fullmatch(rf"add table (ip {_TABLE}{_NAME}); delete table \1", script)
            return bool(removal or _FILTER.fullmatch(script))
        case ["ip", "vrf", "exec", vrf, "start-stop-daemon", *rest] if "--" in rest:
            relay = recognise(vrf, rest[rest.index("--") + 1 :])
            if relay is None or start(relay).split() != words:
                return False
            if lacking := {relay.interface, relay.vrf, relay.via or relay.vrf} - state.links.keys():
                raise ValueError(f"there is no device {min(lacking)}")
            if not any(running.key == relay.key for running in state.relays):
                state.relays[relay] = source
            return True
        case ["start-stop-daemon", "-Kqo", "-R", "5", "--remove-pidfile", "-p", file, "-n", program]:
            found = _PID_FILE.fullmatch(file)
            if not found or PROGRAMS[int(found[1])] != program:
                return False
            state.relays = {relay: line for relay, line in state.relays.items() if _pid_file(relay) != file}
            return True
    return False


def recognise(vrf: str, arguments: list[str]) -> RelayProcess | None:
    """Return the relay that a program with these arguments is, if they are just those that fabctl gives."""
    found = _PID_FILE.search(" ".join(arguments))
    try:
        if found and found[1] == "6":
            pairs = [word.partition("=")[2].split(",") for word in arguments[4:]]
            servers = tuple(parse_ip(server) for _, server in pairs)
            via = arguments[3].partition("=")[2]
            relay = RelayProcess(found[2], vrf, servers, None if via == "lo" else via, parse_ip(pairs[0][0]))
        elif found:
            servers = tuple(map(parse_ip, arguments[arguments.index("-iu") + 2 :]))
            relay = RelayProcess(found[2], vrf, servers, arguments[7] if arguments[6] == "-U" else None)
        else:
            return None
        return relay if _arguments(relay) == arguments else None
    except (ValueError, IndexError):
        return None


def read(state: State, listing: str, source: Source) -> list[Relay]:
    """Fill in `state.relays` from what `LISTING` prints, and return the relays that someone else started."""
    foreign: list[Relay] = []
    for row in filter(None, map(str.strip, listing.splitlines())):
        vrf, program, *arguments = row.split()
        if relay := recognise(vrf, arguments):
            state.relays[relay] = source._replace(text=start(relay))
        elif program.endswith("dnsmasq"):
            foreign += _dnsmasq_relays(state, vrf, arguments, source)
        else:
            foreign += _isc_relays(vrf, arguments, source._replace(text=f"VRF {vrf}: {row.partition(' ')[2]}"))
    return foreign


def _dnsmasq_relays(state: State, vrf: str, arguments: list[str], source: Source) -> Iterator[Relay]:
    for word in arguments:
        if word.startswith("--dhcp-relay="):
            local, _, rest = word.partition("=")[2].partition(",")
            server = re.split("[,#]", rest)[0]
            for link in state.links.values():
                if (link.master or f.DEFAULT_VRF) == vrf and any(str(own) == local for own, _ in link.addresses):
                    yield _relay(link.name, vrf, None, source._replace(text=f"VRF {vrf}: dnsmasq {word}"), server)


def _isc_relays(vrf: str, arguments: list[str], source: Source) -> Iterator[Relay]:
    links: list[str | None] = []
    servers, via, words = [], None, iter(arguments)
    for word in words:
        if word in ("-i", "-id", "-l"):
            links.append(next(words, "").rpartition("%")[2].partition("#")[0])
        elif word == "-u":
            servers.append(next(words, "").partition("%")[0])
        elif word == "-U":
            via = next(words, None)
        elif word in _WITH_VALUE:
            next(words, None)
        elif not word.startswith("-"):
            servers.append(word)
    # With no interface named, it listens on all.
    for link in links or [None]:
        yield from (_relay(link, vrf, via, source, server) for server in servers)


def _relay(interface: str | None, vrf: str, via: str | None, source: Source, server: str) -> Relay:
    try:
        return Relay(interface, vrf, via, source, parse_ip(server))
    except ValueError:
        return Relay(interface, vrf, via, source)


def stated(state: State) -> Iterator[Relay]:
    """Yield what fabctl's own processes relay, one server at a time."""
    for relay, source in state.relays.items():
        yield from (Relay(relay.interface, relay.vrf, relay.via, source, server) for server in relay.servers)
