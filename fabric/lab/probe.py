"""The probe: what packets did, beside what `verify` predicted."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fabric.analysis.parties import UNASSIGNED, UNDERLAY
from fabric.findings.report import Report
from fabric.findings.rules import Rule
from fabric.intent.adapters import Hca
from fabric.intent.cabling import ARRAY_ROLE, GATEWAY_ROLE
from fabric.intent.design import Design
from fabric.lab import ibsim
from fabric.lab.hosts import LINK_LOCAL, SYSCTLS, Hosts, LabNic
from fabric.lab.programs import Programs, Trial
from fabric.lab.runner import LabError, Runner
from fabric.model import facts as f
from fabric.model.device import Device, of_kind
from fabric.model.infiniband import INFINIBAND
from fabric.model.text import listed, natural
from fabric.planes.ethernet.analysis.reach import ETHERNET
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.platforms.common.shell import piped

FORMAT = 1
TUNNEL = "tunnel"
PLANES = (LINK_LOCAL, "ipv4", "ipv6", TUNNEL, INFINIBAND)
# Path queries are asked one by one, so of a large tenant only a few ports are tried.
_PORTS_OF_AN_OWNER = 3
AGENT = Path(__file__).with_name("agent.py")
Prediction = Literal["connected", "missing", "shared", "leak", "apart"]
# Sender, receiver and plane. A tunnel endpoint is the underlay's.
Way = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Deliveries:
    """For each path, the pairs of NICs between which a packet arrived, and those that the intent asks for."""

    delivered: dict[Way, set[tuple[str, str]]]
    wanted: dict[Way, set[tuple[str, str]]]
    # Whether each BGP session came up, and each lease was given.
    trials: dict[Trial, bool] = field(default_factory=dict)


class ProbeRow(NamedTuple):
    """What happened between two owners on one plane, and what `verify` predicted."""

    sender: str
    receiver: str
    plane: str
    delivered: list[tuple[str, str]]
    wanted: int
    lost: list[tuple[str, str]]
    predicted: Prediction

    @property
    def missed(self) -> bool:
        """A packet arrived where `verify` said that none could."""
        return bool(self.delivered) and self.predicted == "apart"

    @property
    def disagrees(self) -> bool:
        """Whether the packets contradict `verify`, by arriving or by getting lost."""
        return self.missed or (bool(self.lost) and self.predicted in ("connected", "shared"))

    @property
    def as_intended(self) -> bool:
        """Whether all that the intent asks for arrived, and nothing leaked."""
        return not self.lost and not (self.delivered and self.predicted in ("apart", "leak"))


@dataclass(frozen=True, slots=True)
class ProbeResult:
    """The probe's rows, with the report of `verify` that they were compared with."""

    rows: list[ProbeRow]
    report: Report
    trials: dict[Trial, bool] = field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether `verify` passed, the packets did as the intent asks, and the hosts got their sessions and leases."""
        as_intended = all(row.as_intended for row in self.rows) and all(self.trials.values())
        return self.report.verdict == "pass" and as_intended

    def to_json(self) -> dict[str, Any]:
        """Return the result as `fabctl lab probe` prints it in JSON."""
        renamed = {"sender": "from", "receiver": "to"}
        paths = [
            {renamed.get(key, key): value for key, value in row._asdict().items()} | {"agrees": not row.disagrees}
            for row in self.rows
        ]
        trials = [{"nic": trial.nic, "what": trial.what, "ok": ok} for trial, ok in self.trials.items()]
        return {"format": FORMAT, "ok": self.ok, "verdict": self.report.verdict, "paths": paths, "trials": trials}


def run_agent(runner: Runner, job: dict[str, Any], more: str = "main(job)") -> Any:
    """Run agent.py beside the nodes, followed by the code in `more`, and return the JSON that it prints."""
    program = f"{AGENT.read_text(encoding='utf-8')}\njob = json.loads({json.dumps(job)!r})\n{more}\n"
    return json.loads(runner.run(piped(program, "| python3 -IS -")))


def job_for(design: Design, hosts: Hosts, pids: dict[str, int], devices: Iterable[Device]) -> dict[str, Any]:
    """Describe the probe for the agent. `devices` say where the VTEPs are, and a VNI that each would accept."""
    wired = [host for host, nics in design.inventory.cabling.hosts.items() if nics]
    if lacking := set(wired) - pids.keys():
        raise LabError(f"the lab has no {listed(lacking)}: the cabling has changed", "run `fabctl lab down` and `up`")
    switches = [SwitchIndex(device) for device in of_kind(devices, "switch")]
    vnis = {}
    for switch in switches:
        mapped = [fact.vni for fact in switch.all(f.VlanVni)] + [fact.vni for fact in switch.all(f.VrfVni)]
        if mapped:
            vnis[switch.name] = mapped[0]
    tunnels: list[tuple[str, int]] = []
    for switch in switches:
        if switch.name in vnis:
            tunnels += ((str(address), vnis[switch.name]) for address in switch.vteps)
    vlans: set[int] = set()
    for tenant in design.tenants.values():
        for network in tenant.networks:
            vlans.update(network.vlans.values())
    tags = sorted({0, 1, design.inventory.settings.parking_vlan, *vlans})
    firsts = {end.nic: end for end in reversed(hosts.ends) if end.nic.role not in (GATEWAY_ROLE, ARRAY_ROLE)}

    def described(end: LabNic) -> dict[str, Any]:
        vni = vnis.get(end.nic.cables[0].device)
        return {
            "host": end.nic.host,
            "device": end.device,
            "interface": end.interface,
            "addresses": end.addresses,
            # Raw frames try every tag, once for each NIC.
            "tags": tags if firsts.get(end.nic) is end else [],
            "tunnels": [(gateway, vni) for gateway in end.gateways.values() if vni],
        }

    return {
        "hosts": {
            host: {"pid": pids[host], "sysctls": SYSCTLS, "commands": list(hosts.commands(host))} for host in wired
        },
        "switches": {name: {"pid": pids[name]} for name in design.inventory.switches},
        "ends": list(map(described, hosts.ends)),
        "tunnels": tunnels,
        "expected": list(hosts.expected()),
    }


def send(runner: Runner, design: Design, devices: Iterable[Device], wait: float, configure: bool = True) -> Deliveries:
    """Send packets between all hosts, until all that the intent asks for has arrived or for `wait` seconds."""
    hosts = Hosts(design)
    job = job_for(design, hosts, runner.pids(), devices)
    programs = Programs(design, hosts.ends)
    trials = programs.trials() if configure else []
    for name, host in job["hosts"].items():
        host["programs"] = programs.start(name)
    job["host_trials"] = [(trial.host, trial.script) for trial in trials]
    seen = run_agent(runner, job | {"wait": wait, "configure": configure})
    outcomes = {trial: number not in seen["failed"] for number, trial in enumerate(trials)}
    packets = Deliveries(defaultdict(set), defaultdict(set), outcomes)
    ends, listeners = hosts.ends, hosts.listeners()

    def note(found: dict[Way, set[tuple[str, str]]], sender: LabNic, plane: str, receiver: LabNic) -> None:
        if sender.nic.host != receiver.nic.host:
            found[sender.owner, receiver.owner, plane].add((sender.label, receiver.label))

    for sender, plane, receiver in job["expected"]:
        note(packets.wanted, ends[sender], plane, ends[receiver])
    for sender, plane, receiver in seen["received"]:
        note(packets.delivered, ends[sender], plane, ends[receiver])
    for sender, plane, node, interface in seen["heard"]:
        if plane == TUNNEL:
            place = listeners[node, interface].label if (node, interface) in listeners else node
            packets.delivered[ends[sender].owner, UNDERLAY, plane].add((ends[sender].label, place))
        # Inside a tenant only a socket counts. Between two, the wire is enough.
        elif (listener := listeners.get((node, interface))) and listener.owner != ends[sender].owner:
            note(packets.delivered, ends[sender], plane, listener)
    return packets


def ask_for_paths(design: Design, packets: Deliveries) -> None:
    """Add the InfiniBand paths to `packets`. ibsim carries no data, so one counts if OpenSM grants it."""
    inventory, owners = design.inventory, design.inventory.holders
    for fabric in inventory.pkey_capacities:
        manager, guid = next(iter(ibsim.net_file(inventory, fabric)[1].items()))
        variables = ibsim.environment(inventory.root, fabric, guid)
        groups: dict[str, list[Hca]] = defaultdict(list)
        for hca in inventory.cabling.hcas():
            if hca.fabric == fabric and hca.host not in inventory.managers:
                groups[owners.get(hca.label, UNASSIGNED)].append(hca)
        ends: list[tuple[str, Hca]] = []
        for owner, hcas in groups.items():
            ends += ((owner, hca) for hca in hcas[:_PORTS_OF_AN_OWNER])
        sharing = {(name, partner.name) for name, tenant in design.tenants.items() for partner in tenant.partners}
        sharing |= {(second, first) for first, second in sharing}
        for (sender, one), (receiver, other) in permutations(ends, 2):
            way, pair = (sender, receiver, INFINIBAND), (one.label, other.label)
            if sender == receiver != UNASSIGNED or (sender, receiver) in sharing:
                packets.wanted.setdefault(way, set()).add(pair)
            if ibsim.has_path(inventory.root, manager, variables, one.guid, other.guid):
                packets.delivered.setdefault(way, set()).add(pair)


def compare(packets: Deliveries, report: Report) -> ProbeResult:
    """Make a row for every path that a packet took, that the intent asks for, or that `verify` warns of."""
    paths = {*packets.delivered, *packets.wanted, *_leaks(report)}
    rows = []
    for path in sorted(paths, key=lambda path: (natural(path[0]), natural(path[1]), PLANES.index(path[2]))):
        delivered, wanted = packets.delivered.get(path, set()), packets.wanted.get(path, set())
        rows.append(ProbeRow(*path, sorted(delivered), len(wanted), sorted(wanted - delivered), _predict(report, path)))
    return ProbeResult(rows, report, packets.trials)


def _leaks(report: Report) -> Iterator[Way]:
    """The leaks that `verify` found, on the planes as the probe names them."""
    for plane in (*ETHERNET, INFINIBAND):
        if plane not in report.matrices:
            continue
        probed = LINK_LOCAL if plane == "l2" else plane
        for sender, receiver in report.matrices[plane].leaks.pairs():
            yield sender, receiver, TUNNEL if receiver == UNDERLAY else probed


def _predict(report: Report, path: Way) -> Prediction:
    sender, receiver, plane = path
    # A shared segment carries both families, and a tunnel endpoint is open by whichever way.
    planes = {TUNNEL: list(ETHERNET), LINK_LOCAL: ["l2"], INFINIBAND: [INFINIBAND]}.get(plane, ["l2", plane])
    if any(report.matrices[name].leaks.has(sender, receiver) for name in planes):
        return "leak"
    failing = (
        finding for finding in report.findings if finding.rule == Rule.MISSING and finding.plane in (None, *planes)
    )
    lacking = any(finding.parties <= {sender, receiver} for finding in failing if finding.parties)
    if sender == receiver:
        if lacking:
            return "missing"
        return "connected" if sender in report.tenants + report.services else "apart"
    if any(report.matrices[name].shared.has(sender, receiver) for name in planes):
        return "missing" if lacking else "shared"
    return "apart"
