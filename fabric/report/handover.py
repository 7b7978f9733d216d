"""A report that can be handed to a tenant's auditor. It is built anew, and no text is copied unless it is allowed.

Every error keeps its rule and plane, so the verdict is that of the operator's report for the same tenants.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fabric.analysis.parties import NO_TENANTS, UNASSIGNED, UNDERLAY, Parties
from fabric.analysis.search import bits
from fabric.findings.declarations import Declaration
from fabric.findings.finding import MANY, Evidence, Finding
from fabric.findings.grounds import Assumption, Skipped, Trust
from fabric.findings.matrix import Matrix, Relation
from fabric.findings.report import Report, Vouched, tally
from fabric.findings.rules import PATHS, Rule
from fabric.intent.design import Design
from fabric.model.text import listed
from fabric.report import words
from fabric.report.redaction import WITHHELD, Redaction
from fabric.report.words import OTHERS

_MESSAGES = {
    Rule.LEAK: "{Sender} can reach {receiver} on {plane}.",
    Rule.UNDERLAY: "{Sender} can reach the underlay on {plane}, and from there send into any tenant's networks.",
    Rule.FOREIGN_ROUTE: (
        "{Sender} holds {plane} routes of {receiver}. No delivery is shown, but little stands in its way."
    ),
    Rule.FAIL_OPEN: "A subnet manager discards its partitions, and lets every port reach every other.",
    Rule.ENFORCEMENT: "Devices do not enforce what keeps tenants apart on {plane}.",
    Rule.STALE_KEY: "InfiniBand ports hold keys that the config does not give them.",
    Rule.ESCAPE: "A GPU server runs software with known ways out to the host.",
    Rule.POLICY: "Packets from {sender} can pass where the intent forbids it.",
    Rule.MISSING: "Something that the intent asks for is absent for {sender}, or cannot connect.",
    Rule.DRIFT: "The devices hold config for {sender} that the intent does not ask for.",
    Rule.UNREADABLE: "Part of the fabric could not be read. What it does for any tenant is unknown.",
    Rule.UNPARSED: "Some config lines were not understood. What they do for any tenant is unknown.",
    Rule.EXTERNAL: "A path leaves the devices that were read. Tenants may meet out there.",
    Rule.STALE_LOCK: "The devices were changed from a newer record of IDs than the one that was used to check them.",
    Rule.OWED: "A switch has missed a change while it was out of service.",
    Rule.OPEN_JOIN: "A VRF takes every route of another, with no filter. None is seen to cross yet.",
    Rule.NO_TENANT: "No tenant was found on {plane}, so nothing is proved there.",
    Rule.SHARED_VNI: "Two tenants use one VNI. Whether packets cross depends on the switches' software.",
    Rule.SHARED_PORT: "Tenants meet at the edge of the fabric. Whatever is plugged in decides whether they stay apart.",
    Rule.MISCABLED: "Some hardware is not where the cabling says, so it may be another's.",
    Rule.UNKNOWN_GUID: "The fabric has hardware that the cabling lacks.",
    Rule.ASSUMED_PEER: "A BGP peer was taken for one of the switches that were read.",
    Rule.QUARANTINE: "The operator has put hosts in quarantine, which cuts them off on every plane.",
    Rule.TENANCY: "A server is shared in a way that only the enterprise posture allows.",
    Rule.UNACCOUNTED: "A cluster has users, nodes or network rules that could not be told to be any one tenant's.",
    Rule.ABSENT_NODE: "Some hosts have not joined their cluster.",
    Rule.LEFT_OVER: "Something that was given up is still kept on {plane}, as fabctl deletes no data.",
}
_DECLARED = {
    "tenants": "Several VRFs or partitions are the tenant's, and may reach each other.",
    "services": "A shared service exchanges packets with its users, and relays nothing between them.",
    "gateways": "A gateway that was not read keeps tenants apart.",
    "hypervisors": "A host that has several tenants' tags keeps them apart.",
    "links": "Switches are cabled as the operator says.",
    "accepted": "The operator has accepted a finding for a time.",
}
_JOINED = "{Sender} are joined on {plane}."
_OTHERWISE = "The operator's report has a finding of this rule."
_REMEDY = "ask the operator, whose own report has every line and the remedy"
_PHRASES = {OTHERS: "another tenant", UNDERLAY: "the underlay", UNASSIGNED: "a host with no tenant"}
# These rules quote a path or the tenant's own layer. The lines of the others may be anyone's.
_QUOTED = (*PATHS, Rule.POLICY, Rule.MISSING, Rule.DRIFT)


def build(report: Report, design: Design | None) -> Report:
    """Build the tenants' own report from the operator's, which is limited to those tenants already."""
    own = Redaction(report, design)
    named = [*own.tenants, *own.services]
    parties = Parties()
    for name in (*named, OTHERS):
        parties.add(name)
    # One finding stands for all that differ only in the other tenant, so that they cannot be counted.
    findings: dict[object, Finding] = {}
    for finding in report.findings:
        if finding.severity == "error" or not finding.parties or not finding.affected.isdisjoint(own.tenants):
            made = _finding(finding, own, named)
            key = made.rule, made.severity, made.plane, made.sender, made.receiver, made.message, made.users
            findings.setdefault(key, made)
    vouched: list[Evidence] = []
    for entry in report.vouched:
        vouched += (Evidence(WITHHELD, WITHHELD, None, WITHHELD) for _ in entry.lines)
    matrices = {}
    for plane, matrix in report.matrices.items():
        matrices[plane] = Matrix(*(_relation(relation, parties) for relation in matrix))
    skipped = tuple(dict.fromkeys(Skipped(WITHHELD, entry.reason) for entry in report.provenance.skipped))
    return Report(
        [name for name in report.tenants if name in named],
        [device for device in report.devices if own.has_device(device.name)],
        list(findings.values()),
        matrices,
        [Vouched(WITHHELD, "the operator takes them to join no tenants", tuple(vouched))] if vouched else [],
        [name for name in report.services if name in named],
        own.tenants,
        tally(device for device in report.devices if not own.has_device(device.name)),
        list(dict.fromkeys(_assumption(entry, own) for entry in report.assumptions)),
        replace(report.provenance, skipped=skipped),
        list(dict.fromkeys(_declarations(report, own))),
    )


def _declarations(report: Report, own: Redaction) -> Iterator[Declaration]:
    """The tenant learns which kinds of entry bear on it. Their text has others' names, and the operator's reasons."""
    for entry in report.declarations:
        if not entry.tenants or not {UNDERLAY, *own.tenants}.isdisjoint(entry.tenants):
            yield Declaration(entry.kind, _DECLARED[entry.kind], entry.state, WITHHELD, None)


def _assumption(assumption: Assumption, own: Redaction) -> Assumption:
    """The tenant learns that a gateway or a service has other users, and not who or how many they are."""
    is_shared = assumption.kind in (Trust.GATEWAY, Trust.SERVICE)
    tenants = [name for name in assumption.tenants if name in own.tenants]
    if is_shared and len(tenants) < len(assumption.tenants):
        tenants.append(OTHERS)
    # The tenant's own file names its gateway.
    subjects = [name for name in assumption.subjects if own.has_word(name, "") or (is_shared and own.is_harmless(name))]
    if assumption.subjects and not subjects:
        subjects = [WITHHELD]
    return Assumption(assumption.kind, tuple(subjects), tuple(tenants))


def _relation(relation: Relation, parties: Parties) -> Relation:
    def renumbered(mask: int) -> int:
        return sum({parties.bit.get(relation.parties.name(bit), parties.bit[OTHERS]) for bit in bits(mask)})

    senders: dict[int, int] = defaultdict(int)
    for receiver, mask in relation.senders.items():
        senders[renumbered(receiver)] |= renumbered(mask)
    return Relation(parties, dict(senders))


def _finding(finding: Finding, own: Redaction, named: list[str]) -> Finding:
    def name_of(name: str) -> str:
        tenant = name.partition("/")[0] if finding.packet else name
        if tenant in named:
            return name if own.is_harmless(name.removeprefix(tenant)) else tenant
        return name if name in NO_TENANTS else OTHERS

    def side(name: str | None, many: Iterable[str]) -> tuple[str | None, tuple[str, ...]]:
        names = tuple(sorted({*map(name_of, many if name == MANY else filter(None, [name]))}))
        return (names[0], names) if len(names) == 1 else (name, names)

    sender, senders = side(finding.sender, finding.senders)
    receiver, receivers = side(finding.receiver, finding.receivers)
    one, other = _phrase(senders), _phrase(receivers)
    mutual = finding.rule == Rule.LEAK and len(senders) > 1 and senders == receivers
    traffic = words.traffic(finding.plane) if finding.plane else None
    usual = (traffic and traffic.for_tenants.get(finding.rule)) or _MESSAGES.get(finding.rule, _OTHERWISE)
    message = (_JOINED if mutual else usual).format(
        sender=one,
        Sender=one if one.startswith(tuple(named)) else one[0].upper() + one[1:],
        receiver=other,
        plane=traffic.noun if traffic else "any plane",
    )
    packet = finding.packet
    if packet and not all(own.has_address(str(address)) for address in (packet.source, packet.destination)):
        packet = None
    if packet:
        message += f" For example: {packet}."
    evidence = _evidence(finding, own) or (
        Evidence(WITHHELD, WITHHELD, None, "the lines are in the operator's report"),
    )
    # With no packet, a group would not be taken for its tenant.
    if finding.packet and not packet:
        sender, receiver = (name and name.partition("/")[0] for name in (sender, receiver))
    ends = sender, receiver, senders if sender == MANY else (), receivers if receiver == MANY else ()
    users = tuple(name for name in finding.users if name in own.tenants)
    return Finding(finding.rule, message, _REMEDY, evidence, finding.plane, *ends, finding.severity, packet, users)


def _phrase(names: Iterable[str]) -> str:
    return listed(_PHRASES.get(name, name) for name in names) or "any host"


def _evidence(finding: Finding, own: Redaction) -> tuple[Evidence, ...]:
    if finding.rule not in _QUOTED or finding.parties.isdisjoint(own.tenants):
        return ()
    # The paths of a finding for many tenants are examples, and may all be others'.
    if MANY in (finding.sender, finding.receiver) and not own.appears_in(item.note for item in finding.evidence):
        return ()
    return tuple(dict.fromkeys(_line(item, own) for item in finding.evidence))


def _line(item: Evidence, own: Redaction) -> Evidence:
    note, text = own.shown(item.note, item.device), own.shown(item.text, item.device)
    note = note.replace(f"{WITHHELD} of {WITHHELD}", "a port of another tenant")
    if not own.has_device(item.device):
        return Evidence(WITHHELD, WITHHELD, None, text, note)
    # The name of any other file may say whose VRF it shows.
    if item.file not in (f"configs/{item.device}.cfg", f"{item.device}.cfg"):
        return Evidence(item.device, WITHHELD, None, text, note)
    return Evidence(item.device, item.file, item.line, text, note)
