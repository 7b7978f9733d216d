"""The phrases that the evidence has in the terminal and on a page."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from fabric.errors import InputError, Problem
from fabric.planes import registry
from fabric.service.evidence.document import Cause, Control, History, Seconds, Stretch

MEANINGS = {"pass": "proved apart", "fail": "failed", "unproven": "not proved", "gap": "not checked"}
NO_RECORDS = "There is no record. A host that no tenant had before needs none, nor do GPUs of a shared server."
OWN_MAPPING = "fabctl runs neither suite. This is what its own checks show. An id that is not listed was not checked."
_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))


def moment(time: datetime) -> str:
    """Write a time in UTC, without saying so."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"


def duration(seconds: float) -> str:
    """Write a length of time in its two largest units, as in `3 d 4 h`."""
    for index, (unit, size) in enumerate(_UNITS):
        if seconds >= size:
            rest = [f"{int(seconds % size // part)} {name}" for name, part in _UNITS[index + 1 : index + 2]]
            return " ".join([f"{int(seconds // size)} {unit}", *(text for text in rest if text[0] != "0")])
    return "under 1 s" if seconds else "0 s"


def share(part: float, whole: float) -> str:
    """Write a percentage. It is rounded down, so that only all of the time is 100%."""
    if part >= whole:
        return "100%"
    hundredths = min(int(part / whole * 10_000), 9_999)
    return f"{hundredths / 100:g}%" if hundredths or not part else "under 0.01%"


def plane_title(plane: str) -> str:
    """Return a plane's heading. The history may have one that is no longer installed."""
    traffic = registry.installed().traffic.get(plane)
    return traffic.title if traffic else plane


def summary(tenant: str, stretches: list[Stretch], seconds: Seconds, intact: bool) -> str:
    """Say in a few sentences what the evidence comes to."""
    states = {stretch.isolation for stretch in stretches}
    sentences = [] if intact else ["The history was altered."]
    if states <= {"gap"}:
        return " ".join([*sentences, f"No check of {tenant} was recorded in this time, so nothing is proved."])
    if states == {"pass"}:
        sentences.append(f"{tenant} was proved apart all of this time.")
    elif "pass" not in states:
        sentences.append(f"{tenant} was at no time proved apart.")
    elif not seconds["pass"]:
        sentences.append(f"{tenant} was proved apart only at the moment of a check.")
    else:
        part = share(seconds["pass"], sum(seconds.values()))
        sentences.append(f"{tenant} was proved apart for {duration(seconds['pass'])}, {part} of this time.")
    if "fail" in states:
        sentences.append(f"Its isolation failed for {duration(seconds['fail'])}.")
    if "unproven" in states:
        sentences.append(f"It was not proved for {duration(seconds['unproven'])}.")
    if "gap" in states:
        sentences.append(f"There was no check for {duration(seconds['gap'])}.")
    if any(stretch.simulated for stretch in stretches):
        sentences.append("Some devices were twins or simulators, which say nothing of hardware.")
    return " ".join(sentences)


def _causes(causes: Iterable[Cause]) -> str:
    return ", ".join(f"{cause.rule} on {plane_title(cause.plane)}" if cause.plane else cause.rule for cause in causes)


def details(stretch: Stretch) -> str:
    """Say on which planes a stretch was proved, and why not on the others."""
    if stretch.isolation == "gap":
        return "No check was in force."
    sentences = [f"Found: {_causes(stretch.causes)}."] if stretch.causes else []
    if stretch.note:
        sentences.append(stretch.note)
    if apart := [plane_title(plane) for plane, verdict in stretch.planes.items() if verdict == "pass"]:
        sentences.append(f"Apart on {', '.join(apart)}.")
    if stretch.other_faults:
        sentences.append(f"The devices differed from the intent: {_causes(stretch.other_faults)}.")
    return " ".join(sentences)


def history(found: History) -> str:
    """Say whether the history is as it was written."""
    if not found.intact:
        return f"The history was altered: {found.fault}."
    if not found.head:
        return "The history is empty."
    return f"The hash chain is whole{', and has the hash that was known' if found.known_hash else ''}."


def result(control: Control) -> str:
    """Give a control's result with what qualifies it."""
    remarks = ["in part"] if control.partial and control.result.startswith("proved") else []
    if control.simulated:
        remarks.append("simulated")
    return f"{control.result} ({', '.join(remarks)})" if remarks else control.result


def read_time(text: str, where: str) -> datetime:
    """Read a date or a time that a person typed. With no zone, it is in UTC."""
    with suppress(ValueError):
        time = datetime.fromisoformat(text.strip())
        if 1970 < time.year < 9000:
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    remedy = "write 2026-10-01, or 2026-10-01T08:00:00Z"
    raise InputError(Problem(where, None, f"{text[:40]!r} is not a date after 1970", remedy))
