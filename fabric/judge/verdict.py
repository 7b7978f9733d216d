"""Putting the checks together: `verify` against an intent, and `audit` without one."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from fabric.analysis.gpus import add_peers, server_of
from fabric.analysis.network import Network
from fabric.analysis.parties import STRANGER, by_vrf_names
from fabric.analysis.partitions import DISCARDED, by_partition_names, find_flows
from fabric.analysis.reach import PLANES, Reach
from fabric.intent.design import Design
from fabric.judge import (
    blindspots,
    conformance,
    connectivity,
    domains,
    expect,
    faults,
    fitness,
    isolation,
    kubernetes,
    managers,
    planes,
    servers,
    storage,
    subnets,
    unmanaged,
    withheld,
)
from fabric.judge.findings import FAILING, Finding, Matrix, Report
from fabric.model import cluster, nvlink, server
from fabric.model.device import Device, of_kind
from fabric.model.storage import PLANE as STORAGE
from fabric.model.subnet import PLANE
from fabric.model.text import natural

_PLANES_OF = {"switch": PLANES, "manager": (PLANE,), "domain": (nvlink.PLANE,), "server": (nvlink.PLANE, server.PLANE)}
_PLANES_OF |= {"array": (STORAGE,), "cluster": (cluster.PLANE,)}


@dataclass(frozen=True, slots=True)
class Judgement:
    """What reachability alone says about some devices, held against a design."""

    reach: Reach
    matrices: dict[str, Matrix]
    connectivity: connectivity.Connectivity
    clusters: kubernetes.Surveys


def judge(design: Design, devices: Iterable[Device], reported: bool = False) -> Judgement:
    """`reported` adds what GPUs say of their cliques. That may lag until a reset, so a push goes by the controller."""
    devices = list(devices)
    reach, sms = expect.reach_of(design, devices), _managers(devices)
    racks, controllers, hosts = domains.Racks(design), of_kind(devices, "domain"), of_kind(devices, "server")
    seated = [(device, servers.seating(design.inventory, device)) for device in hosts]
    planes.add(reach, [(device, racks.occupants(device.name)) for device in controllers], seated, reported)
    for device in hosts:
        add_peers(
            reach.delivers[nvlink.PLANE], reach.parties, device, racks.parties_on(device.name), racks.peers(device)
        )
    trusted = subnets.trusted(design, sms)
    reach.add_plane(PLANE, find_flows(sms, reach.parties, partial(subnets.occupants, design), trusted))
    unserved = storage.judge(design, devices, reach)
    unseated, clusters = kubernetes.judge(design, devices, reach)
    matrices = isolation.matrices(reach, expect.sharing(design), _planes(devices))
    connected = connectivity.Connectivity(design, reach.network)
    connected.faults |= subnets.faults(design, sms) | unserved | unseated
    connected.faults |= racks.faults(controllers, hosts, reported) | servers.faults(design, hosts)
    return Judgement(reach, matrices, connected, clusters)


def _managers(devices: list[Device]) -> list[Device]:
    return of_kind(devices, "manager")


def _planes(devices: list[Device]) -> list[str]:
    """Only those that some device has a say in."""
    kinds = {device.kind for device in devices} or {"switch"}
    return list(dict.fromkeys(plane for kind, names in _PLANES_OF.items() if kind in kinds for plane in names))


def vouches_of(design: Design) -> dict[str, str]:
    return {each.pattern: each.reason for each in design.inventory.settings.vouch}


def verify(design: Design, devices: list[Device], only: Collection[str] = (), diff: bool = True) -> Report:
    """With `diff` off, nothing is compared with the compiler's output, and the analysis stands alone."""
    judgement = judge(design, devices, reported=True)
    reach, matrices = judgement.reach, judgement.matrices
    found = [
        *faults.findings(judgement.connectivity.faults),
        *judgement.connectivity.outages(),
        *withheld.findings(design),
    ]
    drift = list(conformance.findings(design, devices)) if diff else []
    found += drift
    hosts, vouches = of_kind(devices, "server"), vouches_of(design)
    ports = [
        *subnets.findings(design, _managers(devices)),
        *domains.Racks(design).findings(of_kind(devices, "domain"), hosts),
        *fitness.findings(hosts, design.inventory, vouches),
        *storage.left_over(devices),
        *kubernetes.findings(design, devices, judgement.clusters, vouches),
        *fitness.concerns(design.inventory, hosts),
        *(unmanaged.findings(design, devices) if diff else ()),
    ]
    if only:
        ports = [x for x in ports if x.verdict == "unproven" or not x.parties or not x.parties.isdisjoint(only)]
        mask = sum(reach.parties.bit.get(name, 0) for name in {*only, STRANGER})
        matrices = {
            plane: Matrix(*(isolation.concerning(x, mask, plane) for x in each)) for plane, each in matrices.items()
        }
        found = [finding for finding in found if not finding.parties.isdisjoint(only)]
    found += ports
    found += (_with_culprit(finding, drift) for finding in _common(reach, matrices, devices, vouches))
    services = sorted((name for name, tenant in design.tenants.items() if tenant.is_service), key=natural)
    tenants = sorted(design.tenants.keys() - services, key=natural)
    vouched = blindspots.vouched(devices, vouches, kubernetes.doubted(judgement.clusters))
    return Report(tenants, devices, _ordered(found), matrices, vouched, services, list(only))


def _with_culprit(finding: Finding, drift: list[Finding]) -> Finding:
    """Where a line of a path is also drift, that line is what to remove."""
    path = {(item.file, item.line) for item in finding.evidence if item.line}
    for other in (each for each in drift if each.rule == "drift" and finding.verdict == "fail"):
        if culprit := next((item for item in reversed(other.evidence) if (item.file, item.line) in path), None):
            return replace(finding, remedy=f"{culprit.file}:{culprit.line} is not in the intent; {other.remedy}")
    return finding


def audit(devices: list[Device], vouches: Mapping[str, str]) -> Report:
    network, sms = Network(of_kind(devices, "switch")), _managers(devices)
    parties, occupants = by_vrf_names(network), {device.name: by_partition_names(device) for device in sms}
    for occupant in (x for ports in occupants.values() for each in ports.values() for x in each):
        parties.add(occupant.party)
    controllers, hosts = of_kind(devices, "domain"), of_kind(devices, "server")
    racks = [(device, domains.by_partition_names(device)) for device in controllers]
    by_guid = {guid: occupant.party for _, gpus in racks for guid, occupant in gpus.items()}
    seated = [(device, servers.by_names(device, by_guid)) for device in hosts]
    for name in (*by_guid.values(), *(x.identify(y) for device, x in seated for y in server_of(device).accesses)):
        parties.add(name or STRANGER)
    reach = Reach(network, parties)
    planes.add(reach, racks, seated, reported=True)
    reach.add_plane(PLANE, find_flows(sms, parties, lambda device: occupants[device.name], subnets.trusted(None, sms)))
    of_arrays = storage.audit(devices, reach)
    of_clusters, clusters = kubernetes.audit(devices, reach, vouches)
    matrices = isolation.matrices(reach, (), _planes(devices))
    found = [*_common(reach, matrices, devices, vouches), *blindspots.shared_ports(reach), *of_arrays, *of_clusters]
    found += (*domains.undivided(controllers, hosts), *fitness.findings(hosts, None, vouches))
    tenants = reach.parties.names(reach.parties.tenants)
    vouched = blindspots.vouched(devices, vouches, kubernetes.doubted(clusters))
    return Report(tenants, devices, _ordered(found), matrices, vouched)


def _common(
    reach: Reach, matrices: dict[str, Matrix], devices: list[Device], vouches: Mapping[str, str]
) -> list[Finding]:
    # One cause is one finding, so a file that is discarded stands for all the paths that it opens.
    paths = [x for x in isolation.findings(reach, matrices) if all(item.note != DISCARDED for item in x.evidence)]
    shown = any(finding.rule == "leak" and finding.plane == PLANE for finding in paths)
    return [
        *paths,
        *managers.findings(_managers(devices), reach.parties.names(reach.parties.tenants)),
        *(() if shown else managers.open_to_all(_managers(devices))),
        *blindspots.unreadable(devices),
        *blindspots.stray_routes(reach),
        *blindspots.unparsed(devices, vouches),
        *blindspots.overlay_exits(reach),
        *blindspots.exits(reach),
        *blindspots.shared_vnis(reach),
        *blindspots.caveats(reach),
    ]


def _ordered(findings: list[Finding]) -> list[Finding]:
    """The gravest first, and what concerns one pair together."""

    def key(finding: Finding) -> tuple[object, ...]:
        rank = FAILING.index(finding.rule) if finding.verdict == "fail" else len(FAILING)
        return finding.severity, rank, natural(finding.sender or ""), natural(finding.receiver or "")

    return sorted(findings, key=key)
