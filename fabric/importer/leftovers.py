"""Where the devices and the compiled intent differ: the `unmanaged` entries that keep a push from changing that."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from fabric import platforms
from fabric.compiler.claims import FABRIC, Claim
from fabric.findings.report import Report
from fabric.findings.rules import Rule
from fabric.importer.draft import Draft
from fabric.intent import unmanaged
from fabric.intent.design import Design
from fabric.intent.unmanaged import KIND, SUBJECT, Words
from fabric.model import facts as f
from fabric.model.device import Device, Source
from fabric.model.infiniband import Member
from fabric.planes.ethernet.compile.claims import Claims
from fabric.planes.ethernet.compile.filters import PREFIX
from fabric.planes.ethernet.compile.layer import compile_layers
from fabric.planes.infiniband.compile import PartitionClaims, compile_partitions
from fabric.platforms.common import partitions


class Leftover(NamedTuple):
    """One difference between a device and the compiled intent, with the `unmanaged` entry that would keep it."""

    owner: str
    # A switch, or an InfiniBand fabric.
    place: str
    entry: Words
    # Whether the intent has it and the device lacks it, and not the other way round.
    lacking: bool
    lines: tuple[Source, ...]
    # Whether it is part of the guards or rules that fabctl writes.
    of_policy: bool = False


def find(design: Design, devices: list[Device]) -> list[Leftover]:
    """Compare each switch and subnet manager with the compiled intent, and list what differs for the tenants."""
    inventory, layers, claims = design.inventory, compile_layers(design), Claims(design)
    found: list[Leftover] = []
    for device in devices:
        name = device.name
        if name in inventory.switches:
            present = claims.of(name, device.facts)
            # Ports that are not in the cabling, and are in a tenant's VRF.
            for fact, owner in claims.intrusions(device.facts, present):
                if isinstance(fact, f.InVrf):
                    found.append(Leftover(owner, name, unmanaged.words(fact), False, device.facts[fact]))
            spell = platforms.get(inventory.switches[name].platform).spell
            found += _differences(device, name, present, claims.of(name, layers[name]), spell)
        elif name in inventory.managers:
            fabric = inventory.managers[name].fabric
            whose = PartitionClaims(design, fabric).of
            found += _differences(
                device, fabric, whose(device.facts), whose(compile_partitions(design, fabric)), partitions.spell
            )
        # A push must not remove what lies beyond the end of a config that is cut short.
        if device.gaps and (name in inventory.switches or name in inventory.managers):
            place = inventory.managers[name].fabric if name in inventory.managers else name
            found += (Leftover(owner, place, (), False, ()) for owner in design.tenants)
    return [leftover for leftover in found if leftover.owner != FABRIC]


def _differences(
    device: Device,
    place: str,
    present: dict[f.Fact, Claim],
    wanted: dict[f.Fact, Claim],
    spell: Callable[[f.Fact], str],
) -> Iterator[Leftover]:
    """Each entry is as narrow as it can be, and yet survives a new value of what the device lacks."""
    lacking = [fact for fact in wanted if fact not in present]
    wanted_subjects = {unmanaged.start(fact)[:SUBJECT] for fact in wanted}
    on_both_sides = wanted_subjects & {unmanaged.start(fact)[:SUBJECT] for fact in present}
    kinds = {unmanaged.start(fact) for fact in lacking if not wanted[fact].inside}
    extra = [fact for fact in present if fact not in wanted]
    for fact in (*lacking, *extra):
        claim = present[fact] if fact in present else wanted[fact]
        start = unmanaged.start(fact)
        entry = start[:KIND] if start in kinds else unmanaged.words(fact)
        # What a tenant has of a service is only a part of it.
        if start[:SUBJECT] not in on_both_sides and not claim.inside and not isinstance(fact, Member):
            entry = start[:SUBJECT]
        if fact in present:
            yield Leftover(claim.owner, place, entry, False, _own_lines(device, fact), _is_policy(fact))
        else:
            yield Leftover(claim.owner, place, entry, True, (device.absence(spell(fact)),), _is_policy(fact))


def _is_policy(fact: f.Fact) -> bool:
    is_own_acl = isinstance(fact, f.AclRule | f.AclBinding) and fact.name.startswith(f"{PREFIX}.")
    return is_own_acl or isinstance(fact, f.Contract)


def outdated(leftovers: Collection[Leftover], report: Report) -> list[Leftover]:
    """Return fabctl's own filters that pass too much and are all that differs. Kept, they would fail for ever."""
    findings = (finding for finding in report.findings if finding.rule == Rule.POLICY and finding.packet)
    failing = {(finding.sender or "").partition("/")[0] for finding in findings}
    failing -= {leftover.owner for leftover in leftovers if not leftover.of_policy}
    return [leftover for leftover in leftovers if leftover.owner in failing]


def _own_lines(device: Device, fact: f.Fact) -> tuple[Source, ...]:
    """A neighbour has the lines of its peer group too, and a member those of its partition."""
    lines = device.facts[fact] or (device.absence(" ".join(unmanaged.words(fact))),)
    if isinstance(fact, f.Neighbor):
        return lines[:1]
    return lines[-1:] if isinstance(fact, Member) else lines


def enter(draft: Draft, leftovers: Collection[Leftover]) -> None:
    """Write each owner's entries, with the places that have the same ones together."""
    found: dict[str, dict[str, dict[Words, None]]] = defaultdict(lambda: defaultdict(dict))
    for leftover in leftovers:
        found[leftover.owner][leftover.place][leftover.entry] = None
    for name, owner in draft.owners.items():
        places: dict[str, list[str]] = defaultdict(list)
        for place, entries in found[name].items():
            for text in unmanaged.texts([()] if () in entries else entries):
                places[text].append(place)
        texts: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for text, names in places.items():
            texts[tuple(names)].append(text)
        owner.keys["unmanaged"] = dict(texts)


def tell(draft: Draft, leftovers: Collection[Leftover]) -> None:
    """Note, for each tenant, the lines that a push will neither add nor remove."""
    for leftover in leftovers:
        if not leftover.lines:
            continue
        if leftover.owner not in draft.owners:
            draft.note("differs", f"{leftover.owner} has no file to keep these lines in.", leftover.lines)
            continue
        message = f"{leftover.owner} has lines that the intent cannot express. A push leaves them as they are."
        if leftover.lacking:
            message = f"{leftover.owner} lacks lines that fabctl would write. A push does not add them."
        draft.note("unmanaged", message, leftover.lines)
