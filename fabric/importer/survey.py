"""From the devices of a snapshot to a draft of their inventory."""

from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from fabric import platforms
from fabric.errors import InputError, Problem, require_known
from fabric.files import read_text
from fabric.importer import devices as listing
from fabric.importer import ethernet, fabrics, infiniband, labels, nvlink, pools, provider
from fabric.importer.declared import DeclaredSharing
from fabric.importer.draft import SPARE_ROLE, Draft, accepts
from fabric.importer.files import all_rows
from fabric.importer.partitions import Holders
from fabric.importer.pins import Pins
from fabric.intent import cabling, values
from fabric.model.device import Device, Source, of_kind
from fabric.model.infiniband import Discarded
from fabric.planes.ethernet.analysis.network import EthernetFabric
from fabric.policy.reading import Policy
from fabric.policy.spelling import spelt_for

_LEFT_OUT = {
    "cluster": "Clusters are not imported. Add this one to fabric.yaml, and `kubernetes` to its tenants.",
    "server": "GPU servers are not imported: a snapshot does not say whose their GPUs are. "
    "Until you add them to fabric.yaml and to their tenants, `verify` takes them for no one's.",
    "array": "Storage arrays are not imported: a snapshot does not say whose their SVMs are. Until you add them to "
    "fabric.yaml, to cabling.csv and to their tenants' `storage`, `verify` does not read them.",
}
_UNKNOWN = (
    "These devices are not in fabric.yaml, as import does not know their kind. Without this snapshot, "
    "`verify` does not read them."
)


@dataclass(frozen=True, slots=True)
class Choices:
    """The operator's answers to what no snapshot can say."""

    services: tuple[str, ...] = ()
    trust_gateways: bool = False
    cabling: Path | None = None
    twins: bool = False
    policy: Policy | None = None


def survey(devices: list[Device], configs: dict[str, str], choices: Choices) -> Draft:
    """Work out a draft inventory from a snapshot's devices, one plane after another."""
    draft = Draft()
    listed = [device for device in devices if _list(draft, device)]
    if not listed:
        cause = "the snapshot has no switch, subnet manager or NVLink controller that fabctl can configure"
        raise InputError(Problem(devices[0].file, None, cause, "`fabctl audit` on the snapshot says what was read"))
    switches, domains = of_kind(listed, "switch"), of_kind(listed, "domain")
    subnets = infiniband.fabrics(of_kind(listed, "manager"))
    given = _given(choices.cabling, switches, list(subnets), [device.name for device in domains])
    described: labels.Descriptions = {}
    for device in switches:
        described |= labels.descriptions(device, configs.get(device.name, ""))
    cabled = set(chain.from_iterable(given.links))
    for nic in given.nics():
        cabled.update(cable.end for cable in nic.cables)
    declared = DeclaredSharing(draft, switches, choices.policy) if choices.policy else None
    if choices.policy:
        cabled.update(chain.from_iterable(spelt_for(choices.policy, switches).spec.links))
    uncabled = {port: line for port, line in described.items() if port not in cabled}
    links = [*given.links, *labels.described_links(draft, switches, uncabled)]
    links += declared.links(links.copy()) if declared else ()
    network = EthernetFabric(switches, links)
    listing.add_switches(draft, network, configs)
    vlan_names = labels.vlan_names(configs)
    draft.settings["parking_vlan"] = listing.parking_vlan(network, vlan_names)
    pins = Pins(draft, network)
    far_ends = labels.hosts(network, described, given, draft.devices)
    sharing = ethernet.Sharing(dict.fromkeys(choices.services), choices.trust_gateways, set())
    if declared:
        sharing.services.update(declared.service_users())
        sharing.gateways.update(declared.gateway_ports())
    ethernet.add(draft, network, pins, far_ends, vlan_names, sharing, given)
    holders = Holders(draft, pins, choices.services)
    for name, managers in subnets.items():
        infiniband.add(holders, name, managers, given)
    for device in domains:
        nvlink.add(holders, device, given)
    # A parked port of a tenant's host would get a network.
    draft.rows = [row for row in draft.rows if row.role != SPARE_ROLE or row.host not in holders.of_host]
    draft.rows += labels.link_rows(network, links)
    fabrics.name_them(draft, network)
    provider.add(draft)
    _check_services(draft, choices)
    _note_unused(draft, given, str(choices.cabling))
    pools.note_use(draft, network, listed)
    if choices.twins:
        draft.settings["driver"] = "twin"
        listing.fit_for_twins(draft, network.switches)
    listing.share_platform(draft)
    return draft


def _list(draft: Draft, device: Device) -> bool:
    """Put a device into fabric.yaml, if that can have it."""
    if not accepts(values.host_name, device.name):
        cause = f"{device.name!r} cannot be the name of a device"
        raise InputError(Problem(device.file, None, cause, "name the file with letters, digits, ., - and _"))
    known = device.kind in ("switch", "manager", "domain") and platforms.configurable(device.platform)
    if device.platform:
        after = "No push changes a tenant there" if device.kind == "switch" else "What it holds may be incomplete"
        for gap in device.gaps:
            message = f"Not read whole: {gap.cause}. {after}; import again from a whole snapshot."
            draft.note("unread", message, [gap.source])
    if device.unparsed:
        message = "fabctl does not understand these lines, and changes no device that has one until it is vouched for."
        draft.note("unread", message, device.unparsed)
    if Discarded() in device.facts:
        message = "The subnet manager discards its file, so it has no partition to import. Mend it, and import again."
        draft.note("unread", message, device.facts[Discarded()])
    if known:
        draft.devices[device.name] = {"platform": device.platform}
    elif device.platform:
        draft.note("left-out", _LEFT_OUT.get(device.kind, _UNKNOWN), [device.absence(device.platform)])
    else:
        draft.note("left-out", _UNKNOWN, (gap.source._replace(text=gap.cause) for gap in device.gaps))
    return known


def _given(path: Path | None, switches: list[Device], fabrics: list[str], domains: list[str]) -> cabling.Cabling:
    if path is None:
        return cabling.Cabling()
    problems: list[Problem] = []
    text, found = read_text(path), cabling.Cabling()
    try:
        found = cabling.read(text, {switch.name: switch.platform for switch in switches}, problems, fabrics, domains)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*(replace(problem, file=str(path)) for problem in problems))
    return found


def _note_unused(draft: Draft, given: cabling.Cabling, file: str) -> None:
    used = {(row.device, row.port) for row in all_rows(draft)}
    message = "These rows are not in cabling.csv: no one tenant has the port, and it is not parked."
    for nic in given.nics():
        for cable in nic.cables:
            if cable.end not in used and cable.role != cabling.GATEWAY_ROLE:
                line = Source(cable.device, file, cable.line, f"{cable.host}:{cable.nic} in {cable.end}")
                draft.note("left-out", message, [line])


def _check_services(draft: Draft, choices: Choices) -> None:
    names = {owner.vrf or name: owner for name, owner in draft.owners.items()}
    remedy = "name a VRF or an InfiniBand partition, as `fabctl audit` lists them"
    require_known(choices.services, names, "tenant", "--service", remedy)
