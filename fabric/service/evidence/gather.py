"""Puts one tenant's evidence together."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path

from fabric.deploy import journal
from fabric.deploy.journal import Journal
from fabric.findings.grounds import Assumption, Trust, version
from fabric.findings.rules import Verdict
from fabric.intent.design import Design
from fabric.model.text import natural
from fabric.report.own_history import OwnHistory
from fabric.report.redaction import WITHHELD
from fabric.service.evidence import controls, hosts, timeline, wording
from fabric.service.evidence.document import Evidence, History, Stretch
from fabric.store import chain, periods, standings, verdicts
from fabric.store.chain import Integrity
from fabric.store.database import Store, now
from fabric.store.periods import Period

_LIMITS = (
    "A check works out who can reach whom from what the devices hold. It sends no packet.",
    "A pass counts until the next check or until it expires. A path that opened and closed in between is not seen.",
    "Apart means that there was no path but those that the intent declares, such as to a shared service or a peer.",
    "The hash chain covers the verdicts, and not the records of sanitising. Whoever can write to the database can hash "
    "it all anew or cut off its end, which only a hash from earlier evidence shows.",
)
_EARLIER = "An earlier tenant had this name. The evidence begins after its removal."
_VOUCHED = "Config lines that were not understood, and that the operator vouches for, join no tenants."


def evidence(
    store: Store,
    root: Path,
    tenant: str,
    since: datetime,
    until: datetime,
    known_hash: str | None = None,
    design: Design | None = None,
) -> Evidence:
    """Gather the evidence for a time that has passed. `design` saves loading the inventory."""
    made, journals = now(), journal.history(root)
    recorded = periods.between(store, since, until, tenant)
    removed = _removal_of_a_namesake(store, tenant, journals, recorded)
    if removed and removed > since:
        since, recorded = removed, periods.between(store, removed, until, tenant)
    later = periods.between(store, until, made, tenant)
    # Last, so that it covers all that was read.
    integrity = chain.examine(store, known_hash)
    stretches = timeline.stretches(recorded, later, integrity)
    masked = OwnHistory(root, journals, [tenant], design).masked
    records = hosts.records(journals, tenant, recorded, masked)
    seconds = timeline.totals((stretch.isolation, stretch) for stretch in stretches)
    planes = {}
    for stretch in stretches:
        for plane in stretch.planes:
            if plane not in planes:
                planes[plane] = timeline.totals((timeline.state_on(each, [plane]), each) for each in stretches)
    return Evidence(
        version=version(),
        made=made,
        tenant=tenant,
        since=since,
        until=until,
        verdict=_verdict(stretches, integrity),
        summary=wording.summary(tenant, stretches, seconds, integrity.intact),
        seconds=seconds,
        planes=planes,
        periods=stretches,
        hosts=[masked(host) for host in sorted(hosts.arrivals(recorded), key=natural)],
        sanitising=records,
        history=History(
            intact=integrity.intact, fault=integrity.fault or None, head=integrity.head, known_hash=known_hash
        ),
        controls=controls.of(stretches, records),
        trusted=_trusted(tenant, recorded),
        limits=[_EARLIER, *_LIMITS] if since == removed else list(_LIMITS),
    )


def _removal_of_a_namesake(
    store: Store, tenant: str, journals: Iterable[Journal], recorded: list[Period]
) -> datetime | None:
    """The last removal after which a check found a tenant of this name again."""
    last_check = max((period.last_check for period in recorded if period.last_check), default=None)
    if last_check is None:
        return None
    times = [verdicts.last_removed(store, tenant, before=last_check)]
    for change in journals:
        # It may have been removed and made again between two checks. The journal's times are whole seconds.
        if tenant in change.removes and change.status == "pushed":
            times.append(datetime.fromisoformat(change.records[-1].time) + timedelta(seconds=1))
    return max((time for time in times if time and time <= last_check), default=None)


def _verdict(stretches: list[Stretch], integrity: Integrity) -> Verdict:
    states = {stretch.isolation for stretch in stretches}
    if "fail" in states:
        return "fail"
    return "pass" if states == {"pass"} and integrity.intact else "unproven"


def _trusted(tenant: str, recorded: list[Period]) -> list[str]:
    """The history has only the kinds, as their subjects may be anyone's."""
    kinds: set[str] = set()
    for period in recorded:
        kinds.update(period.standing.trusted if period.standing else ())
    found = [Assumption(kind, (WITHHELD,), (tenant,)).message for kind in Trust if kind.value in kinds]
    return [*found, _VOUCHED] if standings.VOUCHED in kinds else found
