"""The part of a plan for storage arrays: what each should hold, what stands in the way, and what is left."""

from collections.abc import Iterator
from dataclasses import replace

from fabric.compiler.storage import ArrayClaims, compile_array
from fabric.deploy import trunks
from fabric.deploy.gpus import Target
from fabric.deploy.scope import Refusal, Scope
from fabric.intent import storage
from fabric.intent.design import Design
from fabric.intent.lock import Key
from fabric.judge.blindspots import not_vouched
from fabric.judge.findings import MOST_EVIDENCE, quote
from fabric.judge.verdict import Judgement, vouches_of
from fabric.model import storage as s
from fabric.model.device import Device, Facts, of_kind
from fabric.model.facts import Fact
from fabric.model.text import counted, listed


class Targets:
    def __init__(self, scope: Scope, before: Judgement) -> None:
        self._design, self._owners, self._before = scope.design, scope.owners, before

    def concerns(self, device: Device) -> bool:
        """Whether the owners have, or should have, anything here, even if the device cannot be read."""
        return device.name in trunks.arrays_of(self._design, self._owners)

    def of(self, device: Device) -> Target:
        design, now = self._design, device.facts
        layer, claims = compile_array(design, device.name, now), ArrayClaims(design, device.name, now)
        # An SVM that is taken over is not in the lock yet.
        own = {svm.svm for svm in s.all_of(layer, s.Svm) if layer[svm] in self._owners}
        gone = {x for x in now if claims.of(x) & self._owners or (isinstance(x, s.SvmFact) and x.svm in own)}
        gone -= layer.keys()
        new = [fact for fact, owner in layer.items() if owner in self._owners and fact not in now]
        final = {fact: lines for fact, lines in now.items() if fact not in gone} | dict.fromkeys(new, ())
        # An IPspace stays while someone else has an SVM in it.
        final |= {x: now[x] for svm in s.all_of(final, s.Svm) if (x := s.Space(svm.space)) in gone}
        between = _after_taking(now, final)
        gifts = (x for x in final if x in layer and x not in between)
        given = {layer[x] for x in gifts} | {x for fact in gone if isinstance(fact, s.Stopped) for x in claims.of(fact)}
        lanes = [x for x in storage.lanes(design) if x.array == device.name and x.tenant in self._owners]
        # A tag on the array's switch ports is given too.
        attached = self._before.connectivity.attached
        given |= {x.tenant for x in lanes if {(x.network.name, y.nic.label) for y in x.members} - attached(x.tenant)}
        found = list({x.cause: x for lane in lanes for x in self._obstacles(device, lane, layer)}.values())
        if (gone or new) and (lines := not_vouched(device, vouches_of(design))):
            cause = f"{device.name} must change, and has {counted(len(lines), 'setting')} that fabctl cannot judge."
            found.append(Refusal(cause, "remove them, or vouch for them in fabric.yaml", quote(lines)))
        return Target(between, final, given & self._owners, found)

    def _obstacles(self, device: Device, lane: storage.Lane, layer: dict[Fact, str]) -> Iterator[Refusal]:
        jacks = {jack.nic for jack in s.all_of(device.facts, s.Jack) if not jack.tag}
        if lacking := [member.nic.name for member in lane.members if member.nic.name not in jacks]:
            yield Refusal(f"{device.name} has no {listed(lacking)}.", "correct cabling.csv; fabctl creates no bonds")
        svm = next((fact for fact in s.all_of(device.facts, s.Svm) if fact.svm == lane.svm), None)
        if lane.boots and svm is None:
            yield Refusal(f"{device.name} has no SVM {lane.svm} to boot from.", "create it, or correct boot_svm")
        elif why := self._why_not(device, lane, svm, layer):
            remedy = "name another with boot_svm" if lane.boots else f"give {lane.tenant} another with `svm:`"
            cause = f"{lane.tenant} cannot have {lane.svm} on {device.name}: {why}."
            yield Refusal(cause, remedy, quote(device.facts[svm] if svm else ()))

    def _why_not(self, device: Device, lane: storage.Lane, svm: s.Svm | None, layer: dict[Fact, str]) -> str | None:
        """An SVM that exists has someone's data. Its name says nothing of whose."""
        stored, facts = self._design.stored, device.facts
        if s.Retired(lane.svm) in facts:
            return "it is marked as left over from an earlier tenant"
        if svm and not lane.boots and svm not in layer:
            return f"it is in the IPspace {svm.space}"
        if stored.held.get(Key(lane.tenant, "svm", device.name)) == lane.svm and not lane.boots:
            return None
        entries = (*stored.entries(), *(stored.tombstones if svm else ()))
        earlier = {key.owner for key, name in entries if (key.kind, key.name, name) == ("svm", device.name, lane.svm)}
        if others := earlier if lane.boots else earlier - {lane.tenant}:
            return f"the lock has it as that of {listed(others)}"
        if svm is None or lane.boots:
            return None
        if not storage.is_pinned(self._design.inventory, lane.tenant):
            return "it exists, and the lock does not give it to that tenant"
        in_use = any(lif.svm == lane.svm and lif not in layer for lif in s.all_of(facts, s.Lif))
        return "it has interfaces that someone else uses" if in_use else None


def _after_taking(now: Facts, final: Facts) -> Facts:
    """What both states grant. An SVM is deleted last of all, as undoing cannot bring its password back."""
    lasting = s.Svm | s.Space | s.Stopped | s.Retired
    between = {fact: lines for fact, lines in now.items() if fact in final or isinstance(fact, lasting)}
    between |= {fact: () for fact in final if isinstance(fact, s.Stopped | s.Retired) and fact not in now}
    wanted = {(fact.svm, fact.policy): fact for fact in s.all_of(final, s.Exports)}
    for old in (fact for fact in s.all_of(now, s.Exports) if fact not in final and (fact.svm, fact.policy) in wanted):
        new = wanted[old.svm, old.policy]
        # A policy that is the tenant's own only ever loses clients.
        ours = old.policy in (s.ROOT_POLICY, s.DATA_POLICY)
        if rules := tuple(rule for rule in new.rules if rule in old.rules or not ours):
            between[replace(new, rules=rules)] = ()
    # A port that is made anew takes its interfaces along.
    places = {jack.place for jack in s.all_of(between, s.Jack)}
    return {x: lines for x, lines in between.items() if not (isinstance(x, s.Lif) and x.svm and x.home not in places)}


def gains(scope: Scope, before: Judgement, after: Judgement, tenant: str) -> Iterator[str]:
    old, new = before.connectivity.faults, after.connectivity.faults
    if any((x.owner, x.plane, x.rule) == (tenant, s.PLANE, "missing") and x not in new for x in old):
        for lane in (lane for lane in storage.lanes(scope.design) if lane.tenant == tenant):
            whose = "the shared" if lane.boots else "its"
            yield f"{tenant}: {whose} SVM {lane.svm} on {lane.array}, over {lane.network.name}"


def losses(scope: Scope, before: Judgement, after: Judgement) -> Iterator[str]:
    for key, svm in scope.design.lock.retiring:
        if key.kind == "svm" and key.owner in scope.owners:
            fate = "" if key.name.endswith(storage.BOOT) else "; it is deleted only if it is empty"
            yield f"{key.owner}: the SVM {svm} on {key.name.removesuffix(storage.BOOT)}{fate}"
    closed = (x for x in before.connectivity.faults if (x.plane, x.rule) == (s.PLANE, "policy"))
    yield from (f"{x.owner}: no longer so: {x.what}" for x in closed if x not in after.connectivity.faults)


def remains(design: Design, owner: str, devices: list[Device], again: str) -> Iterator[Refusal]:
    """What the arrays keep of a tenant that was removed."""
    for device in of_kind(devices, "array"):
        claims = ArrayClaims(design, device.name, device.facts)
        # An SVM that was renamed is the operator's, and so is its IPspace.
        others = {s.Space(svm.space) for svm in s.all_of(device.facts, s.Svm) if owner not in claims.of(svm)}
        kept = (fact for fact in device.facts if owner in claims.of(fact) and fact not in others)
        if lines := [line for fact in kept for line in device.facts[fact]]:
            svms = [svm for svm in s.all_of(device.facts, s.Svm) if owner in claims.of(svm)]
            volumes = counted(sum(len(svm.volumes) for svm in svms), "volume")
            what = f"{listed(svm.svm for svm in svms)}, with {volumes}" if svms else "an IPspace"
            remedy = f"fabctl deletes no data: delete the SVM by hand, or rename it to keep it, {again}"
            yield Refusal(f"{device.name} keeps {what}, of {owner}.", remedy, quote(lines[:MOST_EVIDENCE]))
