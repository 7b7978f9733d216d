"""The programs on a lab's hosts: FRR on gateways and on hosts that speak BGP, dnsmasq as DHCP server, and dhclient.

Each is a shell script, which runs in the host's network namespace once the host has its addresses.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fabric.intent import schema
from fabric.intent.design import GATEWAY, Design
from fabric.lab.hosts import LabNic
from fabric.lab.runner import LabError
from fabric.model.ip import Ip, Prefix
from fabric.platforms.common import passwords, syntax
from fabric.platforms.common.shell import write_file

# An emulated switch would miss BFD's usual 300 ms.
_SLOW_BFD = ("bfd", " profile lab", "  receive-interval 5000", "  transmit-interval 5000", "  detect-multiplier 20")
# dhclient runs this with each event. It prints the lease, and ends dhclient.
_ON_LEASE = '#!/bin/sh\ncase $reason in BOUND*) echo "lease $new_ip_address$new_ip6_address"; kill $PPID ;; esac\n'


class Trial(NamedTuple):
    """Something that a host's NIC should get from the fabric. The script succeeds once it has."""

    host: str
    nic: str
    what: str
    script: str


class _Session(NamedTuple):
    nic: str
    settings: schema.Bgp
    leaf: Ip
    leaf_asn: int | None
    announced: list[Prefix]


class _Lease(NamedTuple):
    host: str
    nic: str
    device: str
    address: Ip
    subnet: Prefix
    gateway: Ip
    # A DUID, which serves as the client's identifier in IPv4 too.
    client: str


def folder_of(host: str) -> str:
    """Return the folder, beside the nodes, with the configs, sockets and process IDs of a host's programs."""
    return f"/run/lab/{host}"


class Programs:
    """This works out from the intent what each host runs, and what it should get."""

    def __init__(self, design: Design, ends: list[LabNic]) -> None:
        self._sessions: dict[str, list[_Session]] = defaultdict(list)
        # By the host of their server.
        self._leases: dict[str, list[_Lease]] = defaultdict(list)
        holders: dict[tuple[str, str], str] = {}
        for end in ends:
            holders |= {(end.owner, address): end.nic.host for address in end.addresses.values()}
        for number, end in enumerate(ends):
            self._sessions[end.nic.host] += _sessions_of(design, end)
            if not (end.member and end.network and (relay := end.network.relay)):
                continue
            for server in relay.servers:
                host, address = holders.get((relay.owner, str(server))), end.member.addresses.get(server.family)
                if host and address and host != end.nic.host:
                    subnet = address.subnet(end.network.subnet_length(address))
                    client = f"00:03:00:01:02:fc:{number.to_bytes(4).hex(':')}"
                    place = address, subnet, end.network.gateway(address)
                    self._leases[host].append(_Lease(end.nic.host, end.label, end.device, *place, client))

    def start(self, host: str) -> str | None:
        """Return the script that starts a host's programs, in place of an earlier probe's, or None if it has none."""
        sessions, leases, folder = self._sessions.get(host), self._leases.get(host), folder_of(host)
        if not (sessions or leases):
            return None
        rows = [f"mkdir -p {folder}; cd {folder}"]
        rows.append('for file in *.pid; do kill "$(cat "$file")" && sleep 1 || true; done')
        if sessions:
            rows.append(write_file("frr.conf", "".join(f"{line}\n" for line in _router(sessions))))
            # FRR's sockets have fixed paths, so the host gets a /run/frr of its own.
            rows.append("chown -R frr:frr .; mkdir -p /run/frr; mount --bind . /run/frr")
            daemons = "zebra bgpd bfdd" if any(session.settings.bfd for session in sessions) else "zebra bgpd"
            rows.append(f"for daemon in {daemons}; do /usr/lib/frr/$daemon --daemon --vty_port 0 -f /dev/null; done")
            rows.append("vtysh -f frr.conf")
        if leases:
            rows.append(write_file("dnsmasq.conf", "".join(f"{line}\n" for line in _server(leases))))
            rows.append(f"dnsmasq --conf-file={folder}/dnsmasq.conf --pid-file={folder}/dnsmasq.pid")
        return "\n".join(rows)

    def trials(self) -> list[Trial]:
        """List a trial for each BGP session and for each lease."""
        found = []
        for host, sessions in self._sessions.items():
            for session in sessions:
                shown = f"vtysh --vty_socket {folder_of(host)} -d bgpd -c 'show bgp neighbors {session.leaf} json'"
                script = f"{shown} | grep -q 'bgpState.:.Established'"
                found.append(Trial(host, session.nic, f"BGP with {session.leaf}", script))
        for leases in self._leases.values():
            found += (Trial(lease.host, lease.nic, f"a lease of {lease.address}", _client(lease)) for lease in leases)
        return list(dict.fromkeys(found))


def _sessions_of(design: Design, end: LabNic) -> Iterator[_Session]:
    network, device = end.network, end.nic.cables[0].device
    if not (end.member and network and network.bgp):
        return
    own = {address.family: address for address in network.leaf_addresses.get(device, ())}
    for family, address in end.member.addresses.items():
        if network.kind == GATEWAY or network.accepted(family):
            leaf, asn = own.get(family) or network.gateway(address), design.inventory.switches[device].asn
            yield _Session(end.label, network.bgp, leaf, asn, network.accepted(family))


def _router(sessions: list[_Session]) -> Iterator[str]:
    """Write the config of an FRR router that announces to each leaf just what the intent accepts from it."""
    asn = sessions[0].settings.asn
    if any(session.settings.bfd for session in sessions):
        yield from _SLOW_BFD
    for number, session in enumerate(sessions):
        for prefix in session.announced:
            yield f"{syntax.ip(prefix.family)} prefix-list out{number} permit {prefix}"
    yield from (f"router bgp {asn}", " bgp router-id 192.0.2.1", " no bgp default ipv4-unicast")
    yield from (" no bgp ebgp-requires-policy", " no bgp network import-check")
    for number, session in enumerate(sessions):
        # With no hold time, a session outlasts a busy machine.
        settings = [f"remote-as {session.leaf_asn}", "timers 0 0", "timers connect 2"]
        if session.settings.asn != asn:
            settings.append(f"local-as {session.settings.asn} no-prepend replace-as")
        if session.settings.bfd:
            settings += ("bfd", "bfd profile lab")
        if session.settings.password_env:
            settings.append(f"password {_password(session.settings.password_env)}")
        yield from (f" neighbor {session.leaf} {setting}" for setting in settings)
        yield f" address-family ipv{session.leaf.family} unicast"
        yield from (f"  network {prefix}" for prefix in session.announced)
        yield from (f"  neighbor {session.leaf} {setting}" for setting in (f"prefix-list out{number} out", "activate"))
        yield " exit-address-family"


def _password(variable: str) -> str:
    try:
        return passwords.value_of(variable)
    except passwords.UnusablePassword as error:
        raise LabError(str(error), error.remedy) from None


def _server(leases: list[_Lease]) -> Iterator[str]:
    """Write the config of a dnsmasq that gives each client the address that the intent has for it, and no other."""
    yield from ("port=0", "leasefile-ro", "dhcp-authoritative")
    for number, (subnet, gateway) in enumerate({lease.subnet: lease.gateway for lease in leases}.items()):
        size = subnet.length if subnet.family == 6 else Ip(4, 2**32 - 2 ** (32 - subnet.length))
        yield f"dhcp-range=set:net{number},{Ip(subnet.family, subnet.first)},static,{size}"
        if subnet.family == 4:
            # dnsmasq would name the relay's address, which is in the server's VRF.
            yield f"dhcp-option=tag:net{number},option:router,{gateway}"
    for lease in leases:
        yield f"dhcp-host=id:{lease.client},{f'[{lease.address}]' if lease.address.family == 6 else lease.address}"


def _client(lease: _Lease) -> str:
    """Return a script that asks for a lease, and succeeds if it is for the intended address."""
    family = lease.address.family
    option = "dhcp6.client-id" if family == 6 else "dhcp-client-identifier"
    return f"""cd "$(mktemp -d)"; echo 'initial-interval 1; send {option} {lease.client};' >conf
{write_file("script", _ON_LEASE)}chmod +x script
timeout 10 dhclient -{family} -d -q --no-pid -cf conf -lf "$PWD/leases" -sf "$PWD/script" {lease.device} |
  grep -qFx 'lease {lease.address}'"""
