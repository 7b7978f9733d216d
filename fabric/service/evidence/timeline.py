"""From a tenant's recorded verdicts to the times in which it was proved apart."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from fabric.findings.grounds import Trust
from fabric.findings.rules import Rule, Verdict
from fabric.planes import registry
from fabric.service.evidence.document import STATES, Cause, Seconds, State, Stretch
from fabric.store.chain import Integrity
from fabric.store.periods import Period
from fabric.store.standings import Breach, graver

# Differences from the intent. Whatever path they open is a finding of its own.
_OPEN_NO_PATH = (Rule.MISSING, Rule.DRIFT)
_NO_REPORT = "The check ended with no report."
_CHANGED = "The next check was no pass, and the change came at some time in between."
_ALTERED = "The history was altered, so what it says of this time proves nothing."


def stretches(periods: list[Period], later: list[Period], integrity: Integrity) -> list[Stretch]:
    """Cover the time of `periods`. Those that come `later` tell whether the last of them ended in a change."""
    found: list[Stretch] = []
    for period, following in zip(periods, _next_checked([*periods, *later]), strict=False):
        parts = [_stretch(period)]
        if following and period.last_check:
            lost = [plane for plane, verdict in parts[0].planes.items() if verdict == "pass"]
            after = _stretch(following)
            if after.basis:
                lost = [plane for plane in lost if after.planes.get(plane, "pass") != "pass"]
            if lost or (parts[0].isolation == "pass" and after.isolation != "pass"):
                parts = list(_doubted(parts[0], period.last_check, lost, _CHANGED))
        for part in parts:
            if integrity.intact or not (part.isolation == "pass" or "pass" in part.planes.values()):
                _add(found, part)
                continue
            for piece in _doubted(part, integrity.sound_until, part.planes, _ALTERED):
                _add(found, piece)
    return found


def _next_checked(periods: list[Period]) -> list[Period | None]:
    """For each period, the first one after it that has a later check."""
    found: list[Period | None] = []
    following: Period | None = None
    after_that: Period | None = None
    for period in reversed(periods):
        # Where the time asked for ends inside a period, both halves may rest on the same last check.
        is_same = following and (following.last_check, following.standing) == (period.last_check, period.standing)
        found.append(after_that if is_same else following)
        if period.standing and not is_same:
            following, after_that = period, following
    return found[::-1]


def _stretch(period: Period) -> Stretch:
    standing = period.standing
    if standing is None:
        return Stretch(start=period.start, end=period.end, isolation="gap")
    breaches = [breach for breach in standing.breaches if breach.rule not in _OPEN_NO_PATH]
    # Only an error that is known to open no path can be set aside.
    is_explained = standing.verdict == "pass" or any(each.verdict == standing.verdict for each in standing.breaches)
    isolation: Verdict = "pass" if standing.basis and is_explained else "unproven"
    planes = dict.fromkeys(standing.planes, isolation)
    if not is_explained:
        isolation = standing.verdict
    for breach in breaches:
        isolation = graver(isolation, breach.verdict)
        for plane, verdict in _effects(breach, list(planes)).items():
            planes[plane] = graver(planes[plane], verdict)
    for plane in standing.absent_from:
        if planes.get(plane) == "pass":
            del planes[plane]
    return Stretch(
        start=period.start,
        end=period.end,
        isolation=isolation,
        planes=planes,
        causes=_causes(breaches),
        other_faults=_causes(breach for breach in standing.breaches if breach.rule in _OPEN_NO_PATH),
        note="" if standing.basis else _NO_REPORT,
        checks=period.checks,
        simulated=standing.twins or Trust.SIMULATOR in standing.trusted,
        basis=standing.basis,
        bmcs=standing.bmcs,
    )


def _effects(breach: Breach, planes: list[str]) -> dict[str, Verdict]:
    """What an error does to each plane. One that belongs to none of them leaves all in doubt."""
    known = registry.installed().traffic
    found: dict[str, Verdict] = {}
    for traffic in (known[plane] for plane in planes if plane in known):
        # Whoever reaches the underlay can send into every tunnel.
        is_entered = breach.rule == Rule.UNDERLAY and (traffic.tunnelled or traffic.reached_over)
        if breach.plane in (traffic.name, traffic.carried_by):
            found[traffic.name] = breach.verdict
        elif breach.plane == traffic.reached_over or is_entered:
            found[traffic.name] = "unproven"
    if breach.plane in planes:
        found[breach.plane] = breach.verdict
    return found or dict.fromkeys(planes, "unproven")


def _causes(breaches: Iterable[Breach]) -> list[Cause]:
    return [Cause(rule=breach.rule, plane=breach.plane or None) for breach in breaches]


def _doubted(stretch: Stretch, moment: datetime | None, planes: Iterable[str], note: str) -> Iterator[Stretch]:
    """Split a stretch, so that on these planes nothing is proved after a moment, or with None at all."""
    if moment and moment >= stretch.end:
        yield stretch
        return
    rest = stretch.model_copy(update={"note": note, "planes": dict(stretch.planes)})
    if moment and moment >= stretch.start:
        yield stretch.model_copy(update={"end": moment})
        rest.start, rest.checks = moment, 0
    rest.isolation = "fail" if stretch.isolation == "fail" else "unproven"
    for plane in planes:
        rest.planes[plane] = graver(rest.planes[plane], "unproven")
    yield rest


def _add(found: list[Stretch], stretch: Stretch) -> None:
    """Neighbours that read the same are one, so that no boundary tells of another tenant's change."""
    times = {"start": stretch.start, "end": stretch.end, "checks": stretch.checks}
    if found and found[-1].model_copy(update=times) == stretch:
        found[-1] = found[-1].model_copy(update={"end": stretch.end, "checks": found[-1].checks + stretch.checks})
    else:
        found.append(stretch)


def state_on(stretch: Stretch, planes: Iterable[str]) -> State | None:
    """Return the gravest state of some planes, or None if the tenant was on none of them then."""
    if stretch.basis is None:
        return "gap" if stretch.isolation == "gap" else "unproven"
    verdicts = {stretch.planes.get(plane) for plane in planes}
    return next((state for state in ("fail", "unproven", "pass") if state in verdicts), None)


def totals(states: Iterable[tuple[State | None, Stretch]]) -> Seconds:
    """Add up the time in each state."""
    seconds = dict.fromkeys(STATES, 0.0)
    for state, stretch in states:
        if state:
            seconds[state] = round(seconds[state] + stretch.seconds, 3)
    return seconds
