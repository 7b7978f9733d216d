"""The part of the probe that runs beside the nodes, as root, with a socket in each node's network namespace.

It is sent there as text, so it imports nothing but the standard library. Packets go one way: an answer would need
a path back, and a leak often has none. A tenant owns its hosts, so whatever gets onto their wires is delivered.
"""

import ctypes
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

PORT, VXLAN_PORT = 47000, 4789
BROADCAST = b"\xff" * 6
# A Linux bridge hands frames for this address to the port itself.
NEAREST_BRIDGE = bytes.fromhex("0180c200000e")
IPV4, IPV6, EXPERIMENTAL, EVERY_PROTOCOL = 0x0800, 0x86DD, 0x88B5, 3
FAMILIES = {"ipv4": socket.AF_INET, "ipv6": socket.AF_INET6}
_CLONE_NEWNET, _SO_ATTACH_FILTER, _SO_RCVBUFFORCE = 0x40000000, 26, 33
_FEWEST_ROUNDS, _ROUND_SECONDS = 2, 0.4

Job = dict[str, Any]


@contextmanager
def inside(pid: int) -> Iterator[None]:
    """Enter the network namespace of a process for the length of a `with` block."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/self/ns/net") as home, open(f"/proc/{pid}/ns/net") as there:
        if libc.setns(there.fileno(), _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"cannot enter the namespace of process {pid}")
        try:
            yield
        finally:
            libc.setns(home.fileno(), _CLONE_NEWNET)


def configure(host: Job) -> None:
    """Give a host its sysctls, bonds, VLAN devices, addresses and routes, in place of those of an earlier probe."""
    with inside(host["pid"]):
        for key, value in host["sysctls"].items():
            with open(f"/proc/sys/net/{key}", "w") as file:
                file.write(value)
        made = [name for _, name in socket.if_nameindex() if "." in name or name.startswith("bond")]
        rows = [f"link del {name}" for name in sorted(made, reverse=True)] + host["commands"]
        subprocess.run(["ip", "-batch", "-"], input="\n".join(rows) + "\n", text=True, check=True)


def launch(pid: int, script: str) -> "subprocess.Popen[bytes]":
    """Start a script on a host's network, with mounts of its own. A daemon that it starts holds nothing of ours."""
    command = ["nsenter", "-t", str(pid), "-n", "unshare", "-m", "sh", "-ec", script]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def start_programs(hosts: dict[str, Job]) -> None:
    """Start the routers and DHCP servers of the hosts that have any."""
    started = {name: launch(host["pid"], host["programs"]) for name, host in hosts.items() if host["programs"]}
    if failed := [name for name, process in started.items() if process.wait()]:
        raise SystemExit(f"FRR or dnsmasq does not start on {failed[0]}")


def failed_trials(job: Job) -> list[int]:
    """Repeat each trial until it succeeds or the time is up, and return the numbers of those that never did."""
    left, deadline = dict(enumerate(job["host_trials"])), time.monotonic() + job["wait"]
    while left:
        running = {number: launch(job["hosts"][host]["pid"], script) for number, (host, script) in left.items()}
        left = {number: left[number] for number, process in running.items() if process.wait()}
        if time.monotonic() > deadline:
            break
    return list(left)


def udp_socket(family: str, device: str, port: int = PORT) -> socket.socket:
    """Open a UDP socket that sends and receives on one interface only."""
    made = _roomy(socket.socket(FAMILIES[family], socket.SOCK_DGRAM))
    made.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device.encode())
    if family == "ipv6":
        made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    made.bind(("", port))
    return made


def _roomy(made: socket.socket) -> socket.socket:
    made.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
    made.setblocking(False)
    return made


def wire(only_injected: bool) -> socket.socket:
    """Open a raw socket that sees every frame of a namespace, or only those with the probe's own EtherType."""
    made = _roomy(socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL)))
    if only_injected:
        # Classic BPF: load the EtherType, and keep the frame only if that is ours.
        steps = ((0x28, 0, 0, 12), (0x15, 0, 1, EXPERIMENTAL), (0x06, 0, 0, 2048), (0x06, 0, 0, 0))
        program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
        made.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(steps), ctypes.addressof(program)))
    return made


def frame(to: bytes, sender: int, kind: int, body: bytes, tag: int = 0) -> bytes:
    """Build an Ethernet frame, whose source MAC holds the sender's number. A tag of 0 leaves it untagged."""
    tagging = struct.pack("!HH", 0x8100, tag) if tag else b""
    return to + b"\x02\xfc" + sender.to_bytes(4, "big") + tagging + kind.to_bytes(2, "big") + body


def datagram(address: str, port: int, body: bytes, source: str = "192.0.2.1") -> bytes:
    """Build an IPv4 packet that carries UDP."""
    ends = socket.inet_aton(source) + socket.inet_aton(address)
    header = struct.pack("!BBHIBB", 0x45, 0, 28 + len(body), 0, 64, socket.IPPROTO_UDP)
    checksum = 0xFFFF - int.from_bytes(header + ends, "big") % 0xFFFF
    return header + checksum.to_bytes(2, "big") + ends + struct.pack("!HHHH", PORT, port, 8 + len(body), 0) + body


def payload_of(seen: bytes) -> bytes:
    """Return the probe's payload in a frame, or nothing. One that an ICMP error quotes does not count."""
    kind = int.from_bytes(seen[12:14], "big")
    if kind == EXPERIMENTAL:
        return seen[14:]
    protocol, start = {IPV4: (23, 34), IPV6: (20, 54)}.get(kind, (0, 0))
    ours = start and seen[protocol : protocol + 1] == b"\x11" and seen[start + 2 : start + 4] == PORT.to_bytes(2, "big")
    return seen[start + 8 :] if ours else b""


class Probe:
    """Sends packets from every NIC, and notes where they arrive."""

    def __init__(self, job: Job) -> None:
        self.job, self.token = job, os.urandom(6).hex().encode()
        # (sender, plane, receiver), where a socket got it; and (sender, plane, node, interface), on a wire.
        self.received: set[tuple[int, str, int]] = set()
        self.heard: set[tuple[int, str, str, str]] = set()
        self.wires: dict[str, socket.socket] = {}
        self.sockets: dict[tuple[int, str], socket.socket] = {}
        for name, node in (job["hosts"] | job["switches"]).items():
            with inside(node["pid"]):
                self.wires[name] = wire(only_injected=name in job["switches"])
        for number, end in enumerate(job["ends"]):
            with inside(job["hosts"][end["host"]]["pid"]):
                self.sockets |= {(number, family): udp_socket(family, end["device"]) for family in FAMILIES}

    def _body(self, sender: int, plane: str) -> bytes:
        return b"%s %d %s " % (self.token, sender, plane.encode())

    def _vxlan(self, sender: int, vni: int) -> bytes:
        inner = frame(BROADCAST, sender, EXPERIMENTAL, self._body(sender, "tunnel"))
        return struct.pack("!II", 0x08000000, vni << 8) + inner

    def send(self, number: int, end: Job) -> None:
        """Send one round from a NIC: to every other host, into each VXLAN tunnel, and as raw frames with each tag."""
        packets = [("ipv6", "ff02::1", PORT, self._body(number, "link-local"))]
        for other in self.job["ends"]:
            if other["host"] != end["host"]:
                for family, address in other["addresses"].items():
                    packets.append((family, address, PORT, self._body(number, family)))
        for vtep, vni in (*self.job["tunnels"], *end["tunnels"]):
            packets.append(("ipv6" if ":" in vtep else "ipv4", vtep, VXLAN_PORT, self._vxlan(number, vni)))
        for family, address, port, body in packets:
            # No route, or a full queue for a neighbour that does not answer: the packet is not delivered.
            with suppress(OSError):
                self.sockets[number, family].sendto(body, (address, port))
        everyone = datagram("255.255.255.255", PORT, self._body(number, "link-local"))
        frames = [frame(BROADCAST, number, IPV4, everyone, tag) for tag in end["tags"]]
        frames += (
            frame(NEAREST_BRIDGE, number, IPV4, datagram(address, VXLAN_PORT, self._vxlan(number, vni)))
            for address, vni in self.job["tunnels"]
            if ":" not in address and end["tags"]
        )
        for raw in frames:
            with suppress(OSError):
                self.wires[end["host"]].sendto(raw, (end["interface"], 0))

    def listen(self, seconds: float) -> None:
        """Note what arrives, until the time is over and nothing is left to read."""
        owners: dict[int, tuple[socket.socket, Any]] = {raw.fileno(): (raw, name) for name, raw in self.wires.items()}
        owners |= {udp.fileno(): (udp, number) for (number, _), udp in self.sockets.items()}
        poll, deadline = select.poll(), time.monotonic() + seconds
        for descriptor in owners:
            poll.register(descriptor, select.POLLIN)
        while ready := poll.poll(max(0, deadline - time.monotonic()) * 1000):
            for descriptor, _ in ready:
                self._drain(*owners[descriptor])

    def _drain(self, source: socket.socket, owner: int | str) -> None:
        with suppress(OSError):
            while True:
                data, place = source.recvfrom(2048)
                if isinstance(owner, str):
                    data = payload_of(data) if place[2] != socket.PACKET_OUTGOING else b""
                if data.startswith(self.token):
                    sender, plane = data.decode(errors="replace").split()[1:3]
                    if isinstance(owner, str):
                        self.heard.add((int(sender), plane, owner, place[0]))
                    else:
                        self.received.add((int(sender), plane, owner))


def main(job: Job) -> None:
    """Configure the hosts, send rounds until the expected packets arrive or time is up, and print what arrived."""
    # Two probes would need the same ports, so the second waits. The lock ends with the process.
    pid = min(node["pid"] for node in job["switches"].values())
    fcntl.flock(os.open(f"/proc/{pid}/ns/net", os.O_RDONLY), fcntl.LOCK_EX)
    if job["configure"]:
        for host in job["hosts"].values():
            configure(host)
        start_programs(job["hosts"])
    failed = failed_trials(job)
    probe, expected = Probe(job), set(map(tuple, job["expected"]))
    deadline, rounds, whole = time.monotonic() + job["wait"], 0, False
    # A last round follows the one in which the fabric was whole, so that every packet was sent into that state.
    while rounds < _FEWEST_ROUNDS or (not whole and time.monotonic() < deadline):
        whole = expected <= probe.received
        for number, end in enumerate(job["ends"]):
            probe.send(number, end)
        probe.listen(_ROUND_SECONDS)
        rounds += 1
    print(json.dumps({"received": sorted(probe.received), "heard": sorted(probe.heard), "failed": failed}))
