"""`fabctl import`: draft an inventory, make it valid, keep what it cannot say, and try it on the snapshot."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from fabric import platforms
from fabric.collect import snapshot
from fabric.collect.connect import SEEDS
from fabric.collect.snapshot import Folders, Reading
from fabric.deploy import plan
from fabric.errors import InputError, Problem
from fabric.files import decode_verbatim, write_atomically, write_text
from fabric.findings.finding import Finding
from fabric.findings.report import Report
from fabric.importer import files, leaks, leftovers
from fabric.importer.draft import Draft, DraftOwner, ImportNote
from fabric.importer.leftovers import Leftover
from fabric.importer.relock import holds
from fabric.importer.survey import Choices, survey
from fabric.intent import allocate, cabling, inventory, lock
from fabric.intent.design import Design
from fabric.intent.location import STATE
from fabric.intent.salvage import UNKNOWN
from fabric.model.device import Capture, Device, Source
from fabric.model.facts import Hole
from fabric.model.text import listed
from fabric.verifier import verdict

_NOT_ACCEPTED = (
    "The posture is enterprise, as gpu-cloud refuses a service whose risk nobody has accepted. To have gpu-cloud, "
    "write `accepted` and `ports` in the services' files, and remove `posture` from fabric.yaml."
)


@dataclass(frozen=True, slots=True)
class Adoption:
    """The result of an import: the new inventory, the notes on it, and how it fits the snapshot."""

    design: Design
    notes: list[ImportNote]
    # What `verify` and `plan` say about the snapshot, with the new inventory.
    report: Report
    plan: plan.Plan


def adopt(source: Folders, folder: Path, choices: Choices) -> Adoption:
    """Write an inventory from a snapshot, reading no device. The folder gets a whole and valid one, or nothing."""
    _check_free(folder)
    read = snapshot.load(source)
    readings = [_scrubbed(reading) for reading in read.readings]
    devices = [reading.parse() for reading in readings]
    # Descriptions and VLAN names are read as the files have them.
    configs = {reading.name: reading.capture.config for reading in read.readings if reading.capture}
    # The devices of a snapshot of twins have no address to be reached at.
    choices = replace(choices, twins=choices.twins or all(reading.twin for reading in readings))
    draft = survey(devices, configs, choices)
    for path, reason in read.skipped:
        draft.note("unread", "These were not taken for configs.", [Source(path, path, None, reason)])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        design = _take_marks(draft, _make_valid(draft, root), devices)
        design, report = _keep_the_rest(draft, root, design, devices)
        if files.shares(draft):
            draft.note("assumed", _NOT_ACCEPTED)
        made = plan.make(design, readings, None)
        _note_holes(draft, made)
        if choices.twins:
            _seed(draft, root, readings, devices)
        write_text(root / ".gitignore", f"{STATE}/\n")
        _check_free(folder)
        _copy(root, folder)
    return Adoption(design, draft.notes, report, made)


def _check_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(path.name != ".git" for path in folder.iterdir())):
        raise InputError(Problem(str(folder), None, "it is not an empty folder", "name a new or empty one with --out"))


def _copy(root: Path, folder: Path) -> None:
    """fabric.yaml goes last: without its lock or a tenant's file, an inventory would park that tenant's ports."""
    paths = sorted((path for path in root.rglob("*") if path.is_file()), key=lambda path: path == root / inventory.FILE)
    for path in paths:
        write_atomically(folder / path.relative_to(root), decode_verbatim(path.read_bytes()))


def _scrubbed(reading: Reading) -> Reading:
    if not (reading.capture and reading.platform and platforms.configurable(reading.platform)):
        return reading
    config = platforms.any_kind(reading.platform).scrub(reading.capture.config)
    return replace(reading, capture=replace(reading.capture, config=config))


def _make_valid(draft: Draft, root: Path) -> Design:
    """Write the draft, with a lock that holds all of it. An owner that breaks a rule of the intent is left out."""
    for owner in list(draft.owners.values()):
        if not (owner.rows or owner.networks or "switches" in owner.keys):
            _drop(draft, owner, "it has no host, and is on no EVPN leaf")
    while True:
        files.write(draft, root)
        held: dict[lock.Key, str] = {}
        for owner in draft.holders:
            held |= owner.held
        released = _staged(draft)
        lock.write(root, lock.Lock(held, released=released))
        try:
            lock.write(root, lock.Lock(allocate.load(root).lock.held, released=released))
            return allocate.load(root)
        except InputError as error:
            blamed = dict(_blamed(draft, error.problems))
            if not blamed:
                causes = (
                    replace(problem, cause=f"the inventory would not be valid: {problem.cause}")
                    for problem in error.problems
                )
                raise InputError(*causes) from None
            for owner, cause in blamed.items():
                _drop(draft, owner, cause)


def _staged(draft: Draft) -> dict[str, lock.Release]:
    """A host is in staging because the lock has it as released. No switch says by whom."""
    hosts = {row.host for row in draft.staging.rows} if draft.staging else set()
    ports: dict[str, set[str]] = {host: set() for host in sorted(hosts)}
    for row in draft.rows:
        if row.host in hosts:
            ports[row.host].add(f"{row.device} {row.bond or row.port}")
    return {host: lock.Release((UNKNOWN,), ports=tuple(sorted(own))) for host, own in ports.items()}


def _take_marks(draft: Draft, design: Design, devices: list[Device]) -> Design:
    """A fabric that fabctl has pushed to refuses a lock that lacks its stamps, and its hosts that are kept back."""
    marked, unmatched = holds.with_marks(design, devices)
    if marked == design.stored and not unmatched:
        return design
    lock.write(design.inventory.root, marked)
    if kept := {*marked.quarantined, *marked.released}:
        draft.note(
            "assumed", f"The switches mark {listed(kept)} as in quarantine or not sanitised. So does the lock.", []
        )
    if unmatched:
        message = "These marks keep hosts back that the cabling lacks. Once those are cabled, run `fabctl relock`."
        draft.note("left-out", message, _lines_about(devices, unmatched))
        if draft.staging:
            message = "The first push marks the hosts in staging by their new names. With --cabling they keep theirs."
            draft.note("differs", message, draft.staging.lines)
    return allocate.load(design.inventory.root)


def _lines_about(devices: list[Device], names: list[str]) -> Iterator[Source]:
    for device in devices:
        for fact, lines in device.facts.items():
            if fact.subject.name in names:
                yield from lines


def _blamed(draft: Draft, problems: tuple[Problem, ...]) -> Iterator[tuple[DraftOwner, str]]:
    rows = dict(enumerate(files.all_rows(draft), 2))
    for problem in reversed(problems):
        row = rows.get(problem.line or 0) if problem.file == cabling.FILE else None
        for owner in draft.owners.values():
            in_lock = problem.file == lock.FILE and f" {owner.name}" in f" {problem.cause}".rpartition(" by")[2]
            if problem.file == files.file_of(owner) or row in owner.rows or in_lock:
                yield owner, problem.cause


def _drop(draft: Draft, owner: DraftOwner, cause: str) -> None:
    """Its ports go too, or a push would park them."""
    del draft.owners[owner.name]
    draft.note("left-out", f"{owner.vrf or owner.name} is not in the inventory: {cause}.", owner.lines)
    for other in draft.owners.values():
        other.keys.get("peers", {}).pop(owner.name, None)
        for keys in (other.keys, *other.networks.values()):
            if owner.name in keys.get("uses", ()):
                keys["uses"].remove(owner.name)
        for network in [network for network, far in other.relays_to.items() if far == owner.name]:
            del other.relays_to[network], other.networks[network]["dhcp_relay"]
    if draft.staging and draft.staging.keys["service"] == owner.name:
        draft.rows = [row for row in draft.rows if row not in draft.staging.rows]
        draft.note("left-out", f"Staging is not in the inventory, as {owner.name} is not.", draft.staging.lines)
        draft.staging = None
    _drop_gateways(draft, _gateway_hosts(owner))


def _gateway_hosts(owner: DraftOwner) -> set[str]:
    hosts = {owner.keys["gateway"]["host"]} if "gateway" in owner.keys else set()
    return hosts.union(*(gateway["hosts"] for gateway in owner.keys.get("gateways", {}).values()))


def _drop_gateways(draft: Draft, hosts: set[str]) -> None:
    """A push would clear a cabled gateway's port of the subinterfaces that no file has. So its other users lose it."""
    while hosts:
        draft.rows = [row for row in draft.rows if row.host not in hosts]
        orphans: set[str] = set()
        for owner in draft.owners.values():
            if owner.keys.get("gateway", {}).get("host") in hosts:
                del owner.keys["gateway"]
            for name, gateway in list(owner.keys.get("gateways", {}).items()):
                if hosts.intersection(gateway["hosts"]):
                    orphans.update(owner.keys["gateways"].pop(name)["hosts"])
        hosts = orphans - hosts


def _keep_the_rest(draft: Draft, root: Path, design: Design, devices: list[Device]) -> tuple[Design, Report]:
    """List under `unmanaged` what the intent cannot express, unless that would hide a fault from `verify`."""
    kept = leftovers.find(design, devices)

    def tried() -> tuple[Design, Report]:
        leftovers.enter(draft, kept)
        files.write(draft, root)
        return (loaded := allocate.load(root)), verdict.verify(loaded, devices)

    design, report = tried()
    if outdated := dict.fromkeys(leftovers.outdated(kept, report)):
        kept = [leftover for leftover in kept if leftover not in outdated]
        message = "These filters of fabctl's pass more than the guards and rules allow. The first push rewrites them."
        draft.note("differs", message, _lines_of(outdated))
        design, report = tried()
    found = leaks.of_an_audit(draft, design, devices)
    # `verify` goes by ports, so it misses a leak of a VRF that has no host yet. Its lines must count as drift.
    if hidden := leaks.hidden(found, report):
        drift = _on_the_paths(kept, hidden)
        kept = [leftover for leftover in kept if leftover not in drift]
        message = "`fabctl audit` fails on these lines, though no host uses them yet. The first push removes them."
        draft.note("differs", message, _lines_of(drift))
        design, report = tried()
        if hidden := leaks.hidden(found, report):
            raise InputError(*map(_cannot_show, hidden))
    leaks.tell(draft, found, report)
    leftovers.tell(draft, kept)
    return design, report


def _lines_of(found: Iterable[Leftover]) -> Iterator[Source]:
    for leftover in found:
        yield from leftover.lines


def _on_the_paths(kept: list[Leftover], findings: list[Finding]) -> list[Leftover]:
    """The leftovers that have a line which one of the findings quotes."""
    quoted: set[tuple[str, int | str]] = set()
    for finding in findings:
        quoted |= leaks.lines(finding)
    found = []
    for leftover in kept:
        if any((line.file, line.line or line.text) in quoted for line in leftover.lines):
            found.append(leftover)
    return found


def _cannot_show(leak: Finding) -> Problem:
    cause = f"{leak.message} No inventory of this fabric would show that, so none was written."
    first = leak.evidence[0]
    return Problem(first.file, first.line, cause, "mend what `fabctl audit` reports, and import again")


def _note_holes(draft: Draft, made: plan.Plan) -> None:
    for device in (made.devices[name] for name in made.changed):
        for hole in (fact for fact in device.facts if isinstance(fact, Hole)):
            message = "These settings let tenants into the underlay. A push for any tenant of the switch closes that."
            draft.note("differs", message, device.facts[hole])


def _seed(draft: Draft, root: Path, readings: list[Reading], devices: list[Device]) -> None:
    for reading, device in zip(readings, devices, strict=True):
        if reading.capture and reading.name in draft.devices:
            write_text(root / SEEDS / f"{reading.name}.cfg", reading.capture.config)
            twin = replace(reading, capture=Capture(reading.capture.config), twin=True).parse()
            if twin.facts.keys() != device.facts.keys():
                message = "A twin boots from the config alone, so these twins lack what live state showed."
                draft.note("assumed", message, [device.absence("its twin differs from it")])
