"""What keeps a clean result on Ethernet from being a proof: what was not seen, and what leads out of sight."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import chain, islice

from fabric.analysis.parties import STRANGER, UNDERLAY
from fabric.analysis.search import bits
from fabric.findings.finding import MANY, MOST_EVIDENCE, MOST_PAIRED, Finding, quote
from fabric.findings.rules import Rule
from fabric.model import facts as f
from fabric.model.device import Device, Source, Sources
from fabric.model.text import counted, listed
from fabric.planes.ethernet.analysis.reach import EthernetReach
from fabric.planes.ethernet.analysis.segments import tap
from fabric.planes.ethernet.analysis.switch import SwitchIndex
from fabric.planes.ethernet.analysis.tables import Exit
from fabric.planes.ethernet.checks import bgp_doubts
from fabric.verifier.blindspots import is_vouched

_UNDEFINED_MAP = f.Caveat("A route map is used and not defined, and was taken to permit everything.")
_MIRRORED_UNDERLAY = f.Caveat(
    "A mirror copies the underlay, with every tenant's tunnels, to a port that we know nothing of.", blind=True
)
_COLLECTOR_IN_TENANT = f.Caveat(
    "Samples of every tenant's packets go to a collector inside a tenant's VRF.", blind=True
)
_TRUST_A_GATEWAY = "add the outside device to the snapshot, or route through a `gateway:` that the intent trusts"
_DECLARE_A_GATEWAY = (
    "if the outside routers keep tenants apart, list them under `gateways` in a policy: "
    "`fabctl audit --suggest-policy FILE` drafts it, and --policy reads it"
)


def stray_routes(reach: EthernetReach) -> Iterator[Finding]:
    """Reports the routes in the live RIBs that no config explains."""
    if strays := reach.network.live.strays:
        yield Finding(
            Rule.UNREADABLE,
            f"The routing tables have {counted(len(strays), 'route')} that the configs cannot place.",
            "read the devices again; if the routes stay, find what installed them",
            quote(strays[:MOST_EVIDENCE]),
        )


def uninstalled_acls(devices: Iterable[Device]) -> Iterator[Finding]:
    """Reports each switch that does not show its ACLs as installed.

    The analysis goes by the config's ACLs, so it proves nothing of a switch that enforces others.
    """
    for device in devices:
        if device.uninstalled:
            yield Finding(
                Rule.UNINSTALLED_ACL,
                f"{device.name} is not known to enforce its ACLs as its config has them. Its TCAM may be full.",
                "give it fewer rules or more TCAM for ACLs; if it was not asked or did not answer, read it again",
                quote(device.uninstalled[:MOST_EVIDENCE]),
            )


def _some(groups: Iterable[Sources]) -> Iterator[Source]:
    return islice(chain.from_iterable(groups), MOST_EVIDENCE)


def overlay_exits(reach: EthernetReach) -> Iterator[Finding]:
    """Reports EVPN peers and VTEPs that are not in the snapshot."""
    if found := reach.network.overlay_exits:
        tenants = reach.parties.names(reach.parties.tenants)
        yield Finding(
            Rule.EXTERNAL,
            f"EVPN peers or VTEPs lie outside the snapshot ({counted(len(found), 'reference')}). "
            "A device that we cannot see may join any tenants.",
            "add those devices to the inventory or the snapshot",
            quote(_some(sources[:1] for sources in found)),
            sender=MANY,
            senders=tuple(tenants),
        )


def exits(reach: EthernetReach, declared: Mapping[Exit, int] | None = None) -> Iterator[Finding]:
    """Reports the parties that may meet outside the snapshot. One party's exit alone joins it to nobody.

    In an audit, `declared` has the parties for whom an exit leads to a gateway of the policy.
    """
    parties = reach.parties
    ways: dict[int, list[Exit]] = defaultdict(list)
    unknown = 0
    for way_out, users in reach.exits.items():
        trusted = reach.attached.trusted.get(way_out.l3_interface.node, 0) if way_out.l3_interface else 0
        for user in bits(users & ~trusted & ~parties.bit[STRANGER]):
            if declared and declared.get(way_out, 0) & user:
                ways.setdefault(user, [])
            else:
                ways[user].append(way_out)
                unknown |= user
    if len(ways) < 2:
        return
    names = parties.names(unknown & ~parties.bit[UNDERLAY])
    remedy = _TRUST_A_GATEWAY if declared is None else _DECLARE_A_GATEWAY
    if len(names) > MOST_PAIRED:
        message = (
            f"{counted(len(names), 'tenant')} have sessions or next hops outside the snapshot, and may meet there."
        )
        evidence = quote(_some(found[0].sources[:1] for found in ways.values() if found))
        yield Finding(Rule.EXTERNAL, message, remedy, evidence, None, MANY, MANY, tuple(names), tuple(names))
        return
    for name in names:
        others = parties.names(sum(ways) & ~parties.bit[name])
        words = ["the underlay" if other == UNDERLAY else other for other in others]
        own = quote(islice(_some(way.sources[:2] for way in ways[parties.bit[name]]), 8), f"the exit of {name}")
        theirs = [source for way in ways[parties.bit[others[0]]][:1] for source in way.sources[:2]]
        yield Finding(
            Rule.EXTERNAL,
            f"{name} has a session or next hop outside the snapshot, and may meet {listed(words)} there.",
            remedy,
            own + quote(theirs, f"the exit of {words[0]}"),
            sender=name,
            receiver=others[0] if len(others) == 1 else MANY,
            senders=(name,),
            receivers=tuple(others),
        )


def shared_vnis(reach: EthernetReach) -> Iterator[Finding]:
    """Reports each VNI that two tenants use. A VTEP accepts packets by VNI alone, whatever the route targets say."""
    parties = reach.parties
    users: dict[int, dict[int, Sources]] = defaultdict(dict)
    for node, l2_vni in reach.network.segments.l2_vnis.items():
        owners = reach.speakers(node) | reach.hearers(node)
        users[l2_vni.mapping.vni].setdefault(owners & parties.tenants, l2_vni.switch.cite(l2_vni.mapping))
    for rib in reach.network.tables.all:
        if rib.vni:
            users[rib.vni.vni].setdefault(reach.owners(rib) & parties.tenants, rib.switch.cite(rib.vni))
    for vni, found in sorted(users.items()):
        masks = [mask for mask in found if mask]
        if other := next((mask for mask in masks if not mask & masks[0]), None):
            one, another = parties.names(masks[0])[0], parties.names(other)[0]
            yield Finding(
                Rule.SHARED_VNI,
                f"{one} and {another} both use VNI {vni}. Whether packets cross depends on the switches' software.",
                "give each its own VNI",
                quote(found[masks[0]] + found[other]),
                sender=one,
                receiver=another,
            )


def caveats(reach: EthernetReach, vouches: Iterable[str] = (), declared: Container[Source] = ()) -> Iterator[Finding]:
    """Reports the lines that are understood, and leave something open.

    One that admits a path is `external` unless it is vouched for, or the intent `declared` it. The others are warnings.
    """
    yield from bgp_doubts.findings(reach)
    noted: dict[f.Caveat, list[Source]] = defaultdict(list)
    for switch in reach.network.switches.values():
        for caveat in switch.all(f.Caveat):
            lines = tuple(line for line in switch.cite(caveat) if line not in declared)
            if switch.cite(caveat) and not lines:
                continue
            if not (caveat.blind and lines and all(is_vouched(line, vouches) for line in lines)):
                noted[caveat] += lines
        for caveat, lines in (*_undefined_maps(switch), *_copied_traffic(reach, switch)):
            noted[caveat] += lines
    for caveat, found in noted.items():
        evidence = quote(found[:MOST_EVIDENCE])
        if caveat.blind:
            remedy = caveat.remedy or "remove the line, or keep it away from tenants"
            yield Finding(Rule.EXTERNAL, caveat.message, remedy, evidence)
        else:
            yield Finding(
                Rule.CAVEAT, caveat.message, caveat.remedy or "check that this is meant", evidence, severity="warning"
            )


def _undefined_maps(switch: SwitchIndex) -> Iterator[tuple[f.Caveat, Sources]]:
    defined = {None, *(clause.name for clause in switch.all(f.Clause))}
    users: list[f.RouteTargetFilter | f.LocalLeak | f.Redistribute] = [
        *switch.all(f.RouteTargetFilter),
        *switch.all(f.LocalLeak),
        *switch.all(f.Redistribute),
    ]
    for fact in users:
        if fact.route_map not in defined:
            yield _UNDEFINED_MAP, switch.cite(fact)


def _copied_traffic(reach: EthernetReach, switch: SwitchIndex) -> Iterator[tuple[f.Caveat, Sources]]:
    parties = reach.parties
    for mirror in switch.all(f.Mirror):
        node = tap(switch, mirror.interface)
        if reach.speakers(node) & parties.bit[UNDERLAY] and reach.hearers(node) & parties.bit[STRANGER]:
            yield _MIRRORED_UNDERLAY, switch.cite(mirror)
    for collector in switch.all(f.Collector):
        rib = reach.network.tables.get(switch, collector.vrf)
        if rib and reach.owners(rib) & parties.tenants:
            yield _COLLECTOR_IN_TENANT, switch.cite(collector)


def vouchable(switches: Iterable[Device]) -> Iterator[Source]:
    """Yields the lines that are understood, and admit a path unless they are vouched for."""
    for switch in switches:
        for fact, sources in switch.facts.items():
            if isinstance(fact, f.Caveat) and fact.blind:
                yield from sources


def no_tenant(switches: Iterable[Device]) -> Iterator[Finding]:
    """Reports an audit that found no tenant on these switches. Those of another plane prove nothing about them."""
    # A device that was not read is reported as that.
    if read := [switch for switch in switches if switch.facts or not switch.gaps]:
        yield Finding(
            Rule.NO_TENANT,
            "No tenant was found on Ethernet, so nothing is proved there. Hosts in the default VRF reach each other.",
            "add the leaves that have the tenants' VRFs or VNIs; or name each tenant's hosts, and use `fabctl verify`",
            quote(switch.absence("no tenant's VRF, and no VNI outside the default VRF") for switch in read[:8]),
            # A finding on layer 2 counts for both families too.
            "l2",
        )


def meetings(reach: EthernetReach) -> list[Finding]:
    """Lists the places where parties may meet, though no path is shown. A push must add none."""
    return [*exits(reach), *shared_vnis(reach), *bgp_doubts.forged_targets(reach)]
